"""Shaping for Gymnasium envs, with one reward or a list of them."""

from typing import Any

import gymnasium as gym
import numpy as np

from reward_kernels.errors import InputError, TermError
from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.account import Account, Info
from reward_kernels.wrappers.stack import Shaped
from reward_kernels.wrappers.views import declares_list, each, own_info, seats


class ShapedEnv(Shaped, gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Pays `reward` in a Gymnasium env. See `shape`.

    An env that pays a list, as lbforaging does, is shaped for each of its agents 0 to n − 1, and
    the two info keys are then lists.

    >>> from reward_kernels import Constant, Feature
    >>> env = ShapedEnv(gym.make("CartPole-v1"), Reward({"alive": Feature(Constant())}))
    >>> _ = env.reset(seed=0)
    >>> env.step(0)[1]
    2.0
    """

    def __init__(self, env: gym.Env, reward: Reward, *, gamma: float | None = None) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, reward=reward, gamma=gamma)
        gym.Wrapper.__init__(self, env)
        agents = list(range(seats(env)))
        self._adopt(env, reward, gamma, agents)
        # Tuple spaces may mean several agents or one. Unless the env or the reward says which,
        # both readings are kept up until the first step's reward does.
        several = declares_list(env) or bool(self.shaping.per_agent)
        self._alone = None if several else self._account(None, None, env)
        self._team = [self._account(agent, agent, env) for agent in agents]
        self._failures: dict[bool, TermError] = {}
        self._ended: set[int] = set()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        obs, info = self.env.reset(seed=seed, options=options)
        self._failures, self._ended = {}, set()
        if self._alone:
            self._open(False, [(self._alone, obs)], info)
        if self._team:
            self._open(True, list(zip(self._team, obs, strict=True)), info)
        return obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, Info]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if self._team and self._is_list(reward):
            paid, info = self._settle_team(action, reward, obs, terminated, truncated, info)
        else:
            alone: Any = self._alone
            paid, info = alone.settle(action, reward, obs, terminated, truncated, info)
        return obs, paid, terminated, truncated, info

    def _open(self, listed: bool, starts: list[tuple[Account, Any]], info: Info) -> None:
        try:
            for account, obs in starts:
                account.open(obs, info)
        except TermError as error:
            if not (self._alone and self._team) or self._failures:
                raise
            self._failures[listed] = error

    def _is_list(self, reward: Any) -> bool:
        """Whether `reward` is a list. The first reward settles which reading is kept."""
        listed = isinstance(reward, list | tuple) or np.ndim(reward) > 0
        if listed in self._failures:
            raise self._failures[listed]
        if not listed and self._alone:
            self._team = []
        elif listed and len(reward) == len(self._team):
            self._alone = None
        else:
            count = len(self._team)
            raise InputError(f"The env paid {reward!r}, where its {count} agents need a list.")
        return listed

    def _settle_team(
        self, action: Any, rewards: Any, obs: Any, terminated: Any, truncated: Any, info: Info
    ) -> tuple[Any, Info]:
        actions = dict(enumerate(action))
        terminated, truncated = each(terminated, len(rewards)), each(truncated, len(rewards))
        paid, told = [], []
        for i, account in enumerate(self._team):
            own = own_info(info, i)
            if i in self._ended:
                amount, own = account.carry(rewards[i], own)
            else:
                amount, own = account.settle(
                    actions[i], rewards[i], obs[i], terminated[i], truncated[i], own, actions
                )
            if terminated[i] or truncated[i]:
                self._ended.add(i)
            paid.append(amount)
            told.append(own)
        keys = {key: [own[key] for own in told] for key in ("env_reward", "reward_terms")}
        like: Any = np.array if isinstance(rewards, np.ndarray) else type(rewards)
        return like(paid), {**info, **keys}
