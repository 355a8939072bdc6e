"""Shaping for PettingZoo Parallel envs."""

from collections.abc import Hashable
from typing import Any

from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.account import Account, Info
from reward_kernels.wrappers.stack import Shaped

ByAgent = dict[Any, Any]


class ShapedParallelEnv(Shaped, BaseParallelWrapper):
    """Pays `reward` in a PettingZoo Parallel env. See `shape`."""

    def __init__(self, env: ParallelEnv, reward: Reward, *, gamma: float | None = None) -> None:
        BaseParallelWrapper.__init__(self, env)
        self._adopt(env, reward, gamma, getattr(env, "possible_agents", None))
        self._accounts: dict[Hashable, Account] = {}

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[Any, Any]:
        observations, infos = self.env.reset(seed=seed, options=options)
        for agent in self.env.agents:
            if agent not in self._accounts:
                self._accounts[agent] = Account(self.shaping, self.shaping_gamma, agent, self.env)
            self._accounts[agent].open(observations[agent], infos.get(agent, {}))
        return observations, infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        paid, infos = {}, dict(infos)
        for agent, reward in rewards.items():
            paid[agent], infos[agent] = self._accounts[agent].settle(
                actions.get(agent),
                reward,
                observations[agent],
                terminations[agent],
                truncations[agent],
                infos[agent],
                actions,
            )
        return observations, paid, terminations, truncations, infos
