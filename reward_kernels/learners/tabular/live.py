"""Tabular Q on a live env, inside the wrappers."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from reward_kernels.core.jit import jit
from reward_kernels.envs.masks import MaskMethod, with_mask
from reward_kernels.interaction.playing import Game, Turn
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
def _learn_and_act(
    q: np.ndarray, row: int, action: int, reward: float, discount: float, to: int,
    alpha: float, epsilon: float, over: bool, rng: np.ndarray,
) -> Any:  # fmt: skip
    """Update `q` for the last action, and choose the next. Either is -1 where there is none.

    The two are one function because a call into Numba costs more than either.
    """
    if action >= 0:
        best, _ = rule.survey(q, to, q.shape[1])
        q[row, action] = rule.updated(q[row, action], reward, discount, best, alpha)
    if over:
        return -1
    best, greedy = rule.survey(q, to, q.shape[1])
    rng[0], chosen = rule.choose(q, to, q.shape[1], best, greedy, rule.odds(epsilon), rng[0])
    return np.int64(chosen)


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
        self.action = -1

    def step(self, turn: Turn, reward: float, terminated: bool, epsilon: float) -> Any:
        """Learn from the action that led to this turn, if any, and return the next."""
        to = self.row if terminated else self._row(turn.obs, turn.info)
        discount = 0.0 if terminated else self.settings.gamma
        self.action = _learn_and_act(
            self.q, self.row, self.action, reward, discount, to,
            self.settings.alpha, epsilon, bool(turn.over), self.rng,
        )  # fmt: skip
        self.row = to
        # Some envs go on asking for the action of an agent that has ended.
        return self.view.actions[0 if turn.over else self.action]

    def _row(self, obs: Any, info: Any) -> int:
        if self.masks:
            info = with_mask(obs, info, self.masks, self.name)
        row = self.view.row(obs, info)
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
            agent.action = -1
        actions: dict[Hashable, Any] = {}
        game = Game(self.env, seed, actions, self.settings.cut)
        for turns in game:
            for name in game.played:
                episode.add(name, game.infos[name])
            for turn in turns:
                agent = agents.get(name := turn.agent) or self._new_agent(name)
                if agent.action >= 0:
                    reward, terminated = float(game.rewards[name]), game.terminations[name]
                    actions[name] = agent.step(turn, reward, terminated, epsilon)
                elif not turn.over:
                    actions[name] = agent.step(turn, 0.0, False, epsilon)
        self.steps += game.length
        terminated = not game.cut and all(game.terminations.values())
        self.log.finish(episode, length=game.length, terminated=terminated, end=self.steps)
