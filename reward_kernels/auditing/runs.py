"""The audit's training runs: their learner, their rewards, and their policies at each length."""

import contextlib
import math
from functools import partial
from typing import Any

import numpy as np

from reward_kernels.auditing.episodes import Policy
from reward_kernels.auditing.terms import watching
from reward_kernels.envs.making import EnvFactory, make
from reward_kernels.interaction.task import Task
from reward_kernels.interaction.vector import FirstCopy
from reward_kernels.learners.ppo.learner import PPO
from reward_kernels.learners.sb3.annealed import Annealed
from reward_kernels.learners.tabular.q_learning import QLearning
from reward_kernels.learners.training import Learner, Training
from reward_kernels.rewards.feature import Feature
from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.schedule import Scheduled
from reward_kernels.rewards.steps import Transition
from reward_kernels.rewards.term import Term
from reward_kernels.wrappers.stack import set_weights, summarise, visit

# The agents' steps in a rollout, and how many agents step at once, over all copies.
_ROLLOUT, _SLOTS = 1024, 8
_FEWEST_UPDATES = 64


def ppo_for(task: Task, gamma: float, steps: int, max_length: int | None) -> PPO:
    """PPO, set to learn quickly on most small tasks, for runs of `steps` summed over agents.

    Args:
        max_length: Where the learner must cut episodes, if they may not end by themselves.
    """
    agents, is_vector = len(task.agents), isinstance(task.sample, FirstCopy)
    copies = task.sample.copies.count if is_vector else math.ceil(_SLOTS / agents)
    rollout = min(_ROLLOUT, steps // _FEWEST_UPDATES)
    return PPO(
        steps=math.ceil(steps / agents),
        copies=copies,
        max_length=None if is_vector else max_length,
        normalize=True,
        learning_rate=Annealed(0.0025),
        n_steps=max(rollout // (copies * agents), 8),
        batch_size=max(rollout // 4, 32),
        n_epochs=8,
        gamma=gamma,
        gae_lambda=0.9,
        ent_coef=0.005,
    )


def tabular_for(gamma: float, steps: int, max_length: int, peak: float) -> QLearning:
    """Tabular Q for runs of `steps`. It explores by expecting the `peak` reward everywhere."""
    return QLearning(
        alpha=0.5,
        gamma=gamma,
        epsilon=0.05,
        epsilon_decay=1.0,
        initial_q=peak,
        episodes=steps,
        max_length=max_length,
    )


def at_end_of_training(reward: Reward) -> Reward:
    """`reward` with each schedule held at its lasting factor, which short runs may not reach."""

    def held(name: str, term: Term) -> Term | None:
        if (bare := term.unscheduled()) is term or bare.is_potential:
            return bare
        factor = term.lasting_weight(recurring=False)
        return Scheduled(bare, start=factor, end=factor, steps=1) if factor else None

    return reward.mapped(held)


def never_ending(reward: Reward, penalty: float) -> Reward:
    """`reward` with a `penalty` for termination, so that a learner finds the best way to stay."""
    name = f"{'+'.join(reward.names())} without ending"

    def penalised(own: Reward) -> Reward:
        return own.replace(terms={**own.terms, name: Feature(_terminated, -penalty)})

    groups = {group: penalised(own) for group, own in reward.per_agent.items()}
    return penalised(reward).replace(per_agent=groups)


def _terminated(transition: Transition) -> Any:
    return transition.terminated


def without_own_terms(task: Task) -> Task:
    """`task`, with a weight of 0 for any terms that its factory's own wrappers add."""
    env = task.sample.env if isinstance(task.sample, FirstCopy) else task.sample
    if not (names := [name for layer in visit(env, summarise) for name in layer.weights]):
        return task
    factory = partial(_unweighted, task.env_factory, names)
    return task.kept(without_own_terms, lambda: Task(factory, task.scored))


def _unweighted(factory: EnvFactory, names: list[str]) -> Any:
    set_weights(env := make(factory), dict.fromkeys(names, 0.0))
    return env


class TrainingRuns(contextlib.ExitStack):
    """Training runs under one reward, each trained only as far as it is asked for.

    Args:
        policies: Those that are known already, by seed and steps. New ones are added to it.

    Attributes:
        steps: The steps trained so far, summed over agents.
    """

    def __init__(
        self, task: Task, reward: Reward, learner: Learner, policies: dict[tuple[int, int], Policy]
    ) -> None:
        super().__init__()
        self._task, self._reward, self._learner, self._policies = task, reward, learner, policies
        self._trainings: dict[int, Training] = {}
        self._trained: dict[int, int] = {}

    @property
    def steps(self) -> int:
        return sum(self._trained.values()) * len(self._task.agents)

    def policy(self, seed: int, steps: int) -> Policy:
        """The policy of the run with `seed` after `steps` steps, summed over agents."""
        if (seed, steps) not in self._policies:
            with watching(lambda: None), np.errstate(all="ignore"):
                if seed not in self._trainings:
                    self._trainings[seed] = self._learner.start(self._task, self._reward, seed)
                    self.callback(self._trainings[seed].close)
                env_steps = math.ceil(steps / len(self._task.agents))
                run = self._trainings[seed].advance(max_steps=env_steps)
            self._policies[seed, steps], self._trained[seed] = run.policy, run.steps
        return self._policies[seed, steps]
