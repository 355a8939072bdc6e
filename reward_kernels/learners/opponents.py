"""Fixed opponents: how they are given, and how they play their agents in an env."""

import copy
import inspect
import os
from collections.abc import Callable, Collection, Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from reward_kernels.core.errors import InputError, describe
from reward_kernels.envs.masks import MaskMethod, is_by_part, masks_in, with_mask
from reward_kernels.interaction.random_policy import RandomPolicy
from reward_kernels.learners.policy_files import SavedPolicy, load_policy
from reward_kernels.learners.run import acting
from reward_kernels.rewards.reward import matching
from reward_kernels.wrappers.layering import layers

RANDOM = "random"


def as_opponents(given: Any) -> Any:
    """Opponents in their stored form, in which paths are absolute. See `Evaluation`."""
    if isinstance(given, Mapping) and given:
        return {str(group): _as_pool(pool) for group, pool in given.items()}
    return _as_pool(given)


def _as_pool(given: Any) -> Any:
    return tuple(map(_as_one, given)) if given and type(given) in (tuple, list) else _as_one(given)


def _as_one(given: Any) -> Any:
    if isinstance(given, str | os.PathLike) and given != RANDOM:
        if not (path := Path(given).expanduser().absolute()).exists():
            raise InputError(
                f'The opponent is neither "random" nor a saved policy: there is no {path}.'
            )
        return str(path)
    if not (callable(given) or isinstance(given, str)):
        raise InputError(
            'An opponent is "random", a policy(obs, info, agent) or the path of a saved one. '
            f"Give one, a list of them, or a dict of either by agent, got {given!r}."
        )
    return given


class Lineup:
    """The policies that may play each opposing agent.

    Args:
        opponents: From `as_opponents`.
        agents: All agents of the env.
        default: The agents to play, unless `opponents` names them.

    Attributes:
        pools: For each opposing agent, its policies.
        size: The number of different teams. Team `n` has each pool's policy `n`, cyclically.
    """

    def __init__(self, opponents: Any, agents: list[Any], default: Collection[Any] = ()) -> None:
        self.pools: dict[Hashable, list[Any]] = {}
        if not isinstance(opponents, Mapping):
            self.pools = dict.fromkeys(default, _loaded(opponents))
        for group, pool in opponents.items() if isinstance(opponents, Mapping) else ():
            found = matching(group, agents, "agent in opponents")
            for agent in found & self.pools.keys():
                raise InputError(f"Agent {agent!r} is in more than one group of opponents.")
            self.pools |= dict.fromkeys((one for one in agents if one in found), _loaded(pool))
        self.size = int(np.lcm.reduce([len(pool) for pool in self.pools.values()] or [1]))


def _loaded(pool: Any) -> list[Any]:
    return list(map(_own_policy, pool if isinstance(pool, tuple) else [pool]))


def _own_policy(given: Any) -> Any:
    """The policy for one env. A built-in one shares no memory with its use in other envs."""
    if isinstance(given, SavedPolicy):
        return copy.copy(given)
    return load_policy(given) if isinstance(given, str) and given != RANDOM else given


class Opponents:
    """Plays a `Lineup` in one Parallel or AEC env, and checks every move."""

    def __init__(self, lineup: Lineup, env: Any) -> None:
        self._lineup, self._env, self._masks = lineup, env, MaskMethod.of(layers(env))
        self._policies: dict[Hashable, Callable[..., Any]] = {}

    def __contains__(self, agent: Hashable) -> bool:
        return agent in self._lineup.pools

    def begin(self, team: int, seed: int) -> None:
        """Begin an episode with one of the lineup's teams. Random play follows from `seed`."""
        random = RandomPolicy(self._env, seed)
        for agent, pool in self._lineup.pools.items():
            policy = pool[team % len(pool)]
            getattr(policy, "reset", lambda: None)()
            self._policies[agent] = (
                random if isinstance(policy, str) else _with_full_signature(policy)
            )

    def __call__(self, obs: Any, info: Any, agent: Hashable) -> Any:
        info = with_mask(obs, info, self._masks, agent)
        try:
            action = self._policies[agent](obs, info, agent)
        except Exception as error:
            raise InputError(
                f"The opponent that plays {agent!r} raised {describe(error)}"
            ) from error
        if not _is_in(action, space := self._env.action_space(agent)):
            why = f"it is not in {space}"
        elif not all(_allows(mask, action, space) for mask in masks_in(obs, info)):
            why = "the action mask forbids it"
        else:
            return action
        raise InputError(
            f"The opponent that plays {agent!r} made the illegal move {action!r}: {why}."
        )


def _with_full_signature(policy: Any) -> Callable[..., Any]:
    """`policy` as a function of the observation, the info and the agent."""
    try:
        inspect.signature(policy).bind(None, None, None)
    except (TypeError, ValueError):
        return lambda obs, info, agent: policy(obs)
    return acting(policy, None)


def _is_in(action: Any, space: spaces.Space[Any]) -> bool:
    if isinstance(space, spaces.Box) and np.asarray(action).dtype.kind == "f":
        action = np.asarray(action, space.dtype if space.dtype.kind == "f" else None)
    return space.contains(action)


def _allows(mask: Any, action: Any, space: Any) -> bool:
    if isinstance(space, spaces.Discrete):
        return np.size(mask) != space.n or bool(np.ravel(mask)[action - space.start])
    if not is_by_part(mask):
        return True
    if isinstance(space, spaces.Tuple):
        return all(map(_allows, mask, action, space))
    chosen = np.ravel(action) - np.ravel(getattr(space, "start", 0))
    return all(part[index] for part, index in zip(mask, chosen, strict=True))
