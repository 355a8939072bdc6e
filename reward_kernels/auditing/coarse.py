"""Any env's observations and actions, made few enough to count."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from reward_kernels.core.errors import InputError, describe
from reward_kernels.mdp.views import View
from reward_kernels.rewards.steps import as_key

_DRAWN_ACTIONS = 8
_COORDINATES = 6
_CELLS = 100
# An observation of more numbers than this, such as a picture, is never told apart exactly.
_LARGE = 1024


def actions_of(env: Any, agent: Hashable) -> list[Any]:
    """An agent's actions: all that tabular Q would have, or else a box's ends and a few draws."""
    try:
        return View(env, agent).actions
    except InputError:
        space = copy.deepcopy(env.action_space(agent))
    ends = [space.low, space.high] if isinstance(space, Box) and space.is_bounded() else []
    try:
        space.seed(0)
        return ends + [space.sample() for _ in range(_DRAWN_ACTIONS - len(ends))]
    except Exception as error:
        raise InputError(
            f"The audit draws actions from the env's space, and {space} gave {describe(error)}\n"
            "Give the env one of Gymnasium's spaces, or give this one a sample method."
        ) from error


class Cells:
    """Tells which observations count as the same: equal ones or, if continuous, those in one cell.

    The grid lies over the coordinates that vary most in `seen`, which fills about `_CELLS` cells.
    """

    def __init__(self, seen: Sequence[Any]) -> None:
        rows = [_numbers(obs) for obs in seen]
        self.width = min(map(len, rows))
        points = np.array([row[: self.width] for row in rows])
        self.discrete = self.width <= _LARGE and np.array_equal(points, points.round())
        if not self.discrete:
            self._kept = np.argsort(-points.std(axis=0), kind="stable")[:_COORDINATES]
            points = points[:, self._kept]
            self._middle, self._size = points.mean(axis=0), points.std(axis=0) / 8 + 1e-12
            while len(np.unique((points - self._middle) // self._size, axis=0)) > _CELLS:
                self._size *= 1.25

    def __call__(self, obs: Any) -> Hashable:
        if self.discrete:
            return as_key(obs)
        if len(point := _numbers(obs)) < self.width:
            return None
        return ((point[self._kept] - self._middle) // self._size + 0.0).tobytes()


def _numbers(obs: Any) -> np.ndarray:
    if isinstance(obs, Mapping | tuple | list):
        parts = obs.values() if isinstance(obs, Mapping) else obs
        return np.concatenate([[], *map(_numbers, parts)])
    array = np.ravel(obs)
    array = array[:: len(array) // (2 * _LARGE) or 1]
    if array.dtype.kind not in "biuf":
        return np.empty(0)
    return np.where(np.isfinite(array), array, 0).astype(float)
