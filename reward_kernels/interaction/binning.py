"""Grouping any env's observations into states that are few enough to count."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from reward_kernels.core.rows import flatten
from reward_kernels.rewards.steps import as_key

_COORDINATES = 6
_BINS = 100
# An observation of more numbers than this, such as an image, is always binned.
_LARGE = 1024


class Binner:
    """Gives equal keys to equal observations or, if they are continuous, to those in one bin.

    Args:
        sample: Observations to fit the grid to. It lies over the coordinates that vary most in
            them, and is coarse enough that they fill at most 100 bins.

    Attributes:
        discrete: Whether observations are told apart exactly.
    """

    def __init__(self, sample: Sequence[Any]) -> None:
        rows = [_point(obs) for obs in sample]
        self._width = min(map(len, rows))
        points = np.array([row[: self._width] for row in rows])
        self.discrete = self._width <= _LARGE and np.array_equal(points, points.round())
        if not self.discrete:
            self._kept = np.argsort(-points.std(axis=0), kind="stable")[:_COORDINATES]
            points = points[:, self._kept]
            self._middle, self._size = points.mean(axis=0), points.std(axis=0) / 8 + 1e-12
            while len(np.unique((points - self._middle) // self._size, axis=0)) > _BINS:
                self._size *= 1.25

    def __call__(self, obs: Any) -> Hashable:
        if self.discrete:
            return as_key(obs)
        if len(point := _point(obs)) < self._width:
            return None
        return ((point[self._kept] - self._middle) // self._size + 0.0).tobytes()


def _point(obs: Any) -> np.ndarray:
    """The observation's finite numbers, thinned if there are very many."""
    row = flatten(obs, float)
    row = row[:: len(row) // (2 * _LARGE) or 1]
    return np.where(np.isfinite(row), row, 0.0)
