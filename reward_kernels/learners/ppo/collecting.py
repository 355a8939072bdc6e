"""Stepping copies of a shaped env for a rollout. A slot is one agent in one copy."""

import abc
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import spaces

from reward_kernels.core.errors import InputError
from reward_kernels.envs.masks import MaskMethod, masks_in
from reward_kernels.interaction.network_spaces import NetworkSpaces
from reward_kernels.interaction.playing import Game, Turn
from reward_kernels.learners.run import EpisodeLog
from reward_kernels.wrappers.layering import layers

_MOST_EMPTY_EPISODES = 1000


class Player(Protocol):
    """What acts in the slots and is told the outcomes: a `Rollout`, or a router over several."""

    def act(self, observations: Any, slots: Any = None, masks: Any = None) -> np.ndarray: ...
    def reward(self, rewards: Any, slots: Any = None) -> None: ...
    def terminate(self, slots: Any = None) -> None: ...
    def truncate(self, observations: Any, slots: Any = None) -> None: ...


class Collector(abc.ABC):
    """Copies of a shaped env, which record their episodes and begin the next at once.

    Attributes:
        steps: The env steps so far, over all copies.
        observations: A row for each slot that acts next.
        slots: Those slots, or None for all. Slot i is agent i % agents of copy i // agents.
        masks: Their masks, if any has one.
        masked: Whether there has been a mask so far.
    """

    observations: np.ndarray
    slots: Any = None
    masks: np.ndarray | None = None

    def __init__(self, network: NetworkSpaces, log: EpisodeLog, copies: int) -> None:
        self._network, self._log, self.copies = network, log, copies
        self.steps, self.masked = 0, False
        self._is_discrete = isinstance(network.actions.space, spaces.Discrete)

    @abc.abstractmethod
    def collect(self, player: Player, steps: int) -> None:
        """Take `steps` steps in each copy."""

    def _set_masks(self, indices: Sequence[int], found: Sequence[Sequence[Any]]) -> None:
        self.masks = self._network.masks(indices, found)
        self.masked |= self.masks is not None

    def _decoded(self, indices: Sequence[int], actions: np.ndarray) -> Any:
        """The shared actions, in the spaces of the agents at `indices`."""
        each, shared = actions.tolist() if self._is_discrete else actions, self._network.actions
        return each if shared.as_given else list(map(shared.decode, indices, each))


class GymnasiumCollector(Collector):
    """Copies of a Gymnasium env with one agent."""

    def __init__(
        self, envs: Sequence[Any], seeds: Sequence[int], network: NetworkSpaces, log: EpisodeLog
    ) -> None:
        super().__init__(network, log, len(envs))
        self._envs, self._methods = envs, [MaskMethod.of(layers(env)) for env in envs]
        self._episodes, self._began = [log.begin() for _ in envs], [0] * len(envs)
        starts = [env.reset(seed=seed) for env, seed in zip(envs, seeds, strict=True)]
        self.observations = network.encodings[0].rows([obs for obs, _ in starts])
        found = [masks_in(obs, info, self._methods[i]) for i, (obs, info) in enumerate(starts)]
        self._set_masks([0] * len(envs), found)

    def collect(self, player: Player, steps: int) -> None:
        envs, methods, episodes, copies = self._envs, self._methods, self._episodes, self.copies
        encode, indices, rewards = self._network.encodings[0].rows, [0] * copies, np.zeros(copies)
        for _ in range(steps):
            actions = self._decoded(indices, player.act(self.observations, None, self.masks))
            self.steps += copies
            seen, found, ends = [], [], []
            for i, env in enumerate(envs):
                obs, rewards[i], terminated, truncated, info = env.step(actions[i])
                episodes[i].add(None, info)
                if terminated or truncated:
                    ends.append((i, None if terminated else encode([obs])))
                    obs, info = self._restart(i, bool(terminated))
                seen.append(obs)
                found.append(masks_in(obs, info, methods[i]))
            player.reward(rewards)
            for i, final in ends:
                if final is None:
                    player.terminate([i])
                else:
                    player.truncate(final, [i])
            self.observations = encode(seen)
            if self.masked or any(found):
                self._set_masks(indices, found)

    def _restart(self, i: int, terminated: bool) -> Any:
        length = (self.steps - self._began[i]) // self.copies
        self._log.finish(self._episodes[i], length=length, terminated=terminated, end=self.steps)
        self._episodes[i], self._began[i] = self._log.begin(), self.steps
        return self._envs[i].reset()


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
