"""Stepping copies of a shaped Parallel or AEC env for a rollout, with one policy or several."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.envs.masks import MaskMethod, masks_in
from reward_kernels.interaction.network_spaces import NetworkSpaces
from reward_kernels.interaction.playing import Game
from reward_kernels.learners.ppo.collecting import Collector, Player, PolicySlots
from reward_kernels.learners.ppo.global_state import GlobalState, global_state
from reward_kernels.learners.run import EpisodeLog
from reward_kernels.wrappers.layering import layers

_MOST_EMPTY_EPISODES = 1000


class _AgentSlots(PolicySlots):
    """One policy's slots, with what a step has brought them in all copies.

    Attributes:
        turns: For each slot that acts next: its number, its agent's index, its observation, its
            masks, and the global state or None.
        rewards: By slot.
        terminated: The slots whose episodes have terminated.
        truncated: By slot, the final rows for the actor and for a central critic.
    """

    def __init__(self, network: NetworkSpaces) -> None:
        super().__init__(network)
        self.turns: list[tuple[int, int, Any, Any, Any]] = []
        self.rewards: dict[int, float] = {}
        self.terminated: list[int] = []
        self.truncated: dict[int, tuple[np.ndarray, Any]] = {}

    def show(self) -> None:
        """Turn the `turns` into the arrays on which the policy acts."""
        if not self.turns:
            self._acting, self.slots, self.masks = (), np.zeros(0, int), None
            self.observations = np.zeros((0, self.network.width), np.float32)
            self.states = np.zeros((0, len(self.state_boxes)), np.float32)
            return
        self._acting, self._indices, seen, found, states = zip(*self.turns, strict=True)
        self.turns.clear()
        self.slots = np.array(self._acting)
        self.observations = self.network.rows(self._indices, seen)
        self.states = self._critic_rows(self._indices, self.observations, states)
        self.set_masks(self._indices, found)

    def act(self, player: Player, actions: Sequence[dict[Any, Any]]) -> None:
        """Put the player's choices into each copy's `actions`."""
        if self._acting:
            agents, count = self.network.agents, len(self.network.agents)
            chosen = player.act(self.observations, self.slots, self.masks, self.states)
            for slot, action in zip(self._acting, self.decoded(self._indices, chosen), strict=True):
                actions[slot // count][agents[slot % count]] = action

    def cut_off(self, slot: int, index: int, obs: Any, state: Any) -> None:
        """Note that a time limit has ended a slot's episode."""
        row = self.network.rows([index], [obs])
        self.truncated[slot] = row, self._critic_rows([index], row, [state])

    def tell(self, player: Player) -> None:
        """Give the player the outcomes of the step."""
        if rewards := self.rewards:
            player.reward(list(rewards.values()), np.array(list(rewards), int))
            rewards.clear()
        if self.terminated:
            player.terminate(self.terminated)
            self.terminated.clear()
        if self.truncated:
            rows, states = zip(*self.truncated.values(), strict=True)
            joined = None if states[0] is None else np.vstack(states)
            player.truncate(np.vstack(rows), list(self.truncated), joined)
            self.truncated.clear()

    def add_critic(self, state: GlobalState) -> None:
        """Lay out a central critic's rows: the agent's observation, the state, and who it is."""
        who = np.zeros(len(self.network.agents), bool)
        self.state_boxes = np.concatenate([self.network.box_columns(), state.boxes, who])

    def _critic_rows(self, indices: Sequence[int], rows: np.ndarray, states: Any) -> Any:
        if states[0] is None:
            return None
        who = np.equal.outer(indices, np.arange(len(self.network.agents)))
        return np.hstack([rows, np.array(states), who], dtype=np.float32)


class AgentCollector(Collector):
    """Copies of a Parallel or an AEC env. In an AEC env, a step is one agent's move.

    Args:
        networks: The agents of each policy, with their spaces.
        central: Whether the critics also read the global state.
    """

    groups: list[_AgentSlots]

    def __init__(
        self,
        envs: Sequence[Any],
        seeds: Sequence[int],
        networks: Sequence[NetworkSpaces],
        log: EpisodeLog,
        central: bool = False,
    ) -> None:
        super().__init__(list(map(_AgentSlots, networks)), log, len(envs))
        self._central = central
        self._actions: list[dict[Any, Any]] = [{} for _ in envs]
        self._rounds = list(map(self._play, range(len(envs)), envs, seeds))
        self._advance()

    def collect(self, players: Sequence[Player], steps: int) -> None:
        pairs = list(zip(self.groups, players, strict=True))
        for _ in range(steps):
            for group, player in pairs:
                group.act(player, self._actions)
            self.steps += self.copies
            self._advance()
            for group, player in pairs:
                group.tell(player)

    def _advance(self) -> None:
        """Play each copy on to where an agent must act."""
        for rounds in self._rounds:
            next(rounds)
        for group in self.groups:
            group.show()

    def _play(self, copy: int, env: Any, seed: int | None) -> Iterator[None]:
        """Play a copy episode after episode, and pause whenever its agents must act."""
        actions, method, empty = self._actions[copy], MaskMethod.of(layers(env)), 0
        places = {
            agent: (group, copy * len(group.network.agents) + index, index)
            for group in self.groups
            for agent, index in group.network.index.items()
        }
        reader = None
        while empty < _MOST_EMPTY_EPISODES:
            episode, cut_off = self._log.begin(), False
            waiting: dict[Any, Any] = {}  # What each agent last acted on.
            actions.clear()
            game = Game(env, seed, actions)
            if self._central:
                reader = reader or self._reader(env)
                reader.begin()
            for turns in game:
                state, must_act, infos = reader and reader.read(turns), False, game.infos
                for agent, reward in game.rewards.items():
                    episode.add(agent, infos[agent])
                    if agent in waiting:
                        group, slot, _ = places[agent]
                        group.rewards[slot] = reward
                for agent, obs, info, _, over in turns:
                    group, slot, index = places[agent]
                    if not over:
                        masks = masks_in(obs, info, method, agent)
                        group.turns.append((slot, index, obs, masks, state))
                        waiting[agent], must_act = obs, True
                    elif agent in waiting:
                        before = waiting.pop(agent)  # It serves if the env gave no last one.
                        if game.truncations.get(agent) and not game.terminations.get(agent):
                            group.cut_off(slot, index, before if obs is None else obs, state)
                            cut_off = True
                        else:
                            group.terminated.append(slot)
                if must_act:
                    yield
            # An AEC env may drop an agent without showing it a last turn.
            for group, slot, _ in map(places.__getitem__, waiting):
                group.terminated.append(slot)
            seed, empty = None, 0 if game.length else empty + 1
            if game.length:
                length, end = game.length, self.steps
                self._log.finish(episode, length=length, terminated=not cut_off, end=end)
        raise InputError(f"No agent of {env} had a turn in {empty:,} episodes in a row.")

    def _reader(self, env: Any) -> GlobalState:
        """The global state of an env that has been reset."""
        state = global_state(env, [group.network for group in self.groups])
        for group in self.groups:
            group.add_critic(state)
        return state
