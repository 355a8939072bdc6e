"""Tabular Q over a population: the training run that steps it as arrays."""

from typing import Any

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.envs.masks import MaskMethod
from reward_kernels.envs.population import PopulationEnv, per_row
from reward_kernels.interaction.task import Task
from reward_kernels.learners.run import Run
from reward_kernels.learners.tabular import rule
from reward_kernels.learners.tabular.arrays import loop
from reward_kernels.learners.tabular.arrays.rewards import PopulationRewards
from reward_kernels.learners.tabular.arrays.views import Scene
from reward_kernels.learners.tabular.policy import ArrayPolicy
from reward_kernels.learners.tabular.settings import Settings
from reward_kernels.mdp.purity import REMEMBERS, unchanging
from reward_kernels.mdp.watch import Watch
from reward_kernels.rewards.reward import Reward
from reward_kernels.rewards.term import NeedsLiveEnv


class ArrayTraining:
    """The `Training` of a population's independent Q learners. It may raise `NeedsLiveEnv`."""

    def __init__(self, task: Task, reward: Reward, settings: Settings) -> None:
        kind = type(task.sample)
        if not _is_plain(task.sample):
            raise NeedsLiveEnv(f"the population is stepped through {kind.__name__}")
        if MaskMethod.of([task.sample]):
            raise NeedsLiveEnv("the env has an action_masks method")
        self.reward, self.settings = reward, settings
        self.env: PopulationEnv = task.make()
        self.population = self.env.population
        size, choices = self.population.size, np.asarray(self.population.choices)
        # Steps use the two in turn, so an env may give back the actions that it was passed.
        self.onward = [np.zeros((3, size), np.int32) for _ in range(2)]
        self.scene = Scene(self.env, final_actions=np.zeros(size, np.int32))
        self.rewards = PopulationRewards(task, reward, settings, self.scene)

        self.tables = loop.new_tables(choices, size, settings.initial_q)
        self.bases = np.where(choices > 0, (np.cumsum(choices > 0) - 1) * size, -1)
        self.rng = rule.streams(settings.seed, 1)
        self.reset_seeds = settings.reset_seeds().tolist()
        self.epsilon = settings.epsilon
        self.steps = 0
        self.lengths: list[int] = []
        self.terminated: list[bool] = []

    def advance(self, until: float = 1.0, max_steps: int | None = None) -> Run:
        settings = self.settings
        memory = Watch([self.reward])
        self.scene.foreign = memory.foreign
        with unchanging(memory, f"a term {REMEMBERS}"):
            self._play(memory, *settings.pause_at(until, max_steps))
        lengths = np.array(self.lengths, np.int64)
        situations, actions = self.tables[0].shape
        greedy = np.empty(situations, np.min_scalar_type(actions))
        loop.greedy_actions(self.tables, greedy)
        return Run(
            **self.rewards.episodes(),
            lengths=lengths,
            terminated=np.array(self.terminated, bool),
            ends=lengths.cumsum(),
            steps=self.steps,
            step_budget=settings.step_budget,
            progress=len(lengths) / settings.episodes,
            reward=self.reward,
            policy=ArrayPolicy(self.env, greedy),
            path="arrays",
            step_cost=5000,
            why="the env is a population",
        )

    def close(self) -> None:
        self.env.close()

    def _play(self, memory: Watch, episodes: int, max_steps: int) -> None:
        """Play up to a pause. A small population's step takes microseconds, hence the locals."""
        scene, rewards, settings = self.scene, self.rewards, self.settings
        population, tables, bases, rng = self.population, self.tables, self.bases, self.rng
        everyone, first_actions, size = rewards.everyone, self.onward[0][2], population.size
        rates, limit = (settings.alpha, settings.gamma, settings.initial_q), settings.cut
        for seed in self.reset_seeds[len(self.lengths) : episodes]:
            if self.steps >= max_steps:
                break
            states, info = population.reset(seed)
            states = per_row("reset's states", states, size, np.int32)
            agents, actions, count, length = everyone, first_actions, size, 0
            if loop.begin(tables, bases, rng, self.epsilon, states, actions) < 0:
                raise self._bad_state("reset")
            scene.length, scene.before = 0, None
            rewards.begin(states, info)
            while True:
                scene.step = step = population.step(agents, actions)
                scene.agents, scene.states, scene.actions = agents, states, actions
                scene.length = length + 1
                reached, ended, cut = step.states, step.terminated, step.truncated
                scene.rows = rows = everyone[: len(reached)] if step.rows is None else step.rows
                if not len(reached) <= len(rows) == count:
                    raise InputError(
                        f"A step of {count} agents gave rows for {len(rows)}, out of "
                        f"{len(reached)} rows. Each agent needs a row, and each row an agent."
                    )
                if scene.foreign:
                    # Checks come ever more rarely, at the steps that are powers of two.
                    number = self.steps + length + 1
                    scene.checking = number & (number - 1) == 0
                    if scene.checking and memory.changed():
                        raise NeedsLiveEnv(REMEMBERS)
                if (places := rewards.step()) is not rows and step.rows is not None:
                    reached, ended, cut = reached[rows], ended[rows], cut[rows]
                length += 1
                onward = self.onward[length % 2]
                count, terminated = loop.learn(
                    tables, bases, rng, self.epsilon, rates, length == limit, agents, states,
                    actions, places, rewards.shaped, reached, ended, cut, onward,
                    scene.final_actions,
                )  # fmt: skip
                if count <= 0:
                    break
                scene.before = agents, actions
                agents, states, actions = onward[0, :count], onward[1, :count], onward[2, :count]
            if count < 0:
                raise self._bad_state("step")
            rewards.finish()
            self.lengths.append(length)
            self.terminated.append(terminated)
            self.steps += length
            self.epsilon *= settings.epsilon_decay

    def _bad_state(self, method: str) -> InputError:
        return InputError(
            f"{type(self.population).__name__}.{method} gave a state that is not from 0 to "
            f"{len(self.bases) - 1}, or left an agent in a state that has no actions."
        )


def _is_plain(env: Any) -> bool:
    """Whether `env` resets and steps by the methods that `PopulationEnv` was written with."""
    written = [(getattr(env, name), f"PopulationEnv.{name}") for name in ("reset", "step")]
    return all(
        getattr(getattr(method, "__code__", None), "co_qualname", None) == name
        for method, name in written
    )
