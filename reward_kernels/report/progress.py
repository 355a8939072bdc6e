"""A running study's leader and time left, for the terminal and for Optuna's dashboard."""

import time
from datetime import timedelta

from reward_kernels.search.schedulers.growing.field import steps_of
from reward_kernels.search.search import Search
from reward_kernels.search.space import STEPS
from reward_kernels.search.trials import Trial


class Leader:
    """The best fully trained trial so far, by the search's own scores, among the longest runs."""

    def __init__(self, search: Search) -> None:
        self._search, self._seen = search, 0
        self._best: Trial | None = None

    def __str__(self) -> str:
        trials, plan = self._search.trials, self._search.plan
        new, self._seen = trials[self._seen :], len(trials)
        if trained := [one for one in (self._best, *new) if one and one.is_whole]:
            if self._search.study.grows:
                longest = max(map(steps_of, trained))
                trained = [one for one in trained if steps_of(one) == longest]
            self._best = min(
                trained, key=lambda one: plan.penalised(one.values, one.excess).tolist()
            )
        if not (best := self._best):
            return ""
        broken = ", outside the limits" if plan.violation(best.excess) else ""
        length = f" in {best.params[STEPS]:,} steps" if STEPS in best.params else ""
        score = f"{plan.objectives[0].label} {best.values[0]:.4g}"
        return f"leader: trial {best.number}, {score}{length}{broken}"


def time_left(deadline: float | None, estimate: float | None) -> str:
    """The time to the study's deadline or, if it has none, the `estimate` for this stage."""
    if deadline is not None:
        return f"{timedelta(seconds=round(max(deadline - time.monotonic(), 0)))} left"
    return "" if estimate is None else f"about {timedelta(seconds=round(estimate))} left"
