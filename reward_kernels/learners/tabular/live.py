"""Tabular Q on a live env, inside the wrappers."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from pettingzoo import AECEnv

from reward_kernels.core.jit import jit
from reward_kernels.envs.masks import MaskMethod, with_mask
from reward_kernels.interaction.task import Task
from reward_kernels.learners.run import Episode, EpisodeLog, Run
from reward_kernels.learners.tabular import rule
from reward_kernels.learners.tabular.policy import QPolicy
from reward_kernels.learners.tabular.settings import Settings
from reward_kernels.mdp.views import View
from reward_kernels.rewards.reward import Reward
from reward_kernels.wrappers.layering import layers
from reward_kernels.wrappers.shaping import shape
from reward_kernels.wrappers.views import by_agent, playing_on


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
        self.cut = settings.cut
        self.masks = MaskMethod.of(layers(bare))

    def advance(self, until: float = 1.0, max_steps: int | None = None) -> Run:
        settings, log = self.settings, self.log
        play = self._play_in_turns if isinstance(self.env, AECEnv) else self._play_together
        episodes, steps = settings.pause_at(until, max_steps)
        while len(log) < episodes and self.steps < steps:
            for agent in self.agents.values():
                agent.action = None
            episode = log.begin()
            length, terminated = play(episode, int(self.reset_seeds[len(log)]))
            self.steps += length
            self.epsilon *= settings.epsilon_decay
            log.finish(episode, length=length, terminated=terminated, end=self.steps)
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
            path="live",
            why=self.why,
        )

    def close(self) -> None:
        self.env.close()

    def _agent(self, name: Hashable) -> _Agent:
        if name not in self.agents:
            self.agents[name] = _Agent(
                name, View(self.env, name), self.masks, self.settings, self.rng
            )
        return self.agents[name]

    def _play_together(self, episode: Episode, seed: int) -> tuple[int, bool]:
        env, agents, epsilon = self.env, self.agents, self.epsilon
        observations, infos = env.reset(seed=seed)
        actions: dict[Hashable, Any] = {}
        length, ended, acting = 0, {}, list(env.agents)
        while acting and length < self.cut:
            for name in acting:
                if name not in actions:
                    self._agent(name).observe(observations[name], 0.0, False, infos.get(name))
            joint = actions = {name: agents[name].act(epsilon) for name in acting}
            if len(acting) < len(env.agents):  # Some envs go on asking agents that have ended.
                joint = {name: self._agent(name).view.actions[0] for name in env.agents} | actions
            observations, rewards, ended, cut, infos = env.step(joint)
            length += 1
            for name in actions:
                info = infos[name]
                agents[name].observe(observations.get(name), rewards[name], ended[name], info)
                episode.add(name, info)
            acting = playing_on(env, observations, ended, cut)
        return length, not acting and all(ended.values())

    def _play_in_turns(self, episode: Episode, seed: int) -> tuple[int, bool]:
        env: Any = self.env
        env.reset(seed=seed)
        turns: dict[Hashable, int] = {}
        terminated = False
        for name in env.agent_iter():
            obs, reward, terminated, truncated, info = env.last()
            agent = self._agent(name)
            if "reward_terms" in info:
                episode.add(name, info)
            if agent.action is not None or not (terminated or truncated):
                agent.observe(obs, float(reward), terminated, info)
            if terminated or truncated:
                env.step(None)
            elif turns.get(name, 0) < self.cut:
                turns[name] = turns.get(name, 0) + 1
                env.step(agent.act(self.epsilon))
            else:
                break
        return max(turns.values(), default=0), bool(terminated)
