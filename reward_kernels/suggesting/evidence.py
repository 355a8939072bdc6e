"""What the steps of some agents say about their env: where it pays, and on what scale."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np

from reward_kernels.rewards.steps import as_key
from reward_kernels.suggesting.exploring import Exploration

# A reward is dense if no one amount is paid on this share of steps.
_USUAL_SHARE = 0.5
_BEST_SHARE = 0.02
# How many steps count at a discount of 0.99.
_HORIZON = 100
_SAMPLE = 5000


class Evidence:
    """The logged steps of `agents`, whose observations are alike. Arrays have a row per step.

    Attributes:
        x: The kept entries of the observation before the step; `columns` tells which they are.
        random: Whether the step was one of uniformly random play.
        usual: The median reward.
        dense: Whether rewards vary from step to step, with none that is usual.
        paid: Whether the step paid more than is usual, or ended an episode in which steps cost.
        failed: Whether it ended the episode in another way, before any hidden time limit.
        stake: About how much good play earns over bad, within the discount's horizon.
    """

    def __init__(self, seen: Exploration, agents: Collection[Any]) -> None:
        self.seen, self.few_states, chosen = seen, seen.recurring, set(agents)
        own = np.array([step.agent in chosen for step in seen.log])
        self.steps = [step for step in seen.log if step.agent in chosen]
        self.random = np.flatnonzero(own) < seen.at_random
        self.random |= not self.random.any()
        self.columns: list[int] = seen.columns[next(iter(agents))].tolist()
        self.before, self.after, self.reward, self.terminated, self.length, self.clock = (
            np.array([getattr(step, name) for step in self.steps])
            for name in ("before", "after", "reward", "terminated", "length", "clock")
        )
        self.x = np.array([seen.rows[number] for number in self.before])
        reward, ended = self.reward, self.terminated
        self.usual = float(np.median(reward[self.random]))
        self.dense = bool(np.mean(reward[self.random] == self.usual) < _USUAL_SHARE)
        bar = np.quantile(reward, 1 - _BEST_SHARE) if self.dense else self.usual
        self.paid = (reward > bar) | (ended & (reward >= self.usual) & (self.usual < 0))
        last = self.length == self.length.max()
        timed_out = last & (np.sum(last & ended) > 1)
        self.paid &= ~timed_out | (reward > bar)
        self.failed = ended & ~self.paid & ~timed_out
        per_step = reward[self.random].std() if self.dense else abs(self.usual)
        prize = np.abs(reward[self.paid | self.failed] - self.usual).max(initial=0)
        horizon = min(int(self.length.max()), _HORIZON)
        self.stake = float(max(per_step * horizon, prize) or np.ptp(reward) or 1.0)

    @cached_property
    def chancy(self) -> bool:
        """Whether one action in one place mostly had several outcomes."""
        outcomes: dict[Any, list[int]] = {}
        for step in self.steps:
            outcomes.setdefault((step.before, as_key(step.action)), []).append(step.after)
        repeated = [len(set(after)) > 1 for after in outcomes.values() if len(after) > 3]
        return sum(repeated) > len(repeated) / 2

    @cached_property
    def varied(self) -> np.ndarray:
        """The columns of `x` that random play changed."""
        return np.flatnonzero(np.ptp(self.x[self.random], axis=0))

    @cached_property
    def paying(self) -> np.ndarray:
        """The rows of `x` that were paid. Episodes of one seed are alike, so each gives one."""
        first = {(self.steps[i].seed, self.steps[i].agent): i for i in np.flatnonzero(self.paid)}
        return self.x[list(first.values())]

    @cached_property
    def changes(self) -> np.ndarray:
        """How `x` changed in a sample of the steps after which the episode went on."""
        going = np.flatnonzero(~self.terminated & ~self.paid)[:: len(self.x) // _SAMPLE + 1]
        after = np.reshape([self.seen.rows[i] for i in self.after[going]], self.x[going].shape)
        return after - self.x[going]

    @cached_property
    def team_reward(self) -> np.ndarray:
        """For each step, the mean reward of all agents that stepped with it."""
        clocks, rewards = np.transpose([(step.clock, step.reward) for step in self.seen.log])
        clocks = clocks.astype(int)
        return np.bincount(clocks, rewards)[self.clock] / np.bincount(clocks)[self.clock]

    def rings(self, steps: np.ndarray) -> list[list[int]]:
        """The observations from which the chosen steps were taken, those one seen move from
        them, and so on. It counts moves alone: no reward, action or chance enters."""
        sources: dict[int, set[int]] = {}
        going = ~self.terminated
        for before, after in zip(
            *(a[going].tolist() for a in (self.before, self.after)), strict=True
        ):
            sources.setdefault(after, set()).add(before)
        ring, rings = set(self.before[steps].tolist()), []
        reached = set(ring)
        while ring:
            rings.append(sorted(ring))
            ring = {before for after in ring for before in sources.get(after, ())} - reached
            reached |= ring
        return rings


def correlation(columns: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Pearson's r of each column with `target`; 0 where either is constant."""
    columns, target = columns - columns.mean(axis=0), target - target.mean()
    norms = np.linalg.norm(columns, axis=0) * np.linalg.norm(target)
    return np.divide(target @ columns, norms, out=np.zeros(columns.shape[1]), where=norms > 1e-9)
