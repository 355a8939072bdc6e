"""The budget of a schedule that plans all its trials ahead, as `Hyperband` does."""

from reward_kernels.core.errors import InputError
from reward_kernels.search.budgets.sampled import SampledBudget
from reward_kernels.search.search import Search
from reward_kernels.search.study import DEFAULT_TRIALS

# The plan leaves this much room for an error in the forecast.
_MARGIN = 1.25


class PlannedBudget(SampledBudget):
    """With a time limit, the schedule gets the trials that should fit, once and for both sides."""

    def _most_trials(self) -> int:
        most = super()._most_trials()
        return self._clock.amount(f"budget of at most {most}", lambda: self._fitting_trials(most))

    def _fitting_trials(self, most: int) -> int:
        stored = self._search.journal.trials
        had = max((trial.lineage.budget for trial in stored if trial.lineage), default=0)
        more = int(self._affordable_trials() / _MARGIN)
        trials = min(max(had + more, self._fewest_trials()), most)
        return trials if self._is_accepted(trials) or not had else had

    def _fewest_trials(self) -> int:
        budgets = range(1, (self._study.trials or DEFAULT_TRIALS) + 1)
        return next(filter(self._is_accepted, budgets), budgets[-1])

    def _is_accepted(self, trials: int) -> bool:
        try:
            self._scheduler.size(self._search, trials)
        except InputError:
            return False
        return True

    def _as_many(self, trials: int) -> int:
        return self._search.budget

    def _expected_trials(self, search: Search) -> int:
        return search.budget

    def _needed(self, count: int) -> float:
        # The trials differ in length, and were planned to fit. Only a real overrun stops them.
        return self._least_selection()
