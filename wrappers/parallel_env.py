"""Shaping for PettingZoo Parallel envs."""

from collections.abc import Hashable
from typing import Any

from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from reward_kernels.rewards.peers import JointRewards
from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.steps import JointAction
from reward_kernels.wrappers.computer import (
    TIME_LIMIT,
    ByAgent,
    InfoDict,
    RewardComputer,
    with_time_limit,
)
from reward_kernels.wrappers.foreign import kinds
from reward_kernels.wrappers.info_keys import InfoForm
from reward_kernels.wrappers.layering import forwarded
from reward_kernels.wrappers.stack import Shaped
from reward_kernels.wrappers.views import playing_on

_NOTHING: InfoDict = {}


class ShapedParallelEnv(Shaped, BaseParallelWrapper):
    """Applies a reward to a PettingZoo Parallel env.

    An agent that joins, or comes back, starts an episode of its own. An agent's last info has
    ``"TimeLimit.truncated"``, which SB3 needs and SuperSuit's vector env does not set.

    Args:
        env: The env to wrap.
        reward: The terms to add.
        gamma: The learner's discount factor. It is required if the reward has a potential.
        info: ``"nested"`` or ``"flat"``: the form of the info keys, as in `shape`.

    Raises:
        InputError: If an argument does not fit the env or the wrappers already around it.

    Examples:
        >>> import pettingzoo
        >>> from reward_kernels import Constant, Feature
        >>> game = pettingzoo.make("parallel", "classic/rps_v2")
        >>> env = ShapedParallelEnv(game, Reward({"play": Feature(Constant(), weight=0.5)}))
        >>> _ = env.reset(seed=0)
        >>> env.step({"player_0": 0, "player_1": 1})[1]
        {'player_0': -0.5, 'player_1': 1.5}
    """

    _interface = ParallelEnv

    agents = forwarded("agents")

    def __init__(
        self,
        env: ParallelEnv,
        reward: Reward,
        *,
        gamma: float | None = None,
        info: InfoForm = "nested",
    ) -> None:
        BaseParallelWrapper.__init__(self, env)
        self._adopt(env, reward, gamma, getattr(env, "possible_agents", None), info)
        self._playing: dict[Hashable, RewardComputer] = {}
        self._latest: ByAgent = {}
        self._limit_terminates = False

    def reset(self, seed: int | None = None, options: InfoDict | None = None) -> tuple[Any, Any]:
        self._look_outside()
        observations, infos = self.env.reset(seed=seed, options=options)
        self._playing, self._latest = {}, {}
        self._admit(observations, infos)
        if self._flat_names:
            reported = {agent: self._report_reset(infos.get(agent, {})) for agent in observations}
            return observations, {**infos, **{a: with_time_limit(reported[a]) for a in reported}}
        reported = {a: self._report_reset(infos[a]) for a in observations if infos.get(a)}
        return observations, {**infos, **reported}

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not self._direct:
            for one in self._playing.values():
                self._begin_step(one)
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        everyone = len(actions) == len(self._computers)
        self._latest = latest = JointAction(actions if everyone else {**self._latest, **actions})
        playing, shaped, reported = self._playing, {**rewards}, {**infos}
        steady = len(rewards) == len(playing) == len(observations)
        joint = None
        if self._shows_rewards:
            joint = JointRewards(playing, {**rewards}, infos if self._stacked else None)
        for agent, reward in rewards.items():
            info = infos.get(agent, _NOTHING)
            if computer := playing.get(agent):
                terminated, truncated = terminations[agent], truncations[agent]
                if truncated and self._limit_terminates:
                    terminated = True
                shaped[agent], reported[agent] = computer.step(
                    actions.get(agent), reward, observations.get(agent),
                    terminated, truncated, info, latest, joint,
                )  # fmt: skip
                if terminated or truncated:
                    reported[agent][TIME_LIMIT] = not terminated
                    steady = False
            else:
                shaped[agent], reported[agent] = self._computer(agent, agent, self.env).carry(
                    reward, info
                )
                steady = False
        if not steady:
            self._admit(observations, infos, terminations, truncations)
        if not self._direct:
            for agent in rewards:
                info = self._report(self._computers[agent], reported[agent])
                reported[agent] = with_time_limit(info) if self._flat_names else info
        return observations, shaped, terminations, truncations, reported

    def _fit(self, outside: list[Any]) -> None:
        super()._fit(outside)
        # SuperSuit's black death reports a time limit as a termination, so Φ must end at 0.
        self._limit_terminates = any("black_death_par" in kinds(layer) for layer in outside)

    def _admit(self, observations: ByAgent, infos: ByAgent, *ends: ByAgent) -> None:
        """Keep the computers of the agents that play on, and begin one for each that joins."""
        before, self._playing = self._playing, {}
        for agent in playing_on(self.env, observations, *ends):
            if agent in before:
                self._playing[agent] = before[agent]
            else:
                self._playing[agent] = computer = self._computer(agent, agent, self.env)
                computer.begin(observations[agent], infos.get(agent, {}))
