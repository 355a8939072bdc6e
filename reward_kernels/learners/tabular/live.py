"""Tabular Q on a live env, inside the wrappers."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from reward_kernels.core.jit import jit
from reward_kernels.envs.masks import MaskMethod, with_mask
from reward_kernels.interaction.playing import Game
from reward_kernels.interaction.task import Task
from reward_kernels.learners.run import EpisodeLog, Run
from reward_kernels.learners.tabular import rule
from reward_kernels.learners.tabular.policy import QPolicy
from reward_kernels.learners.tabular.settings import Settings
from reward_kernels.mdp.views import View
from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.layering import layers
from reward_kernels.wrappers.shaping import shape
from reward_kernels.wrappers.views import by_agent


@jit()
def _act(q: np.ndarray, row: int, epsilon: float, rng: np.ndarray) -> int:
    best, greedy = rule.survey(q, row, q.shape[1])
    rng[0], action = rule.choose(q, row, q.shape[1], best, greedy, rule.odds(epsilon), rng[0])
    return action


@jit()
def _learn(
    q: np.ndarray, row: int, action: int, reward: float, discount: float, to: int, alpha: float
) -> None:
    best, _ = rule.survey(q, to, q.shape[1])
    q[row, action] = rule.updated(q[row, action], reward, discount, best, alpha)


class _Agent:
    """One independent learner."""

    def __init__(
        self,
        name: Hashable,
        view: View,
        masks: MaskMethod | None,
        settings: Settings,
        rng: np.ndarray,
    ) -> None:
        self.name, self.masks = name, masks
        self.view, self.settings, self.rng = view, settings, rng
        self.q = np.empty((16, len(view.actions)))
        self.known = 0
        self.row = 0
        self.action: int | None = None

    def observe(self, obs: Any, reward: float, terminated: bool, info: Any) -> None:
        """Move to a new situation, and learn from the action that led to it, if any."""
        row = self.row if terminated else self._row(obs, info)
        if self.action is not None:
            discount = 0.0 if terminated else self.settings.gamma
            _learn(self.q, self.row, self.action, reward, discount, row, self.settings.alpha)
        self.row, self.action = row, None

    def act(self, epsilon: float) -> Any:
        self.action = action = _act(self.q, self.row, epsilon, self.rng)
        return self.view.actions[action]

    def _row(self, obs: Any, info: Any) -> int:
        row = self.view.row(obs, with_mask(obs, info, self.masks, self.name))
        if row == self.known:
            if row == len(self.q):
                self.q = np.concatenate([self.q, np.empty_like(self.q)])
            self.q[row] = np.where(self.view.masks[row] or True, self.settings.initial_q, -np.inf)
            self.known += 1
        return row


class LiveTraining:
    """The `Training` of independent Q learners that step the env itself."""

    def __init__(self, task: Task, reward: Reward, settings: Settings, why: str) -> None:
        self.reward, self.settings, self.why = reward, settings, why
        bare = task.make()
        self.env = by_agent(shape(bare, reward, gamma=settings.gamma))
        self.log = EpisodeLog(task.scored, task.metrics)
        self.agents: dict[Hashable, _Agent] = {}
        self.rng = rule.streams(settings.seed, 1)
        self.reset_seeds = settings.reset_seeds()
        self.epsilon = settings.epsilon
        self.steps = 0
        self.masks = MaskMethod.of(layers(bare))

    def advance(self, until: float = 1.0, max_steps: int | None = None) -> Run:
        settings, log = self.settings, self.log
        episodes, steps = settings.pause_at(until, max_steps)
        while len(log) < episodes and self.steps < steps:
            self._play(int(self.reset_seeds[len(log)]))
            self.epsilon *= settings.epsilon_decay
        policy = QPolicy(
            {name: agent.view for name, agent in self.agents.items()},
            {name: agent.q[: agent.known].copy() for name, agent in self.agents.items()},
        )
        return log.run(
            self.reward,
            steps=self.steps,
            step_budget=settings.step_budget,
            progress=len(log) / settings.episodes,
            policy=policy,
            why=self.why,
        )

    def close(self) -> None:
        self.env.close()

    def _new_agent(self, name: Hashable) -> _Agent:
        self.agents[name] = _Agent(name, View(self.env, name), self.masks, self.settings, self.rng)
        return self.agents[name]

    def _play(self, seed: int) -> None:
        """Learn through one episode, and record it."""
        agents, epsilon, episode = self.agents, self.epsilon, self.log.begin()
        for agent in agents.values():
            agent.action = None
        actions: dict[Hashable, Any] = {}
        game = Game(self.env, seed, actions, self.settings.cut)
        for turns in game:
            for name in game.played:
                episode.add(name, game.infos[name])
            for name, obs, info, _, over in turns:
                agent = agents.get(name) or self._new_agent(name)
                if agent.action is not None:
                    agent.observe(obs, float(game.rewards[name]), game.terminations[name], info)
                elif not over:
                    agent.observe(obs, 0.0, False, info)
                # Some envs go on asking for the action of an agent that has ended.
                actions[name] = agent.view.actions[0] if over else agent.act(epsilon)
        self.steps += game.length
        terminated = not game.cut and all(game.terminations.values())
        self.log.finish(episode, length=game.length, terminated=terminated, end=self.steps)
