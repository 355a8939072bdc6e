"""A test run's curves by env steps, binned so that hundreds of runs stay small."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TypedDict

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.learners.run import Run
from reward_kernels.learners.training import Training
from reward_kernels.search.objectives import Objective

STEPS = "env_steps"
# A column that bears a user's name begins with one of these, so no spreadsheet sees a formula.
TERM, METRIC, OBJECTIVE = "term/", "metric/", "objective/"

# The fractions of a test run at which its policy is scored, besides the end.
_CHECKPOINTS = (0.05, 0.25, 0.5, 0.75)
# A candidate's runs share this many bins, within these bounds for each run.
_BINS, _LEAST_BINS, _MOST_BINS = 4000, 20, 100

Row = dict[str, float]


class RunCurves(TypedDict):
    """One test run on one env, as the journal stores it.

    Attributes:
        env: Which of the study's envs.
        training: By column, the mean of each bin of episodes; None where none reported a metric.
        checkpoints: The objectives that only a pause can measure, at a few moments and at the end.
    """

    seed: int
    env: int
    training: dict[str, list[float | None]]
    checkpoints: list[Row]


def bins_for(runs: int, *, compared: bool = True) -> int:
    """The bins of each of a candidate's test runs. All but the best and the baseline get fewer."""
    return min(max(_BINS // runs, _LEAST_BINS), _MOST_BINS) // (1 if compared else 4)


def binned(run: Run, bins: int) -> dict[str, list[float | None]]:
    """The means of consecutive episodes, in up to `bins` equal parts of the run's budget.

    A bin lies at the env step at which its last episode ended.
    """
    if not (episodes := len(run.returns)):
        return {}
    clock = run.ends if run.budget_unit == "steps" else np.arange(1, episodes + 1)
    parts = (np.maximum(clock, 1).astype(np.int64) * bins - 1) // max(int(clock[-1]), 1)
    starts = np.flatnonzero(np.diff(parts, prepend=-1))
    stops = np.append(starts[1:], episodes)
    columns = {"return": run.returns, "length": run.lengths, "terminated": run.terminated}
    columns |= {TERM + name: values for name, values in run.terms.items()}
    columns |= {METRIC + name: values for name, values in run.metrics.items()}
    values = np.array(list(columns.values()), float)
    known = np.isfinite(values)
    totals = np.add.reduceat(np.where(known, values, 0.0), starts, axis=1)
    counts = np.add.reduceat(known, starts, axis=1, dtype=int)
    means = np.divide(totals, counts, out=np.full(totals.shape, np.nan), where=counts > 0)
    return {
        STEPS: run.ends[stops - 1].tolist(),
        "episodes": stops.tolist(),
        **{name: list(map(_short, row)) for name, row in zip(columns, means.tolist(), strict=True)},
    }


def needs_checkpoints(objective: Objective) -> bool:
    """Whether the episodes of training cannot show an objective's curve."""
    return objective.needs_evaluation or callable(objective.name)


def checkpoints(
    training: Training, objectives: Sequence[Objective], scorable: Callable[[Run], Run]
) -> Iterator[Row]:
    """Pause a run a few times to score it, which does not change how it ends."""
    wanted = list(filter(needs_checkpoints, objectives))
    for until in _CHECKPOINTS if wanted else ():
        if (run := training.advance(until)).progress >= 1:
            return
        # A learner may have no policy yet, or the env no metric to report.
        with contextlib.suppress(InputError):
            shown = scorable(run)
            yield checkpoint(run, wanted, [objective(shown) for objective in wanted])


def checkpoint(run: Run, objectives: Sequence[Objective], scores: Sequence[float]) -> Row:
    """A row of `RunCurves.checkpoints`."""
    scored = zip(objectives, scores, strict=True)
    named = {OBJECTIVE + one.label: score for one, score in scored if needs_checkpoints(one)}
    return {STEPS: int(run.steps), **named}


def _short(mean: float) -> float | None:
    """Five digits, and no decimal point for a whole number."""
    if mean != mean:
        return None
    return int(short) if (short := float(f"{mean:.5g}")).is_integer() else short
