"""A training run of the `SB3` learner, which pauses between rollouts."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from pettingzoo import AECEnv
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFrequencyUnit

from reward_kernels.core.errors import InputError
from reward_kernels.envs.masks import MaskMethod, masks_in
from reward_kernels.interaction.copies import Copies
from reward_kernels.interaction.slots import at_once, takes_turns
from reward_kernels.interaction.task import Task
from reward_kernels.learners.generators import GlobalGenerators
from reward_kernels.learners.recording import recorded
from reward_kernels.learners.run import EpisodeLog, Run
from reward_kernels.learners.sb3.idle import SkipIdle
from reward_kernels.learners.sb3.models import ModelSpec, build_model
from reward_kernels.learners.sb3.vec_env import AgentVecEnv
from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.layering import layers
from reward_kernels.wrappers.shaping import shape
from reward_kernels.wrappers.stack import set_training_length
from reward_kernels.wrappers.time_limit import limited


class _FiniteObservations(AgentVecEnv):
    """Refuses the observations that would turn a network's weights into NaN."""

    def reset(self) -> Any:
        return self._checked(super().reset())

    def step_wait(self) -> Any:
        results = super().step_wait()
        self._checked(results[0])
        return results

    @staticmethod
    def _checked(batch: Any) -> Any:
        for part in batch.values() if isinstance(batch, dict) else [batch]:
            if part.dtype.kind == "f" and not np.isfinite(part).all():
                raise InputError(
                    "The env returned an observation with a NaN or an infinity, which a network "
                    "cannot learn from. Replace such values in the env, or with a wrapper."
                )
        return batch


class SB3Training:
    """Runs the loop of SB3's `learn`, one rollout and its update at a time."""

    def __init__(self, learner: ModelSpec, task: Task, reward: Reward, seed: int) -> None:
        self._learner, self._task, self._reward = learner, task, reward
        self._log = EpisodeLog(task.scored, task.metrics)
        self._generators = GlobalGenerators(seed)
        seed %= 2**32  # The most that NumPy's global generator takes.
        others = self._play_other if takes_turns(task.sample) else None
        with self._own_globals():
            self._env = _FiniteObservations(Copies(self._make, learner.copies, others))
        try:
            self._env.apply(self._generators.include_spaces_of)
            with self._own_globals():
                self._set_up(seed)
        except BaseException:
            self.close()
            raise

    def advance(self, until: float = 1.0, max_steps: int | None = None) -> Run:
        """Train on to the first pause at or after the fraction `until`, or `max_steps` steps."""
        goal = min(until * self._budget, self._budget, math.inf if max_steps is None else max_steps)
        with self._own_globals():
            while self._steps < goal:
                self._roll_out_and_update()
        return self._log.run(
            self._reward,
            steps=self._steps,
            step_budget=self._learner.steps,
            progress=min(self._steps / self._budget, 1.0),
            policy=self._env.policy(self._model),
            why="SB3 trains on the live env",
            budget_unit="steps",
        )

    def close(self) -> None:
        """Release the envs."""
        self._env.close()

    @property
    def _steps(self) -> int:
        return self._model.num_timesteps // self._slots_per_env

    def _set_up(self, seed: int) -> None:
        self._envs = self._env.slot_envs[-1] + 1
        self._slots_per_env = self._env.num_envs // self._envs
        self._model = model = build_model(self._learner, self._env, seed)
        if isinstance(model, OnPolicyAlgorithm):
            rollout = model.n_steps * self._envs
        else:
            in_steps = model.train_freq.unit is TrainFrequencyUnit.STEP
            if not in_steps and model.n_envs > 1:
                raise InputError("With several copies or agents, train_freq must count steps.")
            rollout = model.train_freq.frequency * self._envs if in_steps else 1
        self._budget = math.ceil(self._learner.steps / rollout) * rollout
        set_training_length(self._env, self._budget / self._envs)
        self._total, self._callback = model._setup_learn(
            self._budget * self._slots_per_env, SkipIdle(), tb_log_name=self._learner.algorithm
        )
        self._callback.on_training_start({}, {})

    def _roll_out_and_update(self) -> None:
        model, callback = self._model, self._callback
        logs = bool(model.logger.output_formats)
        if isinstance(model, OnPolicyAlgorithm):
            assert model.env is not None
            model.collect_rollouts(model.env, callback, model.rollout_buffer, model.n_steps)
            model._update_current_progress_remaining(model.num_timesteps, self._total)
            if logs:
                model.dump_logs()
            model.train()
            return
        rollout = model.collect_rollouts(
            model.env,
            callback,
            model.train_freq,
            model.replay_buffer,
            model.action_noise,
            model.learning_starts,
            log_interval=4 if logs else None,
        )
        updates = model.gradient_steps if model.gradient_steps >= 0 else rollout.episode_timesteps
        if updates and model.num_timesteps > model.learning_starts:
            model.train(batch_size=model.batch_size, gradient_steps=updates)

    def _make(self) -> Any:
        env = self._task.make()
        if MaskMethod.of(layers(env)):
            raise _masks_ignored("an action_masks() method")
        if isinstance(env, AECEnv):
            env = at_once(env)
        if self._learner.max_length:
            env = limited(env, self._learner.max_length)
        # In a turn-based env, a copy is one game for each agent.
        games = self._learner.copies * (len(self._task.agents) if takes_turns(env) else 1)
        reward = self._reward.over_training(steps=self._learner.steps / games)
        env = shape(env, reward, gamma=self._learner.gamma)
        return recorded(env, self._log, self._clock, _refuse_masks)

    def _clock(self) -> int:
        """The env steps taken once the step in progress is over."""
        return self._steps + self._envs

    def _play_other(self, obs: Any) -> Any:
        """Self-play: in a turn-based game, the policy in training also moves the opponents."""
        if normalizer := self._model.get_vec_normalize_env():
            obs = normalizer.normalize_obs(obs)
        return self._model.predict(obs)[0][()]

    @contextlib.contextmanager
    def _own_globals(self) -> Iterator[None]:
        """Swap in this run's global generators, one torch thread, and no argument checks."""
        distribution = torch.distributions.Distribution
        threads, checks = torch.get_num_threads(), distribution._validate_args
        torch.set_num_threads(1)
        distribution.set_default_validate_args(False)
        try:
            with self._generators.swapped_in():
                yield
        finally:
            torch.set_num_threads(threads)
            distribution.set_default_validate_args(checks)


def _refuse_masks(obs: Any, info: Any, agent: Any) -> None:
    if masks_in(obs, None):
        raise _masks_ignored("an action_mask in its observations")
    # A single-agent env accepts every action, so a mask in its info, as Taxi's, is advice.
    if agent is not None and masks_in(None, info):
        raise _masks_ignored("an action_mask in its infos")


def _masks_ignored(mask: str) -> InputError:
    return InputError(
        f"This env has {mask}. SB3's algorithms ignore masks, so they would play illegal moves. "
        "Use PPO or QLearning, which honour them; or, if no action does harm, remove the mask."
    )
