"""A training run of the `SB3` learner, which pauses between rollouts."""

import contextlib
import math
import warnings
from collections.abc import Iterator

import torch
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFrequencyUnit

from reward_kernels.core.errors import InputError
from reward_kernels.interaction.task import Task
from reward_kernels.learners.generators import GlobalGenerators
from reward_kernels.learners.run import EpisodeLog, Run
from reward_kernels.learners.sb3.algorithms import has_standard_loop
from reward_kernels.learners.sb3.callback import RewardLogger, own_callbacks
from reward_kernels.learners.sb3.idle import SkipIdle
from reward_kernels.learners.sb3.models import ModelSpec, build_model
from reward_kernels.learners.sb3.training_env import TrainingEnv
from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.stack import set_training_length


class SB3Training:
    """Runs the loop of SB3's `learn`, one rollout and its update at a time.

    An algorithm with a loop of its own runs that, and is interrupted through a callback.
    """

    def __init__(self, learner: ModelSpec, task: Task, reward: Reward, seed: int) -> None:
        self._learner, self._reward, self._is_over = learner, reward, False
        self._is_stepwise = has_standard_loop(learner.algorithm)
        self._log = EpisodeLog(task.scored, task.metrics)
        self._generators = GlobalGenerators(seed)
        with self._own_globals():
            self._env = TrainingEnv(learner, task, reward, self._log)
        try:
            self._env.apply(self._generators.include_spaces_of)
            with self._own_globals():
                # NumPy's global generator takes only 32-bit seeds.
                self._model = self._env.model = build_model(learner, self._env, seed % 2**32)
                self._name = f"{task.run_name or type(self._model).__name__}_seed_{seed}"
                self._set_up()
        except BaseException:
            self._env.close()
            raise

    def advance(self, until: float = 1.0, max_steps: int | None = None) -> Run:
        """Train on to the first pause at or after the fraction `until`, or `max_steps` steps."""
        goal = min(until * self._budget, self._budget, math.inf if max_steps is None else max_steps)
        with self._own_globals():
            while self._env.steps < goal and not self._is_over:
                if not self._is_stepwise:
                    self._learn(goal)
                elif not self._roll_out_and_update() or self._env.steps >= self._budget:
                    self._finish()
        return self._log.run(
            self._reward,
            steps=self._env.steps,
            step_budget=self._learner.steps,
            progress=1.0 if self._is_over else min(self._env.steps / self._budget, 1.0),
            policy=self._env.policy(self._model),
            why="SB3 trains on the live env",
            budget_unit="steps",
        )

    def close(self) -> None:
        """Release the envs and the logs, and leave the model ready for another `learn`."""
        self._env.close()
        model = self._model
        if hasattr(model, "_logger") and model.tensorboard_log:
            model.logger.close()
        model._custom_logger = False
        if isinstance(buffer := getattr(model, "replay_buffer", None), HerReplayBuffer):
            with warnings.catch_warnings(action="ignore"):
                buffer.truncate_last_trajectory()

    def _set_up(self) -> None:
        model, env = self._model, self._env
        self._budget = math.ceil(self._learner.steps / (rollout := self._rollout())) * rollout
        set_training_length(env, self._budget / env.games)
        self._total = self._budget * env.num_envs // env.games
        self._callbacks = own_callbacks(self._learner.settings.get("callback"))
        if hasattr(model, "collect_rollouts"):
            logs = model.verbose or model.tensorboard_log
            self._callbacks[:0] = [SkipIdle(), *([RewardLogger()] if logs else [])]
        if self._is_stepwise:
            _, self._callback = model._setup_learn(
                self._total, self._callbacks, tb_log_name=self._name
            )
            self._callback.on_training_start({"self": model, "total_timesteps": self._total}, {})

    def _rollout(self) -> int:
        """The env steps between two pauses."""
        model, games = self._model, self._env.games
        if not self._is_stepwise:
            return 1
        if isinstance(model, OnPolicyAlgorithm):
            return model.n_steps * games
        if model.train_freq.unit is TrainFrequencyUnit.STEP:
            return model.train_freq.frequency * games
        if model.n_envs > 1:
            raise InputError("With several copies or agents, train_freq must count steps.")
        return 1

    def _roll_out_and_update(self) -> bool:
        """One round of `learn`. It is False if a callback has ended the training."""
        model, callback = self._model, self._callback
        logs = bool(model.logger.output_formats)
        if isinstance(model, OnPolicyAlgorithm):
            assert model.env is not None
            if not model.collect_rollouts(model.env, callback, model.rollout_buffer, model.n_steps):
                return False
            model._update_current_progress_remaining(model.num_timesteps, self._total)
            if logs:
                model.dump_logs()
            model.train()
            return True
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
        if rollout.continue_training and updates and model.num_timesteps > model.learning_starts:
            model.train(batch_size=model.batch_size, gradient_steps=updates)
        return rollout.continue_training

    def _finish(self) -> None:
        self._is_over = True
        self._callback.on_training_end()
        if self._model.logger.output_formats:
            self._model.dump_logs()

    def _learn(self, goal: float) -> None:
        """Call the algorithm's own `learn` for the rest of the budget, and leave it at `goal`."""
        model, env = self._model, self._env
        stop = _StopAt(env, goal if goal < self._budget else math.inf)
        with contextlib.suppress(_GoalReached):
            model.learn(
                self._total - model.num_timesteps,
                callback=[*self._callbacks, stop],
                tb_log_name=self._name,
                reset_num_timesteps=not env.steps,
            )
            self._is_over = True
            return
        model._last_obs = None  # It was left in the middle of a step.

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


class _GoalReached(Exception):
    """Leaves a loop that may ignore what its callbacks return, as that of ARS does."""


class _StopAt(BaseCallback):
    def __init__(self, env: TrainingEnv, steps: float) -> None:
        super().__init__()
        self._env, self._steps = env, steps

    def _on_step(self) -> bool:
        if self._env.steps >= self._steps:
            raise _GoalReached
        return True
