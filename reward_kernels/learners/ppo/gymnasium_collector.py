"""Stepping copies of a shaped Gymnasium env for a rollout."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reward_kernels.envs.masks import MaskMethod, masks_in
from reward_kernels.interaction.network_spaces import NetworkSpaces
from reward_kernels.learners.ppo.collecting import Collector, Player, PolicySlots
from reward_kernels.learners.run import EpisodeLog
from reward_kernels.wrappers.layering import layers

_MOST_UNREAD = 64


class GymnasiumCollector(Collector):
    """Copies of a Gymnasium env with one agent."""

    def __init__(
        self, envs: Sequence[Any], seeds: Sequence[int], network: NetworkSpaces, log: EpisodeLog
    ) -> None:
        group = PolicySlots(network)
        super().__init__([group], log, len(envs))
        self._envs, self._methods = envs, [MaskMethod.of(layers(env)) for env in envs]
        self._episodes, self._began = [log.begin() for _ in envs], [0] * len(envs)
        self._rewards = np.zeros(len(envs))
        self._unread: list[list[Any]] = [[] for _ in envs]
        starts = [env.reset(seed=seed) for env, seed in zip(envs, seeds, strict=True)]
        group.observations = network.encodings[0].rows([obs for obs, _ in starts])
        found = [masks_in(obs, info, self._methods[i]) for i, (obs, info) in enumerate(starts)]
        group.set_masks([0] * len(envs), found)

    def collect(self, players: Sequence[Player], steps: int) -> None:
        (player,), (group,) = players, self.groups
        methods, unread, copies = self._methods, self._unread, self.copies
        may_mask = group.network.mask_width > 0
        observations, rewards = group.observations, self._rewards
        encoding = group.network.encodings[0]
        envs, indices = list(enumerate(self._envs)), [0] * copies
        seen: Any = observations if encoding.is_identity else [None] * copies
        actions = player.act(observations, None, group.masks)
        for left in reversed(range(steps)):
            actions = group.decoded(indices, actions)
            self.steps += copies
            found: dict[int, Any] = {}
            ends = []
            for i, env in envs:
                obs, rewards[i], terminated, truncated, info = env.step(actions[i])
                unread[i].append(info)
                if terminated or truncated:
                    ends.append((i, None if terminated else encoding.rows([obs])))
                    obs, info = self._restart(i, bool(terminated))
                seen[i] = obs
                if may_mask and ("action_mask" in info or methods[i] or isinstance(obs, dict)):
                    found[i] = masks_in(obs, info, methods[i])
            if seen is not observations:
                observations[:] = encoding.rows(seen)
            if found or group.masks is not None:
                group.set_masks(indices, [found.get(i, ()) for i in range(copies)])
            if not left % _MOST_UNREAD:
                for i in range(copies):
                    self._read_infos(i)
            if left and not ends and group.masks is None:
                actions = player.reward_and_act(rewards, observations)
                continue
            player.reward(rewards)
            if over := [i for i, final in ends if final is None]:
                player.terminate(over)
            if cut := {i: final for i, final in ends if final is not None}:
                player.truncate(np.concatenate(list(cut.values())), list(cut))
            if left:
                actions = player.act(observations, None, group.masks)

    def _read_infos(self, i: int) -> None:
        """Add a copy's latest infos to its episode. It is quicker in one go than between steps."""
        for info in self._unread[i]:
            self._episodes[i].add(None, info)
        self._unread[i].clear()

    def _restart(self, i: int, terminated: bool) -> Any:
        self._read_infos(i)
        length = (self.steps - self._began[i]) // self.copies
        self._log.finish(self._episodes[i], length=length, terminated=terminated, end=self.steps)
        self._episodes[i], self._began[i] = self._log.begin(), self.steps
        return self._envs[i].reset()
