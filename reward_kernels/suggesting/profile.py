"""What the steps of some agents say about their env: which steps it rewards, and on what scale."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from reward_kernels.rewards.steps import as_key
from reward_kernels.suggesting.survey import Survey

# A reward is dense if no one amount is given on this fraction of steps.
_USUAL_FRACTION = 0.5
# Of dense rewards, those this many standard deviations up stand out, or else the best few do.
_PRIZE = 6
_BEST_FRACTION = 0.02
# How many steps count at a discount of 0.99.
_HORIZON = 100
_SAMPLE = 10_000


class RewardProfile:
    """The logged steps of `agents`, whose observations are alike. Arrays have a row per step.

    Attributes:
        x: The kept entries of the observation before the step; `columns` tells which they are.
        goal_distances: Those of the `Survey`, for each of these agents.
        random: Whether the step was one of uniformly random play.
        usual: The median reward of a step that ends nothing.
        dense: Whether rewards vary from step to step, with none that is usual.
        graded: Whether, besides, no reward stands out as a prize.
        rewarded: Whether the step earned more than usual, or ended an episode in which steps cost.
        ended: Whether it terminated the episode, before any hidden time limit.
        failed: Whether it did so and was not rewarded.
        reward_scale: About how much good play earns over bad, within the discount's horizon.
        goal_value: The same, for play that stays at a goal whose reward is given again and again.
    """

    def __init__(self, seen: Survey, agents: Collection[Any]) -> None:
        self.survey, chosen = seen, set(agents)
        own = np.array([step.agent in chosen for step in seen.log])
        self.steps = [step for step in seen.log if step.agent in chosen]
        self.random = np.flatnonzero(own) < seen.at_random
        self.random |= not self.random.any()
        self.columns: list[int] = seen.columns[next(iter(agents))].tolist()
        self.before, self.after, self.reward, self.terminated, self.length, self.clock = (
            np.array([getattr(step, name) for step in self.steps])
            for name in ("obs", "next_obs", "reward", "terminated", "length", "clock")
        )
        self.x = np.array([seen.rows[number] for number in self.before])
        self.goal_distances = [seen.goal_distances[agent] for agent in agents]
        self._judge_rewards()

    def _judge_rewards(self) -> None:
        reward, terminated = self.reward, self.terminated
        ordinary = reward[self.random & ~terminated]
        ordinary = ordinary if len(ordinary) else reward
        self.usual = bar = float(np.median(ordinary))
        self.dense = bool(np.mean(ordinary == self.usual) < _USUAL_FRACTION)
        bar += self.dense * _PRIZE * ordinary.std()
        self.graded = self.dense and not (reward > bar).any()
        if self.graded:
            bar = np.nextafter(np.quantile(reward, 1 - _BEST_FRACTION), self.usual)
        last = self.length == self.length.max()
        self.ended = terminated & ~(last & (np.sum(last & terminated) > 1))
        self.rewarded = (reward > bar) | (self.ended & (reward >= self.usual) & (self.usual < 0))
        self.failed = self.ended & ~self.rewarded
        per_step = ordinary.std() if self.dense else abs(self.usual)
        prize = np.abs(reward[self.rewarded | self.failed] - self.usual).max(initial=0)
        horizon = min(int(self.length.max()), _HORIZON)
        self.reward_scale = float(max(per_step * horizon, prize) or np.ptp(reward) or 1.0)
        # A goal that ends nothing can be rewarded on every step.
        by_agent = np.argsort([str(step.agent) for step in self.steps], kind="stable")
        rewarded = self.rewarded[by_agent]
        lasts = (rewarded[1:] & rewarded[:-1]).sum() > rewarded.sum() / 2
        self.goal_value = float(prize * horizon if lasts and not self.graded else self.reward_scale)

    @cached_property
    def stochastic(self) -> bool:
        """Whether one action in one place often had several outcomes."""
        outcomes: dict[Any, list[Any]] = {}
        for step in self.steps:
            outcome = step.next_obs, step.reward
            outcomes.setdefault((step.obs, as_key(step.action)), []).append(outcome)
        repeated = [len(set(after)) > 1 for after in outcomes.values() if len(after) > 3]
        return sum(repeated) > len(repeated) / 2

    @cached_property
    def varied(self) -> np.ndarray:
        """The columns of `x` that random play changed."""
        return np.flatnonzero(np.ptp(self.x[self.random], axis=0))

    @cached_property
    def steps_left(self) -> np.ndarray:
        """The steps from each one to its episode's next rewarded step, or infinity."""
        left = np.empty(len(self.steps))
        later: dict[Any, float] = {}
        for i, step in reversed(list(enumerate(self.steps))):
            episode = step.seed, step.agent
            left[i] = later[episode] = 0 if self.rewarded[i] else later.get(episode, np.inf) + 1
        return left

    @cached_property
    def changes(self) -> np.ndarray:
        """How `x` changed in a sample of the steps after which the episode went on."""
        going = sample(np.flatnonzero(~self.terminated & ~self.rewarded))
        after = np.reshape([self.survey.rows[i] for i in self.after[going]], self.x[going].shape)
        return after - self.x[going]

    @cached_property
    def team_reward(self) -> np.ndarray:
        """For each step, the mean reward of all agents that stepped with it."""
        clocks, rewards = np.transpose([(step.clock, step.reward) for step in self.survey.log])
        clocks = clocks.astype(int)
        return np.bincount(clocks, rewards)[self.clock] / np.bincount(clocks)[self.clock]

    def rings(self) -> list[list[int]]:
        """The observations from which rewarded steps were taken, those one seen move from
        them, and so on. It counts moves alone: no reward, action or probability enters."""
        sources: dict[int, set[int]] = {}
        for step in self.steps:
            if not step.terminated:
                sources.setdefault(step.next_obs, set()).add(step.obs)
        ring, rings = set(self.before[self.rewarded].tolist()), []
        reached = set(ring)
        while ring:
            rings.append(sorted(ring))
            ring = {before for after in ring for before in sources.get(after, ())} - reached
            reached |= ring
        return rings


def sample(rows: np.ndarray) -> np.ndarray:
    """Enough of the rows to estimate from, evenly spread."""
    return rows[:: len(rows) // _SAMPLE + 1]


def correlation(columns: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Pearson's r of each column with `target`; 0 where either is constant."""
    columns, target = columns - columns.mean(axis=0, dtype=float), target - target.mean(dtype=float)
    norms = np.linalg.norm(columns, axis=0) * np.linalg.norm(target)
    return np.divide(target @ columns, norms, out=np.zeros(columns.shape[1]), where=norms > 1e-9)
