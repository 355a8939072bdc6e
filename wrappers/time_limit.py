"""A time limit for any kind of env."""

from typing import Any

import gymnasium as gym
from pettingzoo import AECEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from reward_kernels.wrappers.computer import ByAgent, InfoDict


def limited(env: Any, steps: int) -> Any:
    """`env`, truncated after `steps` steps: in an AEC env, that many turns for each agent."""
    if isinstance(env, gym.Env):
        return _LimitedSteps(env, steps)
    return _LimitedTurns(env, steps) if isinstance(env, AECEnv) else _LimitedParallel(env, steps)


def unlimited(env: Any) -> Any:
    """The env that `limited` was given, if `env` is its result, and else `env`."""
    return env.env if isinstance(env, _LimitedSteps | _LimitedParallel | _LimitedTurns) else env


class _LimitedSteps(gym.wrappers.TimeLimit):
    """Gymnasium's own, told apart from one that a user's factory adds."""


class _LimitedParallel(BaseParallelWrapper):
    def __init__(self, env: Any, steps: int) -> None:
        super().__init__(env)
        self.time_limit = self._left = steps

    @property
    def agents(self) -> list[Any]:
        return self.env.agents if self._left else []

    def reset(self, seed: int | None = None, options: InfoDict | None = None) -> tuple[Any, Any]:
        self._left = self.time_limit
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: ByAgent) -> Any:
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        self._left -= 1
        if not self._left:
            truncations = dict.fromkeys(truncations, True)
        return observations, rewards, terminations, truncations, infos


class _LimitedTurns(BaseWrapper):
    def __init__(self, env: Any, steps: int) -> None:
        super().__init__(env)
        self.time_limit, self._turns = steps, 0

    def reset(self, seed: int | None = None, options: InfoDict | None = None) -> None:
        self._turns = 0
        self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> None:
        self.env.step(action)
        self._turns += action is not None
        if self._turns >= self.time_limit * len(self.env.possible_agents):
            # An AEC env retires the agents that its own dict marks.
            self.env.truncations.update(dict.fromkeys(self.env.agents, True))
