"""Random actions that respect an env's action masks."""

import copy
from collections.abc import Hashable
from typing import Any

import numpy as np
from gymnasium import spaces

from reward_kernels.envs.masks import MaskMethod, is_by_part, masks_in
from reward_kernels.wrappers.layering import layers


class RandomPolicy:
    """Uniformly random legal actions in a Parallel or an AEC env, the same in every process."""

    def __init__(self, env: Any, seed: int = 0) -> None:
        self._env, self._method = env, MaskMethod.of(layers(env))
        self._seeds = {one: seed for seed, one in enumerate(getattr(env, "possible_agents", ()))}
        self._offset = seed << 32
        self._spaces: dict[Hashable, Any] = {}

    def __call__(self, obs: Any, info: Any, agent: Hashable) -> Any:
        if agent not in self._spaces:
            self._spaces[agent] = copy.deepcopy(self._env.action_space(agent))
            self._spaces[agent].seed(self._offset + self._seeds.setdefault(agent, len(self._seeds)))
        space, masks = self._spaces[agent], masks_in(obs, info, self._method, agent)
        if isinstance(space, spaces.Discrete):
            if fitting := [np.ravel(mask) for mask in masks if np.size(mask) == space.n]:
                return space.sample(_allowed_by(fitting))
        elif isinstance(space, spaces.MultiDiscrete | spaces.Tuple) and any(map(is_by_part, masks)):
            parts = zip(*filter(is_by_part, masks), strict=True)
            return space.sample(tuple(map(_allowed_by, parts)))
        return space.sample()


def _allowed_by(masks: Any) -> np.ndarray:
    return np.all(masks, axis=0).astype(np.int8)
