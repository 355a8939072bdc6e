"""Stepping copies of a shaped Parallel or AEC env for a rollout."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.envs.masks import MaskMethod, masks_in
from reward_kernels.interaction.network_spaces import NetworkSpaces
from reward_kernels.interaction.playing import Game, Turn
from reward_kernels.learners.ppo.collecting import Collector, Player
from reward_kernels.learners.run import EpisodeLog
from reward_kernels.wrappers.layering import layers

_MOST_EMPTY_EPISODES = 1000


class _Outcomes(NamedTuple):
    """What the slots have to be told after a step."""

    rewards: dict[int, float]
    terminated: list[int]
    truncated: dict[int, np.ndarray]  # With the row of the final observation.


class AgentCollector(Collector):
    """Copies of a Parallel or an AEC env. In an AEC env, a step is one agent's move."""

    def __init__(
        self, envs: Sequence[Any], seeds: Sequence[int], network: NetworkSpaces, log: EpisodeLog
    ) -> None:
        super().__init__(network, log, len(envs))
        self._outcomes = _Outcomes({}, [], {})
        self._actions: list[dict[Any, Any]] = [{} for _ in envs]
        self._methods = [MaskMethod.of(layers(env)) for env in envs]
        self._rounds = list(map(self._play, range(len(envs)), envs, seeds))
        self._advance()

    def collect(self, player: Player, steps: int) -> None:
        agents, count = self._network.agents, len(self._network.agents)
        for _ in range(steps):
            actions = player.act(self.observations, self.slots, self.masks)
            decoded = self._decoded(self._indices, actions)
            for slot, action in zip(self._acting, decoded, strict=True):
                self._actions[slot // count][agents[slot % count]] = action
            self.steps += self.copies
            rewards, terminated, truncated = self._outcomes = _Outcomes({}, [], {})
            self._advance()
            player.reward(list(rewards.values()), np.array(list(rewards), int))
            if terminated:
                player.terminate(terminated)
            if truncated:
                player.truncate(np.vstack(list(truncated.values())), list(truncated))

    def _advance(self) -> None:
        """Play each copy on to where an agent must act."""
        index, count = self._network.index, len(self._network.agents)
        self._acting, self._indices, seen, found = [], [], [], []
        for copy, (rounds, method) in enumerate(zip(self._rounds, self._methods, strict=True)):
            for agent, obs, info, _, _ in next(rounds):
                self._indices.append(index[agent])
                self._acting.append(copy * count + index[agent])
                seen.append(obs)
                found.append(masks_in(obs, info, method, agent))
        self.slots = np.array(self._acting)
        self.observations = self._network.rows(self._indices, seen)
        self._set_masks(self._indices, found)

    def _play(self, copy: int, env: Any, seed: int | None) -> Iterator[list[Turn]]:
        """The turns of a copy's agents that must act, episode after episode."""
        network, actions, empty = self._network, self._actions[copy], 0
        slot_of = {agent: copy * len(network.agents) + i for agent, i in network.index.items()}
        while empty < _MOST_EMPTY_EPISODES:
            episode, cut_off = self._log.begin(), False
            waiting: dict[Any, Any] = {}  # What each agent last acted on.
            actions.clear()
            for turns in (game := Game(env, seed, actions)):
                outcomes, acting = self._outcomes, []
                for agent, reward in game.rewards.items():
                    episode.add(agent, game.infos[agent])
                    if agent in waiting:
                        outcomes.rewards[slot_of[agent]] = reward
                for turn in turns:
                    if not turn.over:
                        acting.append(turn)
                        waiting[turn.agent] = turn.obs
                    elif turn.agent in waiting:
                        self._end(slot_of[turn.agent], turn, waiting.pop(turn.agent), game)
                        cut_off |= slot_of[turn.agent] in outcomes.truncated
                if acting:
                    yield acting
            # An AEC env may drop an agent without showing it a last turn.
            self._outcomes.terminated.extend(map(slot_of.__getitem__, waiting))
            seed, empty = None, 0 if game.length else empty + 1
            if game.length:
                length, end = game.length, self.steps
                self._log.finish(episode, length=length, terminated=not cut_off, end=end)
        raise InputError(f"No agent of {env} had a turn in {empty:,} episodes in a row.")

    def _end(self, slot: int, turn: Turn, before: Any, game: Game) -> None:
        """Note an agent's end. Where the env gave no last observation, the one `before` serves."""
        if game.truncations.get(turn.agent) and not game.terminations.get(turn.agent):
            index, last = self._network.index[turn.agent], before if turn.obs is None else turn.obs
            self._outcomes.truncated[slot] = self._network.rows([index], [last])
        else:
            self._outcomes.terminated.append(slot)
