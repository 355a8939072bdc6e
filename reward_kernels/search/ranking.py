"""Comparing candidates. Every score here is a cost: less is better."""

from collections.abc import Sequence
from typing import NamedTuple

import moocore
import numpy as np
from scipy.special import stdtrit


class Score(NamedTuple):
    """A mean over seeds, with its 95% confidence interval."""

    mean: float
    low: float
    high: float

    @staticmethod
    def of(samples: Sequence[float] | np.ndarray) -> "Score":
        """The mean of `samples`, with Student's confidence interval."""
        mean, count = float(np.mean(samples)), len(samples)
        half = float(stdtrit(count - 1, 0.975) * np.std(samples, ddof=1) / np.sqrt(count))
        return Score(mean, mean - half, mean + half)

    def __str__(self) -> str:
        """The half-width in two digits, and the mean to the same place."""
        if not (half := self.high - self.mean) > 1e-9 * abs(self.mean):
            return f"{self.mean:.6g} ± {half if np.isnan(half) else 0}"
        places = max(1 - int(np.floor(np.log10(half))), 0)
        return f"{self.mean:z.{places}f} ± {half:.{places}f}"


def preferred(costs: np.ndarray, tolerances: Sequence[float] | np.ndarray) -> np.ndarray:
    """The rows of `costs` from best to worst: by the first column, with ties going to the next.

    A row within a column's tolerance of the column's best ties with it.
    """
    floors = costs.min(axis=0) + tolerances
    floors[-1] = -np.inf
    return np.lexsort(np.maximum(costs, floors).T[::-1])


def undominated(costs: np.ndarray) -> np.ndarray:
    """The rows of `costs` that no other row matches in every column and beats in one."""
    if costs.shape[1] == 1:
        return np.array([costs.argmin()])
    return np.flatnonzero(moocore.is_nondominated(costs))


def ties(costs: np.ndarray, other: np.ndarray, tolerance: float) -> bool:
    """Whether two candidates' costs on the same seeds are within the confidence interval or
    `tolerance`.
    """
    difference = Score.of(costs - other)
    return difference.low <= 0 <= difference.high or abs(difference.mean) <= tolerance + 1e-12


def standings(costs: np.ndarray, tolerances: Sequence[float]) -> list[int]:
    """Candidates from best to worst, where `costs` is candidates by seeds by objectives.

    Among those that tie on every objective, all objectives count, each in units of its noise.
    """
    left, order = list(range(len(costs))), []
    means, noise = costs.mean(axis=1), costs.std(axis=1) + 1e-9
    while left:
        tied = left
        for column, tolerance in enumerate(tolerances):
            leader = costs[min(tied, key=means[:, column].__getitem__), :, column]
            tied = [one for one in tied if ties(costs[one, :, column], leader, tolerance)]
        order.append(tied[(means[tied] / noise[tied].mean(axis=0)).sum(axis=1).argmin()])
        left.remove(order[-1])
    return order
