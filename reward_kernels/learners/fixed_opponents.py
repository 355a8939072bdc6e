"""An env in which fixed policies play some agents, so that any learner can train against them."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from pettingzoo import AECEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from reward_kernels.core.errors import InputError
from reward_kernels.core.values import Value
from reward_kernels.envs.making import EnvFactory, make
from reward_kernels.interaction.task import agents_of
from reward_kernels.learners.opponents import Lineup, Opponents, as_opponents
from reward_kernels.wrappers.computer import ByAgent, InfoDict
from reward_kernels.wrappers.views import by_agent, playing_on


class FixedOpponents(Value):
    """An env factory in which fixed policies play some agents, and the rest are left to train.

    The env is AEC if `env` is, and Parallel otherwise. An episode ends when all remaining agents
    are done.

    Args:
        env: A multi-agent env: an id, an `Env` or a function that builds it.
        opponents: The policy for each agent name or pattern: ``"random"``, a ``policy(obs, info,
            agent)``, the path of a saved policy, or a list of those, from which one is drawn for
            each episode.

    Raises:
        InputError: If an argument is invalid. The env also raises it if a pattern matches no agent,
            if no agent is left, or if an opponent makes an illegal move.

    Examples:
        >>> FixedOpponents("classic/tictactoe_v3", {"player_1": "random"})().possible_agents
        ['player_2']
    """

    env: EnvFactory
    opponents: Mapping[str, Any]

    def __post_init__(self) -> None:
        if not isinstance(self.opponents, Mapping):
            raise InputError(
                'opponents must say who plays which agents, as in {"prey_*": "random"}, '
                f"got {self.opponents!r}."
            )
        object.__setattr__(self, "opponents", as_opponents(self.opponents))
        super().__post_init__()

    def check(self) -> None:
        if self.parameters():
            raise InputError(f"An env with fixed opponents is never searched, got {self!r}.")

    def __call__(self) -> Any:
        agents = agents_of(env := make(self.env))
        lineup = Lineup(self.opponents, agents)
        if len(lineup.pools) == len(agents):
            raise InputError(f"The opponents play every agent, {agents}: leave one to train.")
        return (_AECWithOpponents if isinstance(env, AECEnv) else _ParallelWithOpponents)(
            by_agent(env), lineup
        )


class _WithOpponents:
    """The base of both wrappers, which hides the opponents' agents from the caller."""

    env: Any

    def __init__(self, env: Any, lineup: Lineup) -> None:
        self.env, self._opponents, self._teams = env, Opponents(lineup, env), lineup.size
        self.possible_agents = [one for one in env.possible_agents if one not in lineup.pools]
        self._rng = np.random.default_rng()

    def _begin(self, seed: int | None) -> None:
        if seed is not None:  # The env may seed a generator of its own with the bare seed.
            self._rng = np.random.default_rng(seed).spawn(1)[0]
        self._opponents.begin(int(self._rng.integers(self._teams)), int(self._rng.integers(2**31)))

    def _own(self, entries: ByAgent) -> ByAgent:
        return {agent: one for agent, one in entries.items() if agent not in self._opponents}

    @property
    def agents(self) -> list[Hashable]:
        return [agent for agent in self.env.agents if agent not in self._opponents]


class _ParallelWithOpponents(_WithOpponents, BaseParallelWrapper):
    def reset(self, seed: int | None = None, options: InfoDict | None = None) -> tuple[Any, Any]:
        self._begin(seed)
        self._seen, self._infos = self.env.reset(seed=seed, options=options)
        self._acting, self._moves = list(self.env.agents), dict[Hashable, Any]()
        while self._acting and not self.agents:
            self.step({})
        return self._own(self._seen), self._own(self._infos)

    def step(self, actions: ByAgent) -> Any:
        for agent in filter(self._opponents.__contains__, self._acting):
            self._moves[agent] = self._opponents(self._seen[agent], self._infos.get(agent), agent)
        # Some envs go on asking for the action of an agent that has ended.
        moves = {agent: self._moves[agent] for agent in self.env.agents if agent in self._moves}
        joint = {**actions, **moves}
        stepped = self.env.step({one: joint[one] for one in self.env.agents if one in joint})
        self._seen, _, terminations, truncations, self._infos = stepped
        self._acting = playing_on(self.env, self._seen, terminations, truncations)
        return tuple(map(self._own, stepped))


class _AECWithOpponents(_WithOpponents, BaseWrapper):
    """A step is the selected agent's move and the opponents' replies, whose rewards add up."""

    terminations = property(lambda self: self._own(self.env.terminations))
    truncations = property(lambda self: self._own(self.env.truncations))
    infos = property(lambda self: self._own(self.env.infos))
    _cumulative_rewards = property(lambda self: self._own(self.env._cumulative_rewards))

    def __init__(self, env: Any, lineup: Lineup) -> None:
        super().__init__(env, lineup)
        # With the opponents' moves hidden, a cycle of turns is no longer one step of all agents.
        self.metadata = {**getattr(env, "metadata", {}), "is_parallelizable": False}

    def reset(self, seed: int | None = None, options: InfoDict | None = None) -> None:
        self._begin(seed)
        self.env.reset(seed=seed, options=options)
        self._reply(dict(self.env.rewards), waits=True)

    def step(self, action: Any) -> None:
        self.env.step(action)
        self._reply({} if action is None else dict(self.env.rewards))

    def _reply(self, rewards: ByAgent, *, waits: bool = False) -> None:
        env = self.env
        while env.agents and (waits or self.agents) and env.agent_selection in self._opponents:
            obs, _, terminated, truncated, info = env.last()
            if terminated or truncated:
                env.step(None)
                continue
            env.step(self._opponents(obs, info, env.agent_selection))
            for agent, reward in env.rewards.items():
                rewards[agent] = rewards.get(agent, 0) + reward
        self.rewards = {agent: rewards.get(agent, 0) for agent in self.agents}
