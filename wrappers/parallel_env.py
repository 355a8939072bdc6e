"""Shaping for PettingZoo Parallel envs."""

from collections.abc import Hashable
from typing import Any

from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.steps import JointAction
from reward_kernels.wrappers.account import TIME_LIMIT, Account, ByAgent, Info
from reward_kernels.wrappers.layering import forwarded
from reward_kernels.wrappers.stack import Shaped
from reward_kernels.wrappers.views import playing_on

_NOTHING: Info = {}


class ShapedParallelEnv(Shaped, BaseParallelWrapper):
    """Pays `reward` in a PettingZoo Parallel env. See `shape`.

    An agent that joins, or comes back, starts an episode of its own. An agent's last info has
    ``"TimeLimit.truncated"``, which SB3 needs and SuperSuit's vector env does not set.

    >>> import pettingzoo
    >>> from reward_kernels import Constant, Feature
    >>> game = pettingzoo.make("parallel", "classic/rps_v2")
    >>> env = ShapedParallelEnv(game, Reward({"play": Feature(Constant(), weight=0.5)}))
    >>> _ = env.reset(seed=0)
    >>> env.step({"player_0": 0, "player_1": 1})[1]
    {'player_0': -0.5, 'player_1': 1.5}
    """

    agents = forwarded("agents")

    def __init__(self, env: ParallelEnv, reward: Reward, *, gamma: float | None = None) -> None:
        BaseParallelWrapper.__init__(self, env)
        self._adopt(env, reward, gamma, getattr(env, "possible_agents", None))
        self._playing: dict[Hashable, Account] = {}
        self._latest: ByAgent = {}

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[Any, Any]:
        observations, infos = self.env.reset(seed=seed, options=options)
        self._playing, self._latest = {}, {}
        self._admit(observations, infos)
        return observations, infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        everyone = len(actions) == len(self._accounts)
        self._latest = latest = JointAction(actions if everyone else {**self._latest, **actions})
        playing, paid, told = self._playing, {**rewards}, {**infos}
        steady = len(rewards) == len(playing) == len(observations)
        for agent, reward in rewards.items():
            info = infos.get(agent, _NOTHING)
            if account := playing.get(agent):
                terminated, truncated = terminations[agent], truncations[agent]
                paid[agent], told[agent] = account.settle(
                    actions.get(agent), reward, observations.get(agent),
                    terminated, truncated, info, latest,
                )  # fmt: skip
                if terminated or truncated:
                    told[agent][TIME_LIMIT] = not terminated
                    steady = False
            else:
                paid[agent], told[agent] = self._account(agent, agent, self.env).carry(reward, info)
                steady = False
        if not steady:
            self._admit(observations, infos, terminations, truncations)
        return observations, paid, terminations, truncations, told

    def _admit(self, observations: ByAgent, infos: ByAgent, *ends: ByAgent) -> None:
        """Keep the accounts of the agents that play on, and open one for each that joins."""
        before, self._playing = self._playing, {}
        for agent in playing_on(self.env, observations, *ends):
            if agent in before:
                self._playing[agent] = before[agent]
            else:
                self._playing[agent] = account = self._account(agent, agent, self.env)
                account.open(observations[agent], infos.get(agent, {}))
