"""Shaping for Gymnasium envs."""

from typing import Any

import gymnasium as gym

from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.account import Account, Info
from reward_kernels.wrappers.stack import Shaped


class ShapedEnv(Shaped, gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Pays `reward` in a Gymnasium env. See `shape`."""

    def __init__(self, env: gym.Env, reward: Reward, *, gamma: float | None = None) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, reward=reward, gamma=gamma)
        gym.Wrapper.__init__(self, env)
        self._adopt(env, reward, gamma, agents=[])
        self._account = Account(self.shaping, gamma, None, env)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._account.open(obs, info)
        return obs, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        paid, info = self._account.settle(action, reward, obs, terminated, truncated, info)
        return obs, paid, terminated, truncated, info
