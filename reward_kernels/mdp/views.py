"""How an agent's observations become rows of a Q table, and its actions columns."""

import itertools
import math
import operator
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv, ParallelEnv

from reward_kernels.core.errors import InputError
from reward_kernels.envs.masks import MaskMethod, mask_of
from reward_kernels.rewards.steps import as_key
from reward_kernels.wrappers.layering import layers

MAX_ACTIONS = 65_536
MAX_BYTES = 2**31


class View:
    """Numbers the situations that one agent has met: an observation with its action mask.

    Attributes:
        actions: The env's action for each column.
        masks: For each row, the allowed columns as a tuple of flags, or None for all.
        masked_by_method: Whether the env has masks that its observations and infos do not show.
    """

    def __init__(self, env: Any, agent: Hashable) -> None:
        if isinstance(env, ParallelEnv | AECEnv):
            space = env.action_space(agent)
        else:
            space = env.action_space if agent is None else env.action_space[agent]
        self.actions = _listed(space)
        self.rows: dict[tuple[Hashable, Any], int] = {}
        self.masks: list[tuple[int, ...] | None] = []
        self.masked_by_method = MaskMethod.of(layers(env)) is not None
        self._bytes = 0

    def row(self, obs: Any, info: Any) -> int:
        """The row for this situation, which is added if it is new."""
        key = situation(obs, info)
        row = self.rows.get(key)
        if row is None:
            self._admit(obs, key[1])
            row = self.rows[key] = len(self.rows)
        return row

    def narrower_row(self, seen: Hashable, mask: Any) -> int | None:
        """The first row with this observation's key that allows nothing which `mask` forbids."""
        for (other, allowed), row in self.rows.items():
            if other == seen and (
                mask is None or (allowed and all(map(operator.le, allowed, mask)))
            ):
                return row
        return None

    def _admit(self, obs: Any, mask: Any) -> None:
        if mask is not None and len(mask) != len(self.actions):
            raise InputError(
                f"The action mask has {len(mask)} entries, for {len(self.actions)} actions."
            )
        self._bytes += 200 + 8 * len(self.actions) + _checked_size(obs)
        if self._bytes > MAX_BYTES:
            raise InputError(
                f"The Q table has passed {MAX_BYTES >> 30} GiB, at {len(self.rows):,} distinct "
                "observations. Give the env coarser observations, or use the SB3 learner."
            )
        # An agent that is done may be shown no allowed action; it still needs a value.
        self.masks.append(tuple(mask) if mask is not None and any(mask) else None)


def situation(obs: Any, info: Any) -> tuple[Hashable, Hashable]:
    """The keys of an observation and of its action mask."""
    return as_key(obs), mask_of(obs, info)


def _listed(space: gym.Space[Any]) -> list[Any]:
    spaces = gym.spaces
    parts: list[Sequence[Any]]
    if isinstance(space, spaces.Discrete):
        parts = [range(space.start, space.start + space.n)]
    elif isinstance(space, spaces.MultiDiscrete):
        parts = list(map(range, space.start.flat, (space.start + space.nvec).flat))
    elif isinstance(space, spaces.MultiBinary):
        parts = [range(2)] * math.prod(space.shape)
    elif isinstance(space, spaces.Tuple | spaces.Dict):
        inner = space.values() if isinstance(space, spaces.Dict) else space
        parts = [_listed(part) for part in inner]
    else:
        raise InputError(
            f"Tabular Q-learning needs discrete actions, and this env's are {space}. "
            'For continuous actions, use the learner PPO or SB3("SAC").'
        )
    if (count := math.prod(map(len, parts))) > MAX_ACTIONS:
        raise InputError(
            f"Tabular Q-learning takes up to {MAX_ACTIONS:,} actions; {space} has {count:,}."
        )
    if isinstance(space, spaces.Discrete):
        return list(parts[0])
    if isinstance(space, spaces.Tuple):
        return list(itertools.product(*parts))
    if isinstance(space, spaces.Dict):
        return [dict(zip(space, one, strict=True)) for one in itertools.product(*parts)]
    return [np.array(one, space.dtype).reshape(space.shape) for one in itertools.product(*parts)]


def _checked_size(obs: Any) -> int:
    """The bytes in an observation. Floats count as discrete only while they are whole."""
    if isinstance(obs, int | str):
        return 8
    if isinstance(obs, Mapping | tuple):
        return sum(map(_checked_size, obs.values() if isinstance(obs, Mapping) else obs))
    array = np.asarray(obs)
    if array.dtype.kind == "f" and not np.array_equal(array, array.round()):
        raise InputError(
            f"Tabular Q-learning needs discrete observations, and this env's are continuous: "
            f"{obs}. Use the learner PPO, or bin them with "
            "gymnasium.wrappers.DiscretizeObservation."
        )
    return array.nbytes
