"""Stepping a shaped Gymnasium vector env for a rollout, in arrays from the env to the buffer."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from reward_kernels.interaction.metrics import CopyStatistics
from reward_kernels.interaction.network_spaces import NetworkSpaces
from reward_kernels.interaction.vector import VectorCopies
from reward_kernels.learners.ppo.collecting import Collector, Player, PolicySlots
from reward_kernels.learners.run import EpisodeLog
from reward_kernels.wrappers.computer import InfoDict


class VectorCollector(Collector):
    """The copies of a vector env. A step in which a copy only resets is counted, but not learned.

    Args:
        shaped: Wraps the vector env with the reward.
    """

    def __init__(
        self,
        vector: VectorCopies,
        shaped: Callable[[Any], Any],
        seed: int,
        network: NetworkSpaces,
        log: EpisodeLog,
    ) -> None:
        group = PolicySlots(network)
        super().__init__([group], log, vector.count)
        reset_seed = vector.seeded(seed)
        self._vector, self._env = vector, shaped(vector.env)
        self._encode, self._indices = network.encodings[0].rows, [0] * vector.count
        self._episodes = CopyStatistics(vector.count, log.begin)
        observations, infos = self._env.reset(seed=reset_seed)
        group.observations = self._encode(observations, True)
        group.set_masks(self._indices, vector.masks(observations, infos))

    def collect(self, players: Sequence[Player], steps: int) -> None:
        (player,), (group,) = players, self.groups
        vector, as_given = self._vector, group.network.actions.as_given
        for _ in range(steps):
            if (slots := group.slots) is None:
                self._actions = player.act(group.observations, None, group.masks)
            else:  # The env ignores the actions of the copies that it resets.
                self._actions = self._actions.copy()
                self._actions[slots] = player.act(group.observations, slots, group.masks)
            actions = self._actions
            if not as_given:
                actions = vector.batched(group.decoded(self._indices, actions))
            observations, rewards, terminated, truncated, infos = self._env.step(actions)
            self.steps += self.copies
            player.reward(rewards)
            self._episodes.add(infos, slots)
            group.observations, group.slots = self._encode(observations, True), None
            found, ended = vector.masks(observations, infos), np.logical_or(terminated, truncated)
            if np.count_nonzero(ended):
                self._end(player, ended, np.asarray(terminated, bool), infos, found)
            elif found or group.masked:
                group.set_masks(self._indices, found)

    def _end(
        self, player: Player, ended: np.ndarray, terminated: np.ndarray, infos: InfoDict, found: Any
    ) -> None:
        """Close the episodes that have `ended`, and prepare the next step as the mode needs."""
        vector, (group,), who = self._vector, self.groups, ended.nonzero()[0].tolist()
        if cut := [i for i in who if not terminated[i]]:
            if vector.mode is AutoresetMode.SAME_STEP:
                player.truncate(self._encode([infos["final_obs"][i] for i in cut]), cut)
            else:
                player.truncate(group.observations[cut], cut)
        if len(cut) < len(who):
            player.terminate(terminated)
        for i in who:
            episode, length = self._episodes.take(i)
            self._log.finish(episode, length=length, terminated=i not in cut, end=self.steps)
        if vector.mode is AutoresetMode.DISABLED:
            observations, infos = self._env.reset(options={"reset_mask": ended.copy()})
            group.observations[who] = self._encode(observations, True)[who]
            fresh, found = vector.masks(observations, infos), found or [[]] * self.copies
            for i in who:
                found[i] = fresh[i] if fresh else []
        group.set_masks(self._indices, found)
        if vector.mode is AutoresetMode.NEXT_STEP:
            group.slots = (~ended).nonzero()[0]
            group.observations = group.observations[group.slots]
            group.masks = None if group.masks is None else group.masks[group.slots]
