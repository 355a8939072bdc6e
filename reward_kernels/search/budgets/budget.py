"""What every budget does: it runs both searches, and fits the selection into the time left."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Protocol

from reward_kernels.core.errors import InputError
from reward_kernels.search.durations import as_text
from reward_kernels.search.plan import Plan
from reward_kernels.search.search import Search
from reward_kernels.search.selection.cost import (
    LOOKS,
    least_selection,
    searched,
    selection_reserve,
    selection_seconds,
    smaller_plans,
)
from reward_kernels.search.selection.finalists import Finalist

# The least time that is named has this margin, since the next attempt is timed anew.
_MARGIN = 1.3
# About what a halved search spends on a candidate, in whole runs, and any search on a trial.
_HALVED_RUNS, _TRIAL_SECONDS = 0.6, 0.002


class SearchStage(Protocol):
    """Opens a stage of `total` trials, of which `parts` count as one, and gives their counter."""

    def __call__(
        self, title: str, total: int | None, parts: int = 1
    ) -> AbstractContextManager[Callable[[int], None]]: ...


class Budget(ABC):
    """Sets how far a study's search and the baseline's go, and how large the selection is.

    Forecasts follow the runs as they are timed, and the clock records each decision.

    Attributes:
        notes: What time has cut short, for the reader of the result.
    """

    def __init__(self, search: Search, tuning: Search) -> None:
        self._search, self._tuning = search, tuning
        self._study, self._plan, self._clock = search.study, search.plan, search.clock
        self._is_tuned = bool(tuning.space.parameters)
        self.notes: list[str] = []

    @abstractmethod
    def spend(self, stage: SearchStage) -> None:
        """Run both searches until their trials or their time are used up."""

    @abstractmethod
    def finalists(self) -> tuple[list[Finalist], list[Finalist]]:
        """The baseline's finalists and the reward's, each from the most promising."""

    @abstractmethod
    def _expected_size(self, search: Search) -> int:
        """How many trials a search is expected to record."""

    @abstractmethod
    def _fewest_trials(self) -> int:
        """The trials without which the study is not worth starting."""

    @abstractmethod
    def _expected_cost(self) -> str:
        """What the study will take, in words."""

    def settle(self) -> None:
        """Prepare to `spend`.

        Raises:
            InputError: If a new study cannot end in time.
        """
        clock = self._clock
        if not clock.limit or self._search.journal.trials:
            return
        least = clock.spent + self._fewest_trials() * self._pair_seconds() + self._least_selection()
        if least > clock.limit:
            raise InputError(
                f"A time of {as_text(clock.limit)} is too short for this study, in which a "
                f"training run takes {as_text(clock.run_seconds)}. Starting took "
                f"{as_text(clock.spent)}, and is slowest just after installing. The least that "
                f"would do is about {as_text(_MARGIN * least)}. Give that, more workers, or "
                "shorter training runs."
            )

    def sizes(self) -> dict[str, int]:
        """How many trials each search is expected to record, and the time if that is limited."""
        sizes = {
            "search": self._expected_size(self._search),
            "baseline": self._expected_size(self._tuning),
        }
        return {**sizes, "time": math.ceil(self._clock.limit)} if self._clock.limit else sizes

    def forecast(self) -> str:
        """What the study expects to cost, and the time that it has left, in words."""
        cost, limit, left = self._expected_cost(), self._clock.limit, max(self._clock.left, 0)
        return f"{cost} Of {as_text(limit)}, {as_text(left)} are left." if limit else cost

    def selection_plan(self) -> Plan:
        """The plan with as many finalists and seeds as the time left allows."""
        clock = self._clock
        name = f"selection {searched(self._search, self._tuning)}"
        if (sizes := clock.decided(name, for_good=True)) is None:
            plan = self._largest_plan(clock.left)
            clock.record(name, sizes := {"finalists": plan.finalists, "seeds": plan.seeds})
        return replace(self._plan, **sizes)

    def _largest_plan(self, seconds: float) -> Plan:
        plans, looks = list(smaller_plans(self._study, self._plan)), self._looks()

        def fits(plan: Plan) -> bool:
            return selection_seconds(plan, self._clock, looks, is_tuned=self._is_tuned) <= seconds

        return next(filter(fits, plans), plans[-1])

    def _looks(self) -> int:
        """For how many looks of the decision the choice of finalists must leave time."""
        return LOOKS

    def _trial_seconds(self) -> float:
        """The wall time that one more of the search's `trials` should add."""
        plan = self._plan
        runs = plan.seeds["search"] * (_HALVED_RUNS if plan.halving else 1)
        return (
            runs * self._clock.run_seconds / min(self._clock.workers, plan.batch) + _TRIAL_SECONDS
        )

    def _pair_seconds(self) -> float:
        """The same, with the baseline's trial that goes with it."""
        return self._trial_seconds() * (1 + self._is_tuned / self._plan.slowdown)

    def _least_selection(self) -> float:
        return least_selection(self._study, self._plan, self._clock)

    def _reserve(self) -> float:
        return selection_reserve(self._study, self._plan, self._clock)
