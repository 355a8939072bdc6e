"""The vector env on which the `SB3` learner trains, and which stays with the model afterwards."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pettingzoo import AECEnv
from stable_baselines3.common.vec_env.base_vec_env import (
    CloudpickleWrapper,
    VecEnvIndices,
    VecEnvObs,
    VecEnvStepReturn,
)

from reward_kernels.core.errors import InputError
from reward_kernels.envs.making import make
from reward_kernels.envs.masks import MaskMethod, masks_in
from reward_kernels.interaction.copies import Copies
from reward_kernels.interaction.slot_masks import takes_masks
from reward_kernels.interaction.slots import at_once, takes_turns
from reward_kernels.interaction.task import Task
from reward_kernels.learners.recording import recorded
from reward_kernels.learners.run import EpisodeLog
from reward_kernels.learners.sb3.algorithms import class_of
from reward_kernels.learners.sb3.models import ModelSpec
from reward_kernels.learners.sb3.vec_env import AgentVecEnv
from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.layering import layers
from reward_kernels.wrappers.progress import read_progress, resume_progress
from reward_kernels.wrappers.shaping import shape
from reward_kernels.wrappers.time_limit import limited


class TrainingEnv(AgentVecEnv):
    """Shaped copies of the task's env, whose episodes go to `log`.

    Once it is closed, it builds new copies when they are next needed, so a model can train on.

    Attributes:
        model: The model in training, which also moves the opponents in a turn-based game.
        games: How many envs step together.
        steps: The env steps over all of them, with the step in progress.
    """

    def __init__(self, learner: ModelSpec, task: Task, reward: Reward, log: EpisodeLog) -> None:
        self.model: Any = None
        self.steps, self._count, self._is_closed = 0, learner.copies, False
        in_turns = takes_turns(task.sample)
        # In a turn-based env, a copy is one game for each agent.
        self.games = learner.copies * (len(task.agents) if in_turns else 1)
        reward = reward.over_training(steps=learner.steps / self.games).for_run()
        shaped = partial(_shaped, reward, learner.gamma, learner.max_length)
        self._recipe = CloudpickleWrapper((shaped, task.env_factory))
        is_masked = takes_masks(class_of(learner.algorithm).predict)
        play = self._play_masked if is_masked else self._play_other
        self._others: Any = play if in_turns else None

        def build() -> Any:
            env = task.make()
            if not is_masked and MaskMethod.of(layers(env)):
                raise _masks_ignored("an action_masks() method")
            check = (lambda *shown: None) if is_masked else _refuse_masks
            return recorded(shaped(env), log, lambda: self.steps, check)

        super().__init__(Copies(build, self._count, self._others))

    def reset(self) -> VecEnvObs:
        self._reopen()
        return _finite(super().reset())

    def step_wait(self) -> VecEnvStepReturn:
        self.steps += self.games
        results = super().step_wait()
        _finite(results[0])
        return results

    def apply(self, function: Callable[[Any], Any], indices: VecEnvIndices = None) -> list[Any]:
        self._reopen()
        return super().apply(function, indices)

    def close(self) -> None:
        if not self._is_closed:
            self._progress, self._is_closed = read_progress(self), True
            super().close()
            if self.model is not None:
                self.model._last_obs = None  # Its next `learn` then begins with a reset.
                self.seed(self.model.seed + self.steps)

    def _reopen(self) -> None:
        if self._is_closed:
            shaped, factory = self._recipe.var
            self._copies = Copies(lambda: shaped(make(factory)), self._count, self._others)
            self._is_closed = False
            resume_progress(self, self._progress, 0)

    def _play_other(self, obs: Any, **options: Any) -> Any:
        if normalizer := self.model.get_vec_normalize_env():
            obs = normalizer.normalize_obs(obs)
        return self.model.predict(obs, **options)[0][()]

    def _play_masked(self, obs: Any, action_masks: np.ndarray) -> Any:
        return self._play_other(obs, action_masks=action_masks)


def _shaped(reward: Reward, gamma: float, max_length: int | None, env: Any) -> Any:
    env = at_once(env) if isinstance(env, AECEnv) else env
    return shape(limited(env, max_length) if max_length else env, reward, gamma=gamma)


def _finite(batch: Any) -> Any:
    """Refuse the observations that would turn a network's weights into NaN."""
    for part in batch.values() if isinstance(batch, dict) else [batch]:
        if part.dtype.kind == "f" and not np.isfinite(part).all():
            raise InputError(
                "The env returned an observation with a NaN or an infinity, which a network "
                "cannot learn from. Replace such values in the env, or with a wrapper."
            )
    return batch


def _refuse_masks(obs: Any, info: Any, agent: Any) -> None:
    if masks_in(obs, None):
        raise _masks_ignored("an action_mask in its observations")
    # A single-agent env accepts every action, so a mask in its info, as Taxi's, is advice.
    if agent is not None and masks_in(None, info):
        raise _masks_ignored("an action_mask in its infos")


def _masks_ignored(mask: str) -> InputError:
    return InputError(
        f"This env has {mask}. This algorithm ignores masks, so it would play illegal moves. Use "
        'PPO, SB3("MaskablePPO") or QLearning, which honour them; or, if no action does harm, '
        "remove the mask."
    )
