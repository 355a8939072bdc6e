"""The sequential test of one challenger against unshaped training, on fresh seeds.

Every array here has a row for each seed, which all candidates share, and a column for each of
`Plan.measured`. All tests are one-sided paired t-tests. Their levels are divided among the
objectives and the looks by Bonferroni's inequality, so that a false win has a probability of at
most `ERROR_RATE` in all, and of half that where the reward changes nothing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, stdtrit

from reward_kernels.search.plan import RELATIVE_TOLERANCE, Plan

ERROR_RATE = 0.05
# Two candidates that are alike can differ in the same way on fewer seeds than this by luck.
_FEWEST_SEEDS = 4
# A few seeds can miss runs that fail now and then, so they cannot show that nothing is lost.
_SEEDS_TO_RULE_OUT_A_LOSS = 30
# The fraction of a test's level that is kept for its last look.
_LAST_LOOK = 0.6
# The test stops if the challenger would not win, even were it this many standard errors better.
_OPTIMISM = 1.5
_ROUNDING = 1e-9


class _Look(NamedTuple):
    """One look at the seeds so far, or a forecast of the last look.

    Attributes:
        seeds: How many seeds the confidence bounds rest on.
        for_gains: The fraction of a level that this look spends on showing a gain.
        for_losses: The same for ruling out a loss; 0 where it has too few seeds.
        optimism: How many standard errors are added to each mean.
    """

    seeds: int
    for_gains: float
    for_losses: float
    optimism: float = 0.0

    def mean(self, gains: np.ndarray) -> float:
        return gains.mean() + self.optimism * gains.std(ddof=1) / np.sqrt(len(gains))

    def shows_gain(self, gains: np.ndarray, level: float, rounding: float) -> bool:
        return self._lower_bound(gains, level * self.for_gains) > rounding

    def rules_out_loss(self, gains: np.ndarray, level: float, margin: float) -> bool:
        return self.for_losses > 0 and self._lower_bound(gains, level * self.for_losses) >= -margin

    def _lower_bound(self, gains: np.ndarray, level: float) -> float:
        error = gains.std(ddof=1) / np.sqrt(self.seeds)
        return self.mean(gains) - stdtrit(self.seeds - 1, 1 - level) * error


class SequentialTest:
    """Decides whether a challenger beats its rivals, looking at more seeds while that is unclear.

    A challenger must be shown to meet every limit. It then beats a rival that breaks a limit, or
    one on which it gains in an objective while losing no more than the tolerance in those before.

    Attributes:
        looks: The numbers of seeds at which the test may end.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.looks = sorted({max(plan.seeds["race"] * k, _FEWEST_SEEDS) for k in (1, 2, 3, 4)})
        enough = min(_SEEDS_TO_RULE_OUT_A_LOSS, self.looks[-1])
        for_gains = _spending(self.looks)
        for_losses = _spending([seeds for seeds in self.looks if seeds >= enough])
        self._looks = {n: _Look(n, for_gains[n], for_losses.get(n, 0.0)) for n in self.looks}
        self._last = self._looks[self.looks[-1]]
        self._gain_level = ERROR_RATE / 2 / (len(plan.objectives) + len(plan.bounds))

    def tolerances(self, baseline: np.ndarray) -> list[float]:
        """Each objective's own tolerance, or else the default from the baseline's runs.

        The default is their standard deviation, at its upper 80% confidence bound, and at least a
        hundredth of their mean.
        """
        freedom = len(baseline) - 1
        spreads = baseline.std(axis=0, ddof=1) * np.sqrt(freedom / chdtri(freedom, 0.8))
        defaults = np.maximum(spreads, RELATIVE_TOLERANCE * np.abs(baseline.mean(axis=0)))
        return [
            float(default if objective.tolerance is None else objective.tolerance)
            for objective, default in zip(self._plan.objectives, defaults, strict=False)
        ]

    def win(self, challenger: np.ndarray, rivals: Sequence[np.ndarray]) -> list[str] | None:
        """For each rival, what the challenger has been shown to beat it on; None for no win yet.

        The first rival is the tuned baseline, which sets the default tolerances.
        """
        return self._win(challenger, rivals, self._looks[len(challenger)])

    def may_win(
        self, challenger: np.ndarray, rivals: Sequence[np.ndarray], optimism: float = _OPTIMISM
    ) -> bool:
        """Whether the last look would give a win, if the runs so far are typical or unlucky."""
        return bool(self._win(challenger, rivals, self._last._replace(optimism=optimism)))

    def meets_limits(self, runs: np.ndarray) -> bool:
        """Whether a candidate has been shown to meet every limit."""
        return all(self._bounds_met(runs, self._looks[len(runs)]))

    def may_meet_limits(self, runs: np.ndarray, optimism: float = _OPTIMISM) -> bool:
        """Whether the last look would show that, if the runs so far are typical or unlucky."""
        return all(self._bounds_met(runs, self._last._replace(optimism=optimism)))

    def _bounds_met(self, runs: np.ndarray, look: _Look) -> list[bool]:
        slack = -self._plan.excess(runs)
        return [look.rules_out_loss(column, ERROR_RATE / 2, _ROUNDING) for column in slack.T]

    def _win(
        self, challenger: np.ndarray, rivals: Sequence[np.ndarray], look: _Look
    ) -> list[str] | None:
        if not all(self._bounds_met(challenger, look)):
            return None
        tolerances = self.tolerances(rivals[0])
        grounds = [
            self._limit_won(challenger, rival, look)
            or self._objective_won(challenger, rival, look, tolerances)
            for rival in rivals
        ]
        return grounds if all(grounds) else None

    def _limit_won(self, challenger: np.ndarray, rival: np.ndarray, look: _Look) -> str:
        """A limit that the rival does not meet, and on which the challenger is better."""
        ours, theirs = self._plan.excess(challenger).T, self._plan.excess(rival).T
        met = self._bounds_met(rival, look._replace(optimism=0.0))
        for index, (limit, _, _) in enumerate(self._plan.bounds):
            unmet = not met[index] if look.seeds == self._last.seeds else theirs[index].mean() > 0
            if unmet and look.shows_gain(theirs[index] - ours[index], self._gain_level, _ROUNDING):
                return f"the limit {limit}"
        return ""

    def _objective_won(
        self, challenger: np.ndarray, rival: np.ndarray, look: _Look, tolerances: list[float]
    ) -> str:
        costs = self._plan.costs(rival)
        gains = (costs - self._plan.costs(challenger)).T
        rounding = _ROUNDING * np.abs(costs).mean(axis=0)
        means, margins = np.array([look.mean(gain) for gain in gains]), rounding + tolerances
        for index, objective in enumerate(self._plan.objectives):
            # A gain within a default tolerance counts only if it costs no later objective.
            is_free = objective.tolerance is None and (means >= -margins)[index + 1 :].all()
            is_enough = means[index] > margins[index] or is_free
            if is_enough and look.shows_gain(gains[index], self._gain_level, rounding[index]):
                return objective.label
            unspent = ERROR_RATE - (len(self._plan.bounds) + index + 1) * self._gain_level
            if not look.rules_out_loss(gains[index], unspent, margins[index]):
                break
        return ""


def _spending(looks: Sequence[int]) -> dict[int, float]:
    """The fraction of a level that each look spends."""
    *early, last = looks
    fractions = {seeds: (1 - _LAST_LOOK) / len(early) for seeds in early}
    return {**fractions, last: 1 - sum(fractions.values())}
