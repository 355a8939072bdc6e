"""A training run of `PPO`: collect a rollout, estimate its advantages, update, and repeat."""

import contextlib
import copy
import math
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv

from reward_kernels.core.errors import InputError
from reward_kernels.interaction.copies import check_distinct
from reward_kernels.interaction.slots import at_once, takes_turns
from reward_kernels.interaction.task import Task
from reward_kernels.interaction.vector import FirstCopy
from reward_kernels.learners.generators import GlobalGenerators
from reward_kernels.learners.ppo.agent_collector import AgentCollector
from reward_kernels.learners.ppo.collecting import Collector, PolicySlots
from reward_kernels.learners.ppo.frames import StackedRollout
from reward_kernels.learners.ppo.grouping import policy_spaces
from reward_kernels.learners.ppo.gymnasium_collector import GymnasiumCollector
from reward_kernels.learners.ppo.joint_policy import JointPolicy
from reward_kernels.learners.ppo.model import ActorCritic
from reward_kernels.learners.ppo.policy_options import PolicyOptions
from reward_kernels.learners.ppo.rollout import Rollout
from reward_kernels.learners.ppo.trained import PPOPolicy
from reward_kernels.learners.ppo.update import Optimizer
from reward_kernels.learners.ppo.vector_collector import VectorCollector
from reward_kernels.learners.run import EpisodeLog, Run
from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.shaping import shape
from reward_kernels.wrappers.time_limit import limited
from reward_kernels.wrappers.views import by_agent

if TYPE_CHECKING:
    from reward_kernels.learners.ppo.learner import PPO

_SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf")


class PPOTraining:
    """Policies in training, each on its own agents' steps. It pauses after an update."""

    def __init__(self, learner: "PPO", task: Task, reward: Reward, seed: int) -> None:
        self._learner, self._task, self._reward = learner, task, reward
        self._log = EpisodeLog(task.scored, task.metrics)
        self._generators, self._envs = GlobalGenerators(seed), contextlib.ExitStack()
        with GlobalGenerators(0).swapped_in():  # Finding the sides plays the env.
            self._networks = policy_spaces(
                learner.policies, task, reward, not learner.normalize, learner.one_hot
            )
        copies = _copies(learner, task.sample)
        self._budget = _whole_rollouts(learner, copies)
        movers = len(task.agents) if takes_turns(task.sample) else 1
        scheduled = reward.over_training(steps=self._budget / copies / movers)
        self._follows_length = scheduled is not reward or any(
            callable(getattr(learner, name)) for name in _SCHEDULES
        )
        self._scheduled = scheduled.for_run()
        resets, weights, actions, minibatches = np.random.default_rng(seed).spawn(4)
        try:
            # Some envs take only signed 32-bit seeds, and evaluations use the upper half of those.
            self._collector = self._start(resets.integers(2**30, size=copies).tolist())
            models = [self._new_model(group, weights) for group in self._collector.groups]
        except BaseException:
            self.close()
            raise
        self._rollouts = [
            (StackedRollout if learner.frames > 1 else Rollout)(
                learner, model, copies * len(network.agents), actions
            )
            for model, network in zip(models, self._networks.values(), strict=True)
        ]
        self._optimizers = [Optimizer(learner, model, minibatches) for model in models]

    def advance(self, until: float = 1.0, max_steps: int | None = None) -> Run:
        """Train on to the first pause at or after the fraction `until`, or `max_steps` steps."""
        collector, budget = self._collector, self._budget
        parts = list(zip(collector.groups, self._rollouts, self._optimizers, strict=True))
        goal = min(until * budget, budget, math.inf if max_steps is None else max_steps)
        with self._generators.swapped_in():
            while collector.steps < goal:
                collector.collect(self._rollouts, self._learner.n_steps)
                for group, rollout, optimizer in parts:
                    batch = rollout.finish(group.observations, group.slots, group.states)
                    optimizer.update(batch, remaining=1 - collector.steps / budget)
                    rollout.clear()
        policies = [
            PPOPolicy(copy.deepcopy(rollout.model), group.network, group.masked)
            for group, rollout, _ in parts
        ]
        joint = JointPolicy(dict(zip(self._networks, policies, strict=True)))
        return self._log.run(
            self._reward,
            steps=collector.steps,
            step_budget=self._learner.steps,
            progress=collector.steps / budget,
            policy=joint if len(policies) > 1 else policies[0],
            why="PPO trains on the live env",
            budget_unit="steps",
        )

    def lengthen(self, learner: "PPO") -> bool:
        """Go on as a training run of `learner`, which has more steps, if that run begins alike."""
        if self._follows_length:
            return False
        self._learner, self._budget = learner, _whole_rollouts(learner, self._collector.copies)
        return True

    def close(self) -> None:
        """Release the envs."""
        self._envs.close()

    def _start(self, seeds: list[int]) -> Collector:
        """Build and reset the copies, in the collector for their kind of env."""
        networks = list(self._networks.values())
        network, is_vector = networks[0], isinstance(self._task.sample, FirstCopy)
        with self._generators.swapped_in():
            envs = [self._make() for _ in range(1 if is_vector else len(seeds))]
        check_distinct(envs)
        for env in envs:
            self._generators.include_spaces_of(env)
        with self._generators.swapped_in():
            if is_vector:
                return VectorCollector(envs[0].copies, self._shaped, seeds[0], network, self._log)
            envs = [self._shaped(at_once(env) if isinstance(env, AECEnv) else env) for env in envs]
            if isinstance(envs[0], gym.Env) and network.agents == [None]:
                return GymnasiumCollector(envs, seeds, network, self._log)
            central = self._learner.critic == "state"
            return AgentCollector(list(map(by_agent, envs)), seeds, networks, self._log, central)

    def _make(self) -> Any:
        env = self._task.make()
        self._envs.callback(env.close)
        return env

    def _shaped(self, env: Any) -> Any:
        learner = self._learner
        if learner.max_length:
            env = limited(env, learner.max_length)
        return shape(env, self._scheduled, gamma=learner.gamma)

    def _new_model(self, group: PolicySlots, rng: np.random.Generator) -> ActorCritic:
        network, learner = group.network, self._learner
        space = network.actions.space
        # A mask that allows all changes nothing for categorical actions, and one may come later.
        is_categorical = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        return ActorCritic(
            PolicyOptions.of(learner.policy_kwargs),
            network.width * learner.frames,
            space,
            rng,
            masked=is_categorical or group.masked,
            normalize=np.tile(network.box_columns(), learner.frames) & learner.normalize,
            state_width=len(group.state_boxes) or None,
            normalize_states=group.state_boxes & learner.normalize,
        )


def _whole_rollouts(learner: "PPO", copies: int) -> int:
    """The learner's steps, rounded up."""
    return math.ceil(learner.steps / (learner.n_steps * copies)) * learner.n_steps * copies


def _copies(learner: "PPO", sample: Any) -> int:
    """How many copies step together. A vector env brings its own."""
    if not isinstance(sample, FirstCopy):
        return learner.copies
    count = sample.copies.count
    if learner.copies not in (1, count):
        raise InputError(
            f"The vector env has {count} copies, but the learner has copies={learner.copies}. "
            "Leave copies out, or make them equal."
        )
    if learner.max_length:
        raise InputError(
            "max_length cannot cut the episodes of a vector env, which resets its own copies. "
            "Build the env with max_episode_steps instead."
        )
    return count
