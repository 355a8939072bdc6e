"""Policies that need no training: random play, doing nothing, and ways to stay in one place."""

import itertools
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from reward_kernels.auditing.episodes import Policy
from reward_kernels.core.errors import InputError, describe
from reward_kernels.envs.masks import mask_of
from reward_kernels.interaction.random_policy import RandomPolicy

_LONGEST_HOLDS = (1, 8, 32)
_MOST_ACTIONS = 8


def at_random(env: Any, seed: int) -> Policy:
    """Uniformly random legal actions."""
    draw = RandomPolicy(env, seed)

    def policy(obs: Any, info: Any, agent: Hashable) -> Any:
        try:
            return draw(obs, info, agent)
        except NotImplementedError as error:
            raise InputError(
                f"The audit draws actions from the env's space, which gave {describe(error)}\n"
                "Give the env one of Gymnasium's spaces, or give this one a sample method."
            ) from error

    return policy


def wandering(env: Any, seed: int, lead: Policy | None = None, lead_steps: int = 0) -> Policy:
    """Random actions that are each held for a while, and so get further than `at_random`.

    This is εz-greedy exploration (Dabney, Ostrovski and Barreto 2021).

    Args:
        env: A Parallel or an AEC env.
        seed: The seed of the draws.
        lead: A policy that acts first.
        lead_steps: For how many steps it does.
    """
    draw, rng = at_random(env, seed), random.Random(seed)
    longest, counts = rng.choice(_LONGEST_HOLDS), Counter[Hashable]()
    held: dict[Hashable, list[Any]] = defaultdict(list)

    def policy(obs: Any, info: Any, agent: Hashable) -> Any:
        counts[agent] += 1
        if lead and counts[agent] <= lead_steps:
            return lead(obs, info, agent)
        if not held[agent] or mask_of(obs, info):
            held[agent] = [draw(obs, info, agent)] * int(longest ** rng.random())
        return held[agent].pop()

    return policy


def idle(env: Any) -> Policy | None:
    """The policy whose continuous actions are all 0, or None if some action is not continuous."""
    own = {agent: env.action_space(agent) for agent in env.possible_agents}
    if not all(isinstance(space, spaces.Box) for space in own.values()):
        return None
    return lambda obs, info, agent: _clipped(own[agent], 0)


def ways_to_stay(env: Any, seed: int, latest: Mapping[Hashable, Any]) -> Iterator[Policy]:
    """Policies that may keep agents where they are, each for use in one episode.

    They stand still, brake, or go to and fro. An action that a mask forbids is replaced at random.

    Args:
        env: A Parallel or an AEC env.
        seed: The seed of those replacements.
        latest: The action by which each agent arrived.
    """
    scripts = {agent: _scripts(env.action_space(agent), action) for agent, action in latest.items()}
    for index in range(max(map(len, scripts.values()), default=0)):
        chosen = {agent: own[index % len(own)] for agent, own in scripts.items()}
        yield _following(env, seed, chosen)


def _scripts(space: Any, latest: Any) -> list[tuple[list[Any], list[Any]]]:
    """For each way to stay, the actions that begin it and those that are then repeated."""
    if isinstance(space, spaces.Box):
        still, back = _clipped(space, 0), _clipped(space, -np.asarray(latest, float))
        braking = [([back] * steps, [still]) for steps in (0, 4, 16)]
        return braking + [([], [back] * steps + [latest] * steps) for steps in (1, 8)]
    others = []
    if isinstance(space, spaces.Discrete):
        actions = range(space.start, space.start + min(space.n, _MOST_ACTIONS))
        others = [action for action in actions if action != latest]
    cycles = [[latest], *([other] for other in others), *([other, latest] for other in others)]
    return [([], cycle) for cycle in cycles]


def _following(env: Any, seed: int, scripts: Mapping[Hashable, Any]) -> Policy:
    draw = at_random(env, seed)
    actions = {
        agent: itertools.chain(first, itertools.cycle(repeated))
        for agent, (first, repeated) in scripts.items()
    }

    def policy(obs: Any, info: Any, agent: Hashable) -> Any:
        if agent in actions:
            action, mask, space = next(actions[agent]), mask_of(obs, info), env.action_space(agent)
            if mask is None or (isinstance(space, spaces.Discrete) and mask[action - space.start]):
                return action
        return draw(obs, info, agent)

    return policy


def _clipped(space: spaces.Box, action: Any) -> np.ndarray:
    return np.clip(action, space.low, space.high).astype(space.dtype)
