"""Hindsight experience replay on a shaped env, for Stable-Baselines3."""

import copy
import math
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize, unwrap_vec_normalize

from reward_kernels.core.errors import InputError
from reward_kernels.wrappers.hindsight import RelabelledInfos, recompute
from reward_kernels.wrappers.stack import visit


class ShapedHerReplayBuffer(HerReplayBuffer):
    """SB3's `HerReplayBuffer`, with the shaping terms included in its relabelled rewards.

    It takes the same arguments as SB3's class. Each term is recomputed with the new goal in both
    observations, and with the result of the env's `compute_reward` as ``t.reward``.
    `ShapingCallback` turns SB3's own buffer into this one.

    Raises:
        InputError: When a transition is added, if a term reads the info or the env, or if the
            transition alone does not give the reward that was received.

    Examples:
        >>> from stable_baselines3 import DQN
        >>> from stable_baselines3.common.envs import BitFlippingEnv
        >>> from reward_kernels import Constant, Feature, Reward, shape
        >>> env = shape(BitFlippingEnv(3), Reward({"fee": Feature(Constant(), weight=-10)}))
        >>> her = {"replay_buffer_class": ShapedHerReplayBuffer, "buffer_size": 50}
        >>> model = DQN("MultiInputPolicy", env, seed=0, **her).learn(20)
        >>> model.replay_buffer.sample(100).rewards.max().item()
        -10.0
    """

    def add(self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: Any) -> None:
        row = self.pos
        super().add(obs, next_obs, action, reward, done, infos)
        assert self.env is not None
        for slot, info in enumerate(infos):
            # Under VecNormalize, SB3 stores only an approximation of an episode's last observation.
            if not (done[slot] and unwrap_vec_normalize(self.env)):
                self._check(row, slot, info)

    def _check(self, row: int, slot: int, info: dict[str, Any]) -> None:
        """Recompute a new transition under its real goal, where the answer is known."""
        at = np.array([row]), np.array([slot])
        received = float(self.rewards[row, slot])
        own = np.array([info.get("env_reward", received)])
        obs, next_obs = self._observations_at(at)
        (found,) = self._shaped(at, obs, next_obs, own, slot)
        if not math.isclose(found, received, rel_tol=1e-4, abs_tol=1e-4):
            raise InputError(
                f"Hindsight replay cannot recompute this reward: a step gave {received:g}, and its "
                f"stored transition gives {found:g}. Either a term remembers earlier steps, as "
                "Bonus and Novelty do, or a wrapper changes rewards, or one outside shape changes "
                "steps, actions or observations. Remove that term or wrapper, or shape last."
            )

    def _get_virtual_samples(
        self, batch_indices: np.ndarray, env_indices: np.ndarray, env: VecNormalize | None = None
    ) -> DictReplayBufferSamples:
        assert self.env is not None
        at = batch_indices, env_indices
        obs, next_obs = self._observations_at(at)
        obs["desired_goal"] = next_obs["desired_goal"] = goals = self._sample_goals(*at)
        infos = copy.deepcopy(self.infos[at]).view(RelabelledInfos)
        reached = next_obs["achieved_goal"]
        (own,) = self.env.env_method("compute_reward", reached, goals, infos, indices=[0])
        rewards = self._shaped(at, obs, next_obs, np.ravel(own), 0).astype(np.float32)
        return self._get_real_samples(*at, env)._replace(
            observations=self._tensors(obs, env),
            next_observations=self._tensors(next_obs, env),
            rewards=self.to_torch(self._normalize_reward(rewards.reshape(-1, 1), env)),
        )

    def _observations_at(self, at: Any) -> list[dict[str, np.ndarray]]:
        stores = self.observations, self.next_observations
        return [{key: column[at] for key, column in store.items()} for store in stores]

    def _tensors(self, obs: dict[str, np.ndarray], env: VecNormalize | None) -> dict[str, Any]:
        normalized: Any = self._normalize_obs(obs, env)
        return {key: self.to_torch(column) for key, column in normalized.items()}

    def _shaped(self, at: Any, obs: Any, next_obs: Any, own: np.ndarray, slot: int) -> np.ndarray:
        """The shaped rewards of the transitions `at`, given the env's `own` rewards."""
        cut_off = self.timeouts[at] > 0
        ended = (self.dones[at] > 0) & ~cut_off
        actions, rewards = self._played(self.actions[at]), own.astype(float)
        columns = self._rows(obs), actions, rewards.tolist(), self._rows(next_obs)
        steps = list(zip(*columns, ended.tolist(), cut_off.tolist(), strict=True))
        found = visit(self.env, partial(recompute, steps=steps, copy=slot), only=slot)
        return math.prod(weight for weight, _ in found) * rewards + sum(part for _, part in found)

    def _rows(self, obs: dict[str, np.ndarray]) -> list[dict[str, Any]]:
        parts = self.observation_space.spaces
        columns = [column.reshape(-1, *parts[key].shape or ()) for key, column in obs.items()]
        return [dict(zip(obs, row, strict=True)) for row in zip(*columns, strict=True)]

    def _played(self, actions: np.ndarray) -> np.ndarray:
        """The actions as the env took them: SB3 stores those of a box scaled to [-1, 1]."""
        space = self.action_space
        actions = actions.reshape(-1, *space.shape or ())
        if isinstance(space, spaces.Box):
            return space.low + 0.5 * (actions + 1.0) * (space.high - space.low)
        return actions
