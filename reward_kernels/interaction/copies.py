"""Copies of an env that step as one batch of slots."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from reward_kernels.core.errors import InputError
from reward_kernels.envs.making import EnvFactory, make
from reward_kernels.interaction.slots import AllAgents, OneAgent, Others, takes_turns
from reward_kernels.wrappers.computer import InfoDict
from reward_kernels.wrappers.layering import layers


class Copies:
    """`count` copies of an env in this process, with a slot for each agent of each.

    A copy is one game. With `others`, it is one game for each agent, in which `others` plays the
    rest. A game is reset as soon as it ends.

    Attributes:
        spaces: The spaces that the agents share.
        agents: The agents in each game's slots.

    >>> copies = Copies("mpe2:simple_spread_v4.parallel_env", 2)
    >>> copies.reset([(0, None), (1, None)]).shape
    (6, 18)
    >>> observations, rewards, dones, infos = copies.step(np.zeros(6, int))
    """

    def __init__(self, env_factory: EnvFactory, count: int, others: Others | None = None) -> None:
        self._games = games = [game for _ in range(count) for game in _games(env_factory, others)]
        check_distinct([game.env for game in games])
        self.spaces, self.agents = games[0].spaces, [game.agents for game in games]
        self._discrete = isinstance(self.spaces.actions.space, spaces.Discrete)

    def reset(self, starts: Sequence[tuple[int | None, InfoDict | None]]) -> Any:
        """Start each game from its seed and options, and return the slots' observations."""
        games = zip(self._games, starts, strict=True)
        return self.spaces.observations.stack(
            [obs for g, start in games for obs in g.reset(*start)]
        )

    def step(self, actions: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray, list[InfoDict]]:
        """The slots' observations, rewards, dones and infos after one action for each."""
        each, width = actions.tolist() if self._discrete else actions, len(self.agents[0])
        seen, rewards, dones, infos = self._games[0].step(each[:width])
        for i in range(1, len(self._games)):
            more = self._games[i].step(each[i * width : (i + 1) * width])
            seen += more[0]
            rewards += more[1]
            dones += more[2]
            infos += more[3]
        batch = self.spaces.observations.stack(seen)
        return batch, np.array(rewards, np.float32), np.array(dones, bool), infos

    def reset_infos(self) -> list[InfoDict]:
        """The info with which each slot's episode began."""
        return [info for game in self._games for info in game.reset_infos]

    def masks(self) -> np.ndarray:
        """Each slot's legal actions, in the shared action space."""
        return np.array([row for game in self._games for row in game.masks()])

    def apply(self, function: Callable[[Any], Any], games: Sequence[int]) -> list[Any]:
        """`function` of the env of each of `games`, which are in ascending order."""
        return [function(self._games[game].env) for game in games]

    def close(self) -> None:
        """Close the envs."""
        while self._games:
            self._games.pop().env.close()


def check_distinct(envs: Sequence[Any]) -> None:
    """Refuse copies that are one env under their wrappers."""
    if len({id(list(layers(env))[-1]) for env in envs}) < len(envs):
        raise InputError("env_factory returned the same env twice: it must build a new one.")


def _games(env_factory: EnvFactory, others: Others | None) -> list[Any]:
    env = make(env_factory)
    if others is None:
        return [AllAgents(env)]
    first = OneAgent(env, 0, others)
    rest = range(1, len(first.spaces.agents))
    if not (rest or takes_turns(env)):
        raise InputError(f"{env} has one agent, so others= has none to play: omit it.")
    return [first, *[OneAgent(make(env_factory), index, others) for index in rest]]
