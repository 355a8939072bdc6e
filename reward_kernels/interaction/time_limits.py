"""Finding the step at which an env ends its episodes."""

import contextlib
from collections import Counter
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from reward_kernels.envs.minigrid import MiniGridState
from reward_kernels.envs.toy_text import ToyText
from reward_kernels.interaction.playing import rounds
from reward_kernels.interaction.random_policy import RandomPolicy
from reward_kernels.wrappers.layering import layers
from reward_kernels.wrappers.views import by_agent

# Where an episode is cut in an env that has no time limit.
DEFAULT_MAX_LENGTH = 10_000

_NAMES = ("_max_episode_steps", "time_limit", "max_cycles", "max_steps")
_STEPS = 2000
_EPISODES = 20


def time_limit_of(env: Any, make: Callable[[], Any]) -> int | None:
    """The most steps of an episode of `env`, if it shows a limit that play does not disprove.

    An attribute such as `max_steps` may count something else, so random episodes on a new env from
    `make` test it. They may all end sooner, so a learner must not cut an episode at this limit
    without evidence of its own.
    """
    known, claimed = [], []
    for layer in layers(env):
        held = {*getattr(layer, "__dict__", ()), *dir(type(layer))}
        for name in held.intersection(_NAMES):
            if type(limit := getattr(layer, name, None)) is int and limit > 0:
                if _enforces(layer, name):
                    known.append(limit)
                elif not ToyText.knows(layer):
                    claimed.append(limit)
    claimed = [limit for limit in claimed if limit < min(known, default=np.inf)]
    if tested := [limit for limit in claimed if limit < _STEPS]:
        longest, truncated = _longest_episode(make, max(tested) + 2)
        claimed = [limit for limit in claimed if limit >= longest]
        if truncated and longest - 1 in tested:  # The env tests ``steps > max_steps``.
            claimed.append(longest)
    return min(known + claimed, default=None)


def random_length(make: Callable[[], Any]) -> int | None:
    """The steps of the longest of a few random episodes; None if one outlasts 2,000."""
    longest, _ = _longest_episode(make, _STEPS + 1)
    return longest if longest <= _STEPS else None


def _enforces(layer: Any, name: str) -> bool:
    if name == "time_limit":
        source = getattr(layer, "population", layer)
        return type(source).__module__.startswith("reward_kernels.")
    if name == "max_steps":
        return MiniGridState.knows(layer)
    return name == "_max_episode_steps" and isinstance(layer, gym.wrappers.TimeLimit)


def _longest_episode(make: Callable[[], Any], enough: int) -> tuple[int, bool]:
    """The length, up to `enough`, of the longest of a few episodes, and whether it truncated."""
    longest, left = (0, False), _STEPS
    env = by_agent(make())
    # An env that cannot be played at random gives no evidence. Training reports a real fault.
    with contextlib.closing(env), contextlib.suppress(Exception):
        policy = RandomPolicy(env)
        for seed in range(_EPISODES):
            actions: dict[Any, Any] = {}
            turns: Counter[Any] = Counter()
            truncated = False
            for turn in (turn for turns in rounds(env, seed, actions) for turn in turns):
                if turn.over:
                    truncated = not turn.terminated
                    continue
                actions[turn.agent] = policy(turn.obs, turn.info, turn.agent)
                turns[turn.agent] += 1
                left -= 1
                if turns[turn.agent] == enough or left < -_STEPS:
                    return max(longest, (turns[turn.agent], False))
            longest = max(longest, (max(turns.values()), truncated))
            if truncated or left <= 0:
                break
    return longest
