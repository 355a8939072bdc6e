"""The callback that keeps the steps of absent agents out of training."""

from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from reward_kernels.core.errors import InputError
from reward_kernels.wrappers.computer import IDLE

_ROLLOUT = ("observations", "actions", "values", "log_probs", "advantages", "returns")
_MASKED = ("action_masks",)
_REPLAY = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


class SkipIdle(BaseCallback):
    """An SB3 callback that keeps absent agents' steps out of training on an env from `to_sb3`.

    After each rollout, it replaces the idle steps with real ones from that rollout. An idle step
    changes no agent's return, but a model that trains on it learns from a meaningless observation.
    If no agent is ever absent, the callback does nothing.

    Raises:
        InputError: During training, if there are idle steps and the replay buffer has
            ``optimize_memory_usage``.

    Examples:
        >>> from stable_baselines3 import A2C
        >>> from reward_kernels import to_sb3
        >>> A2C("MlpPolicy", to_sb3("CartPole-v1"), seed=0).learn(10, SkipIdle()).num_timesteps
        10
    """

    @property
    def _is_recurrent(self) -> bool:
        return "lstm_states" in self.locals

    def _on_rollout_start(self) -> None:
        self._idle: list[list[bool]] = []

    def _on_step(self) -> bool:
        self._idle.append([IDLE in info for info in self.locals["infos"]])
        if self._is_recurrent:
            # Each idle step is an episode of its own, so an agent comes back with no memory.
            self.locals["dones"] |= self._idle[-1]
        return True

    def _on_rollout_end(self) -> None:
        if not any(map(any, self._idle)):
            return
        idle = np.array(self._idle)
        holes, usable = np.nonzero(idle), ~idle
        if self._is_recurrent:
            # Only an episode's first step means the same without the steps before it.
            usable &= self.locals["rollout_buffer"].episode_starts > 0
        if not usable.any():
            return
        sources = np.resize(np.random.permutation(np.argwhere(usable)), (idle.sum(), 2)).T
        if isinstance(self.model, OnPolicyAlgorithm):
            rollout = self.model.rollout_buffer
            names = _ROLLOUT + _MASKED * hasattr(rollout, "action_masks")
            _copy(rollout, names, tuple(sources), holes)
            return
        buffer = self.model.replay_buffer  # type: ignore[attr-defined]
        if buffer.optimize_memory_usage:
            raise InputError("Where agents leave early, optimize_memory_usage must be False.")
        rows = np.arange(buffer.pos - len(idle), buffer.pos) % buffer.buffer_size
        holes = rows[holes[0]], holes[1]
        _copy(buffer, _REPLAY, (rows[sources[0]], sources[1]), holes)
        if buffer.handle_timeout_termination:
            # Each copy stands alone, as if cut off: n-step returns must not run on from it.
            buffer.timeouts[holes] += 1 - buffer.dones[holes]
            buffer.dones[holes] = 1


def _copy(buffer: Any, names: tuple[str, ...], sources: Any, holes: Any) -> None:
    for held in (getattr(buffer, name) for name in names):
        for array in held.values() if isinstance(held, dict) else [held]:
            array[holes] = array[sources]
