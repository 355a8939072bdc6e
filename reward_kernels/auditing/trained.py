"""The audit's material on a population: short lifetimes, with some terms and without."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from reward_kernels.auditing.gaming import ENDED, LENGTH, RETURN, Judge, Play
from reward_kernels.auditing.terms import NonFinite, only, watching
from reward_kernels.learners.q_learning import QLearning
from reward_kernels.learners.run import Run
from reward_kernels.learners.task import Task
from reward_kernels.rewards.reward import ENV, Reward

_LIFETIMES = 6
_FEWEST_EPISODES, _MOST_EPISODES = 20, 2000
_MAX_LENGTH = 500
_LAST_EPSILON = 0.001
# What a step costs on each path, in steps of a live env: a fixed part, and a part for each agent.
_COST = {"arrays": (1.0, 0.001), "live": (0.0, 1.0)}


class Trained:
    """A reward as independent Q learners take to it.

    Attributes:
        peaks: The most that each term, and the env, paid an agent in an episode of random play.
        steps: The env steps taken so far.
    """

    def __init__(self, task: Task, reward: Reward, gamma: float, steps: int, seed: int) -> None:
        self.task, self.reward, self.gamma, self.seed, self.steps = task, reward, gamma, seed, 0
        self._play = cache(self._trained)
        probe = self._run(reward, self._learner(1, epsilon_decay=1.0), seed)
        fixed, each = _COST[probe.path]
        episodes = steps / (_LIFETIMES * probe.steps * (fixed + each * len(task.agents)))
        self.episodes = int(np.clip(episodes, _FEWEST_EPISODES, _MOST_EPISODES))
        wanderer = self._learner(max(self.episodes // 10, 1), epsilon_decay=1.0)
        self.peaks = {ENV: np.abs(self._run(Reward(), wanderer, seed).returns).max()}
        for name in reward.names():
            self.peaks[name] = self._run(only(reward, [name]), wanderer, seed).incentive.max()
        for name, peak in self.peaks.items():
            if not np.isfinite(peak):
                raise NonFinite(name, f"Its payments in an episode sum to {peak}", None)

    def judges(self) -> Iterator[Judge]:
        """The one judge: what the learners end up doing."""
        yield Judge(
            self._play, f"what tabular Q learns in {self.episodes:,} episodes", "an episode"
        )

    def _trained(self, kept: frozenset[str]) -> Play:
        reward, last = only(self.reward, kept), slice(-self.episodes // 10, None)
        # Q starts at the worth of random play, lest a mere constant slow the learners down.
        probe = self._run(reward, self._learner(1, epsilon_decay=1.0), self.seed)
        rate = sum(paid[0] for paid in probe.terms.values()) / probe.steps
        horizon = probe.steps if probe.terminated[0] else _MAX_LENGTH
        worth = rate * np.sum(self.gamma ** np.arange(horizon))
        learner = self._learner(self.episodes, _LAST_EPSILON ** (1 / self.episodes), float(worth))
        runs = [self._run(reward, learner, self.seed + i) for i in range(_LIFETIMES)]
        series = [
            {**run.metrics, RETURN: run.returns, LENGTH: run.lengths, ENDED: run.terminated}
            for run in runs
        ]
        figures = {name: np.array([one[name][last].mean() for one in series]) for name in series[0]}

        def harm() -> dict[str, float]:
            """In place of its payments, a term is blamed by what it does alone."""
            alone = {name: -self._play(kept & {name}).scores.mean() for name in kept}
            return defaultdict(lambda: -self._play(frozenset()).scores.mean(), alone)

        return Play(figures[RETURN], harm, lambda: figures)

    def _learner(self, episodes: int, epsilon_decay: float, initial_q: float = 0.0) -> QLearning:
        return QLearning(
            alpha=0.2,
            gamma=self.gamma,
            epsilon_decay=epsilon_decay,
            initial_q=initial_q,
            episodes=episodes,
            max_length=_MAX_LENGTH,
        )

    def _run(self, reward: Reward, learner: QLearning, seed: int) -> Run:
        with watching(lambda: None), np.errstate(all="ignore"):
            lifetime = learner.start(self.task, reward, seed)
            try:
                run = lifetime.advance()
            finally:
                lifetime.close()
        self.steps += run.steps
        return run
