"""The audit's material on a population: short training runs, with some terms and without."""

import math
from collections import defaultdict
from functools import cache

import numpy as np

from reward_kernels.auditing.comparison import Play
from reward_kernels.auditing.hacking import Judge
from reward_kernels.auditing.standards import ENDED, LENGTH, RETURN, Measure, Reading
from reward_kernels.auditing.terms import NonFinite, only, watching
from reward_kernels.interaction.task import Task
from reward_kernels.learners.run import Run
from reward_kernels.learners.tabular.q_learning import QLearning
from reward_kernels.rewards.reward import ENV, Reward

_RUNS = 6
_FEWEST_EPISODES, _MOST_EPISODES = 20, 2000
_MAX_LENGTH = 500
_LAST_EPSILON = 0.001
# What a step costs on each backend, in live steps: a fixed part, and a part for each agent.
_COST = {"arrays": (1.0, 0.001), "live": (0.0, 1.0)}


class Population:
    """Audits a reward by training independent Q-learners on it.

    Attributes:
        peaks: The most that each term, and the env, gave an agent in an episode of random play.
        steps: The env steps taken so far.
    """

    def __init__(self, task: Task, reward: Reward, gamma: float, steps: int, seed: int) -> None:
        self.task, self.reward, self.gamma, self.seed, self.steps = task, reward, gamma, seed, 0
        self._seeds = range(seed, seed + _RUNS)
        self._play = cache(self._trained)
        probe = self._run(reward, self._learner(1, epsilon_decay=1.0), seed)
        fixed, each = _COST[probe.path]
        episodes = steps / (_RUNS * probe.steps * (fixed + each * len(task.agents)))
        self.episodes = int(np.clip(episodes, _FEWEST_EPISODES, _MOST_EPISODES))
        wanderer = self._learner(max(self.episodes // 10, 1), epsilon_decay=1.0)
        self.peaks = {ENV: np.abs(self._run(Reward(), wanderer, seed).returns).max()}
        for name in reward.names():
            self.peaks[name] = self._run(only(reward, [name]), wanderer, seed).incentive.max()
        for name, peak in self.peaks.items():
            if not np.isfinite(peak):
                raise NonFinite(name, f"Its rewards in an episode sum to {peak}", None)

    def judge(self) -> Judge:
        """What the learners end up doing."""
        policy = f"what tabular Q learns in {self.episodes:,} episodes"
        return Judge(self._play, policy, "an episode", self.random)

    def random(self) -> Play:
        """Random play, on the seeds of the training runs."""
        metrics = _metrics([self._run(Reward(), self._learner(2, 1.0), s) for s in self._seeds], 2)
        return Play(metrics[RETURN], dict, lambda: metrics)

    def _trained(self, kept: frozenset[str]) -> Play:
        reward = only(self.reward, kept)
        # Q starts at the worth of random play, lest a mere constant slow the learners down.
        probe = self._run(reward, self._learner(1, epsilon_decay=1.0), self.seed)
        rate = sum(earned[0] for earned in probe.terms.values()) / probe.steps
        horizon = probe.steps if probe.terminated[0] else _MAX_LENGTH
        worth = rate * np.sum(self.gamma ** np.arange(horizon))
        learner = self._learner(self.episodes, _LAST_EPSILON ** (1 / self.episodes), float(worth))
        runs = [self._run(reward, learner, seed) for seed in self._seeds]
        metrics = _metrics(runs, math.ceil(self.episodes / 10))

        def harm() -> dict[str, float]:
            """In place of its rewards, a term is blamed by what it does alone."""
            alone = {name: -self._play(kept & {name}).scores.mean() for name in kept}
            return defaultdict(lambda: -self._play(frozenset()).scores.mean(), alone)

        return Play(metrics[RETURN], harm, lambda: metrics)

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
            training = learner.start(self.task, reward, seed)
            try:
                run = training.advance()
            finally:
                training.close()
        self.steps += run.steps
        return run


def _metrics(runs: list[Run], last: int) -> dict[Measure, np.ndarray]:
    """Each metric's mean over the `last` episodes of each run."""
    series: list[dict[Measure, np.ndarray]] = [
        {RETURN: run.returns, LENGTH: run.lengths, ENDED: run.terminated}
        | {Reading((name,), None): values for name, values in run.metrics.items()}
        | {Reading((name,), "mean"): values for name, values in run.metric_means.items()}
        for run in runs
    ]
    return {name: np.array([one[name][-last:].mean() for one in series]) for name in series[0]}
