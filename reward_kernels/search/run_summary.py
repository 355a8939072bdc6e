"""A training run in brief, for the pilot and the report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from reward_kernels.learners.run import Run
from reward_kernels.search.curves import curve

CURVE_POINTS = 50


@dataclass(frozen=True)
class RunSummary:
    """One seed's training runs, one on each env. Means are over those in which an episode ended.

    Attributes:
        episodes, terminated: How many episodes ended, and how many not at a time limit.
        steps: The env steps on each env.
        is_deep: Whether the learner counts its budget in steps, and gives a policy.
        growth: How many times its steps the first run was allowed.
        returns, lengths: The mean learning curves.
        first_returns, first_lengths: The first episode's mean return and length, if there is one.
        paid: The mean total of each term's absolute rewards.
        terminal_returns: The lowest and the highest return of the episodes that terminated.
    """

    episodes: int
    terminated: int
    steps: list[int]
    is_deep: bool
    growth: float
    returns: list[float]
    lengths: list[float]
    first_returns: list[float]
    first_lengths: list[float]
    paid: dict[str, float]
    terminal_returns: list[float] | None

    @staticmethod
    def of(runs: Sequence[Run]) -> "RunSummary":
        """The summary of one seed's runs."""
        seen = [run for run in runs if len(run.returns)] or runs
        ends = np.concatenate([run.returns[run.terminated] for run in runs])
        return RunSummary(
            episodes=sum(len(run.returns) for run in runs),
            terminated=len(ends),
            steps=[run.steps for run in runs],
            is_deep=runs[0].budget_unit == "steps" and callable(runs[0].policy),
            growth=runs[0].step_budget / max(runs[0].steps, 1),
            returns=column_means(_rounded_curve(run, run.returns) for run in seen),
            lengths=column_means(_rounded_curve(run, run.lengths) for run in seen),
            first_returns=column_means(run.returns[:1].tolist() for run in seen),
            first_lengths=column_means(run.lengths[:1].tolist() for run in seen),
            paid={
                name: sum(float(np.abs(run.terms.get(name, 0)).sum()) for run in seen) / len(seen)
                for name in dict.fromkeys(name for run in seen for name in run.terms)
            },
            terminal_returns=[float(ends.min()), float(ends.max())] if len(ends) else None,
        )


def column_means(rows: Iterable[Sequence[float]]) -> list[float]:
    """The mean of each column of equally long rows."""
    return [sum(column) / len(column) for column in zip(*rows, strict=True)]


def _rounded_curve(run: Run, values: np.ndarray) -> list[float]:
    return [float(f"{point:.5g}") for point in curve(run, values, CURVE_POINTS)]
