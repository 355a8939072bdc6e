"""What the test runs of a candidate show besides its scores."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from reward_kernels.search.jobs import Outcome
from reward_kernels.search.objectives import Objective
from reward_kernels.search.ranking import Score
from reward_kernels.search.run_curves import METRIC, OBJECTIVE, STEPS, RunCurves, needs_checkpoints
from reward_kernels.search.run_summary import CURVE_POINTS, RunSummary

# A run has learned once it is this fraction of the way from untrained play to the best run.
_LEARNED = 0.1


def curves(outcome: Outcome) -> dict[str, list[Score]]:
    """The mean return and episode length over training, with confidence intervals."""
    runs = _with_episodes(outcome)
    return {
        name: [Score.of(point) for point in np.transpose([getattr(run, name) for run in runs])]
        for name in ("returns", "lengths")
        if len(runs) > 1
    }


def objective_curves(
    outcome: Outcome, objectives: Sequence[Objective]
) -> dict[str, list[tuple[float, Score]]]:
    """By env steps, each objective that is evaluated, a function or a declared metric."""
    found = {}
    for objective in objectives if outcome.details else ():
        runs = [(run["seed"], _points(run, objective)) for run in outcome.curves]
        count = max((len(points) for _, points in runs), default=0)
        by_seed = defaultdict(list)
        for seed, points in runs:
            if len(points) > 1:
                # Runs differ in their steps, so they are compared at equal parts of their curves.
                places = np.linspace(0, len(points) - 1, count), np.arange(len(points))
                by_seed[seed].append([np.interp(*places, axis) for axis in np.transpose(points)])
        if len(by_seed) > 1:
            steps, values = np.transpose([np.mean(x, axis=0) for x in by_seed.values()], (1, 2, 0))
            scores = map(Score.of, values)
            found[objective.label] = list(zip(steps.mean(axis=1).tolist(), scores, strict=True))
    return found


def _points(run: RunCurves, objective: Objective) -> list[Any]:
    """The env steps and the value at each point of an objective's curve."""
    if needs_checkpoints(objective):
        return [(row[STEPS], row[OBJECTIVE + objective.label]) for row in run["checkpoints"]]
    columns = (run["training"].get(name, ()) for name in (STEPS, METRIC + objective.label))
    return [point for point in zip(*columns, strict=False) if point[1] is not None]


def term_totals(outcome: Outcome) -> dict[str, float]:
    """The mean over the runs of each term's absolute rewards."""
    runs = _with_episodes(outcome)
    return {
        name: float(np.mean([run.paid.get(name, 0.0) for run in runs]))
        for name in (runs[0].paid if runs else ())
    }


def never_learned(outcomes: Sequence[Outcome]) -> list[int | None]:
    """For each candidate, how many of its runs ended no better than untrained play.

    The first candidate is the baseline, whose first episodes stand for untrained play. Runs are
    judged by their return or, where untrained play already earns the same, by their length.
    """
    groups = [_with_episodes(outcome) for outcome in outcomes]
    if min(map(len, groups)) < 2:
        return [None] * len(groups)
    for name, sign in (("returns", 1), ("lengths", -1)):
        first = sign * np.array([getattr(run, f"first_{name}") for run in groups[0]]).ravel()
        ends = [
            sign * np.array([getattr(run, name)[-CURVE_POINTS // 10 :] for run in g])
            for g in groups
        ]
        finals = [end.mean(axis=1) for end in ends]
        gain = max(map(max, finals)) - first.mean()
        if abs(gain) > 1e-4 * abs(first.mean()) or first.mean() <= 0 or np.ptp(first):
            break
    level = first.mean() + max(_LEARNED * gain, 0.0)
    return [
        int((final <= level).sum()) + len(outcome.details) - len(final)
        for final, outcome in zip(finals, outcomes, strict=True)
    ]


def _with_episodes(outcome: Outcome) -> list[RunSummary]:
    return [run for run in outcome.details if run.episodes]
