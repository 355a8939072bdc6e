"""A study's budget: what it expects to cost, and how its stages share a limited time."""

import contextlib
import math
from dataclasses import replace

from reward_kernels.core.errors import InputError
from reward_kernels.search.durations import as_text
from reward_kernels.search.plan import Plan
from reward_kernels.search.search import OutOfTimeError, Scheduler, Search
from reward_kernels.search.selection.cost import (
    LOOKS,
    least_selection,
    searched,
    selection_reserve,
    selection_seconds,
    smaller_plans,
)
from reward_kernels.search.study import DEFAULT_TRIALS

# Every trial stays in memory, so time alone never asks for more than this many in a search.
MOST_TRIALS = 20_000

# The least time that is named has this margin, since the next attempt is timed anew.
_MARGIN = 1.3
# About what a halved search spends on a candidate, in whole runs, and any search on a trial.
_HALVED_RUNS, _TRIAL_SECONDS = 0.6, 0.002
# A schedule plans all its trials ahead, so it leaves this much room for an error in the forecast.
_SCHEDULE_MARGIN = 1.25


class Budget:
    """Sets how far a study's search and the baseline's go, and how large the selection is.

    With a time limit, the search goes on while there is time to give the baseline as many trials,
    and to select. Forecasts follow the runs as they are timed. The clock records each decision.

    Attributes:
        notes: What time has cut short, for the reader of the result.
    """

    def __init__(self, search: Search, tuning: Search, scheduler: Scheduler) -> None:
        self._search, self._tuning, self._scheduler = search, tuning, scheduler
        self._study, self._plan, self._clock = search.study, search.plan, search.clock
        self._plans = list(smaller_plans(self._study, self._plan))
        self._is_tuned = bool(tuning.space.parameters)
        self._stored_for_baseline = _candidates(tuning)
        search.tuning = tuning
        self._began: tuple[float, int] | None = None
        self.notes: list[str] = []

    def settle(self) -> dict[str, int]:
        """Give both searches their budgets, and return their `sizes`.

        Raises:
            InputError: If a search has more trials than that, or a new study cannot end in time.
        """
        if self._clock.limit:
            self._share(self._clock.limit)
        for search in (self._search, self._tuning):
            if self._size(search, search.budget) < (stored := len(search.journal.trials)):
                whose = " of the baseline" * search.baseline
                raise InputError(
                    f"The folder already holds {stored} trials{whose}, and is left as it is. "
                    "Ask for at least as many, or choose another folder."
                )
        return self.sizes()

    def sizes(self) -> dict[str, int]:
        """How many trials each search is expected to record, and the time if that is limited."""
        sizes = {
            "search": self.expected_size(self._search),
            "baseline": self.expected_size(self._tuning),
        }
        return {**sizes, "time": math.ceil(self._clock.limit)} if self._clock.limit else sizes

    def expected_size(self, search: Search) -> int:
        """How many trials a search is expected to record."""
        return self._size(search, self._expected_trials(search))

    def spend(self, search: Search) -> None:
        """Run a search until its trials or its time are used up. The baseline's comes second."""
        study = self._study
        with contextlib.suppress(OutOfTimeError):
            self._scheduler.run(search, search.budget)
        if study.grows:
            self.notes += study.schedule.notes(search)
        elif search.baseline and search.is_out_of_time:
            self.notes.append(
                f"Time ended the baseline's search after {search.candidates} candidates, "
                f"where the reward's had {self._search.candidates}."
            )
        elif search.is_out_of_time:
            if study.trials:
                self.notes.append(f"Time ended the search after {search.candidates} candidates.")
            if not (study.baseline_trials or study.schedule):
                self._tuning.budget = max(search.candidates, self._stored_for_baseline)

    def _size(self, search: Search, trials: int) -> int:
        return self._scheduler.size(search, trials) if search.space.parameters else 0

    def _share(self, limit: float) -> None:
        study, clock, search = self._study, self._clock, self._search
        fewest = self._fewest_trials()
        least = clock.spent + fewest * self._pair_seconds() + self._least_selection()
        if least > limit and not search.journal.trials:
            raise InputError(
                f"A time of {as_text(limit)} is too short for this study, in which a training "
                f"run takes {as_text(clock.run_seconds)}. Starting took {as_text(clock.spent)}, "
                "and is slowest just after installing. The least that would do is about "
                f"{as_text(_MARGIN * least)}. Give that, more workers, or shorter training runs."
            )
        if study.grows:
            return
        search.budget = study.trials or MOST_TRIALS
        if study.schedule:
            name = f"budget of at most {search.budget}"
            search.budget = clock.amount(name, lambda: self._schedules_budget(fewest))
        self._tuning.budget = study.baseline_trials or search.budget
        search.may_draw = self._search_may_draw
        self._tuning.may_draw = self._baseline_may_draw

    def forecast(self) -> str:
        """What the study expects to cost, in words."""
        clock, trials = self._clock, self._expected_trials(self._search)
        if self._study.grows:
            text = f"The first training runs take {as_text(clock.run_seconds)} each."
            return text + self._time_left()
        searching = max(trials - _candidates(self._search), 0) * self._trial_seconds()
        if self._is_tuned:
            to_tune = max(self._expected_trials(self._tuning) - self._stored_for_baseline, 0)
            searching += to_tune * self._trial_seconds() / self._plan.slowdown
        selecting = self._reserve()
        text = (
            f"Expected cost: about {as_text(searching + selecting)}, at "
            f"{as_text(clock.run_seconds)} a training run. That is {as_text(searching)} to search "
            f"{trials:,} trials{', and to tune the baseline' * self._is_tuned}, and up to "
            f"{as_text(selecting)} to validate, decide and test."
        )
        return text + self._time_left()

    def _time_left(self) -> str:
        limit, left = self._clock.limit, max(self._clock.left, 0)
        return f" Of {as_text(limit)}, {as_text(left)} are left." if limit else ""

    def _expected_trials(self, search: Search) -> int:
        """The budget that a search will probably get through."""
        if self._clock.limit is None or self._study.schedule:
            return search.budget
        if search.baseline:
            as_many = max(self._expected_trials(self._search), self._stored_for_baseline)
            return self._study.baseline_trials or as_many
        more = 0 if self._clock.decided("search") else self._affordable_trials()
        return min(max(_candidates(search) + more, self._plan.batch), search.budget)

    def selection_plan(self) -> Plan:
        """The plan with as many finalists and seeds as the time left allows."""
        clock = self._clock
        name = f"selection {searched(self._search, self._tuning)}"
        if (sizes := clock.decided(name, for_good=True)) is None:
            plan = self._largest_plan(clock.left)
            clock.record(name, sizes := {"finalists": plan.finalists, "seeds": plan.seeds})
        return replace(self._plan, **sizes)

    def _search_may_draw(self, count: int) -> bool:
        search, clock = self._search, self._clock
        self._began = self._began or (clock.spent, search.candidates)
        each, drawn = self._trial_seconds(), search.candidates - self._began[1]
        if drawn >= 2 * count:
            each = (clock.spent - self._began[0]) / drawn
        for_baseline = self._study.baseline_trials or search.candidates + count
        owed = self._is_tuned * max(for_baseline - self._stored_for_baseline, 0)
        seconds = (count + owed / self._plan.slowdown) * each
        if self._study.schedule:
            # Its trials differ in length, and were planned to fit. Only a real overrun stops it.
            return self._may_draw("search", search, self._least_selection())
        return self._may_draw("search", search, seconds + self._reserve())

    def _baseline_may_draw(self, count: int) -> bool:
        # An equally tuned baseline matters more than a large selection.
        return self._may_draw("baseline", self._tuning, self._least_selection())

    def _may_draw(self, name: str, search: Search, needed: float) -> bool:
        """Whether a search goes on. It always does until it has a trial that can be a finalist."""
        if (end := self._clock.decided(name)) is not None:
            return len(search.trials) < end
        if self._clock.left >= needed or not any(trial.is_whole for trial in search.trials):
            return True
        self._clock.record(name, len(search.trials))
        return False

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

    def _affordable_trials(self) -> int:
        return max(int((self._clock.left - self._reserve()) / self._pair_seconds()), 0)

    def _fewest_trials(self) -> int:
        """Two batches, or the least budget that the schedule takes."""
        if self._study.grows:
            return min(self._study.schedule.candidates, self._study.trials or MOST_TRIALS)
        if not self._study.schedule:
            return min(2 * self._plan.batch, self._study.trials or MOST_TRIALS)
        budgets = range(1, (self._study.trials or DEFAULT_TRIALS) + 1)
        return next(filter(self._is_accepted, budgets), budgets[-1])

    def _schedules_budget(self, fewest: int) -> int:
        stored = self._search.journal.trials
        had = max((trial.lineage.budget for trial in stored if trial.lineage), default=0)
        more = int(self._affordable_trials() / _SCHEDULE_MARGIN)
        trials = min(max(had + more, fewest), self._search.budget)
        return trials if self._is_accepted(trials) or not had else had

    def _is_accepted(self, trials: int) -> bool:
        try:
            self._scheduler.size(self._search, trials)
        except InputError:
            return False
        return True

    def _least_selection(self) -> float:
        return least_selection(self._study, self._plan, self._clock)

    def _largest_plan(self, seconds: float) -> Plan:
        looks = self._study.schedule.looks(self._tuning) if self._study.grows else LOOKS

        def fits(plan: Plan) -> bool:
            return selection_seconds(plan, self._clock, looks, is_tuned=self._is_tuned) <= seconds

        return next(filter(fits, self._plans), self._plans[-1])

    def _reserve(self) -> float:
        return selection_reserve(self._study, self._plan, self._clock)


def _candidates(search: Search) -> int:
    """How many candidates a search has stored."""
    return sum(trial.is_first for trial in search.journal.trials)
