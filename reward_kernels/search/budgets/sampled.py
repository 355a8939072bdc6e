"""The budget of a search that draws candidates for as long as its trials and its time allow."""

import contextlib

from reward_kernels.core.errors import InputError
from reward_kernels.search.budgets.budget import Budget, SearchStage
from reward_kernels.search.durations import as_text
from reward_kernels.search.search import OutOfTimeError, Scheduler, Search
from reward_kernels.search.selection.finalists import Finalist, finalists
from reward_kernels.search.trials import check_hope

# Every trial stays in memory, so time alone never asks for more than this many in a search.
_MOST_TRIALS = 20_000


class SampledBudget(Budget):
    """The scheduler runs the study's search, and then the baseline's.

    With a time limit, the search goes on while there is time to give the baseline as many trials,
    and to select.
    """

    def __init__(self, search: Search, tuning: Search, scheduler: Scheduler) -> None:
        super().__init__(search, tuning)
        self._scheduler, self._stored_for_baseline = scheduler, _candidates(tuning)
        self._began: tuple[float, int] | None = None

    def settle(self) -> None:
        """Give both searches their trials.

        Raises:
            InputError: If a search has more trials than that, or a new study cannot end in time.
        """
        super().settle()
        if self._clock.limit:
            self._search.budget = self._most_trials()
            self._tuning.budget = self._study.baseline_trials or self._search.budget
            self._search.may_draw = self._search_may_draw
            self._tuning.may_draw = self._baseline_may_draw
        for search in (self._search, self._tuning):
            if self._size(search, search.budget) < (stored := len(search.journal.trials)):
                whose = " of the baseline" * search.baseline
                raise InputError(
                    f"The folder already holds {stored} trials{whose}, and is left as it is. "
                    "Ask for at least as many, or choose another folder."
                )

    def spend(self, stage: SearchStage) -> None:
        parts = getattr(self._scheduler, "trials_per_candidate", 1)
        for title, search in (("Search", self._search), ("Baseline", self._tuning)):
            if size := self._expected_size(search):
                with (
                    stage(title, size, parts) as search.on_progress,
                    contextlib.suppress(OutOfTimeError),
                ):
                    self._scheduler.run(search, search.budget)
            if search.is_out_of_time:
                self._note_early_end(search)
            check_hope(search.journal.trials)

    def finalists(self) -> tuple[list[Finalist], list[Finalist]]:
        return finalists(self._tuning), finalists(self._search)

    def _most_trials(self) -> int:
        """The search's budget where time is limited."""
        return self._study.trials or _MOST_TRIALS

    def _fewest_trials(self) -> int:
        return min(2 * self._plan.batch, self._most_trials())

    def _note_early_end(self, search: Search) -> None:
        if search.baseline:
            self.notes.append(
                f"Time ended the baseline's search after {search.candidates} candidates, "
                f"where the reward's had {self._search.candidates}."
            )
            return
        if self._study.trials:
            self.notes.append(f"Time ended the search after {search.candidates} candidates.")
        self._tuning.budget = self._study.baseline_trials or self._as_many(search.candidates)

    def _as_many(self, trials: int) -> int:
        """The baseline's budget beside a search that gets through so many trials."""
        return max(trials, self._stored_for_baseline)

    def _size(self, search: Search, trials: int) -> int:
        return self._scheduler.size(search, trials) if search.space.parameters else 0

    def _expected_size(self, search: Search) -> int:
        return self._size(search, self._expected_trials(search))

    def _expected_trials(self, search: Search) -> int:
        """The budget that a search will probably get through."""
        if self._clock.limit is None:
            return search.budget
        if search.baseline:
            return self._study.baseline_trials or self._as_many(self._expected_trials(self._search))
        more = 0 if self._clock.decided("search") else self._affordable_trials()
        return min(max(_candidates(search) + more, self._plan.batch), search.budget)

    def _affordable_trials(self) -> int:
        return max(int((self._clock.left - self._reserve()) / self._pair_seconds()), 0)

    def _expected_cost(self) -> str:
        trials = self._expected_trials(self._search)
        searching = max(trials - _candidates(self._search), 0) * self._trial_seconds()
        if self._is_tuned:
            to_tune = max(self._expected_trials(self._tuning) - self._stored_for_baseline, 0)
            searching += to_tune * self._trial_seconds() / self._plan.slowdown
        selecting = self._reserve()
        return (
            f"Expected cost: about {as_text(searching + selecting)}, at "
            f"{as_text(self._clock.run_seconds)} a training run. That is {as_text(searching)} to "
            f"search {trials:,} trials{', and to tune the baseline' * self._is_tuned}, and up to "
            f"{as_text(selecting)} to validate, decide and test."
        )

    def _search_may_draw(self, count: int) -> bool:
        return self._may_draw("search", self._search, self._needed(count))

    def _needed(self, count: int) -> float:
        """The seconds that the rest of the study takes if the search draws `count` more."""
        search, clock = self._search, self._clock
        self._began = self._began or (clock.spent, search.candidates)
        each, drawn = self._trial_seconds(), search.candidates - self._began[1]
        if drawn >= 2 * count:
            each = (clock.spent - self._began[0]) / drawn
        for_baseline = self._study.baseline_trials or search.candidates + count
        owed = self._is_tuned * max(for_baseline - self._stored_for_baseline, 0)
        return (count + owed / self._plan.slowdown) * each + self._reserve()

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


def _candidates(search: Search) -> int:
    """How many candidates a search has stored."""
    return sum(trial.is_first for trial in search.journal.trials)
