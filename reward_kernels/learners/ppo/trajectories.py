"""The rewards of a rollout's rows, and the links that join each agent's rows into episodes.

A slot is one agent in one copy of the env. Slots need not act together or equally often, since
each row names the next row of its own slot.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from reward_kernels.learners.ppo.compiling import compiled
from reward_kernels.learners.ppo.normalization import Moments, add_sample, scaled

# In `next_rows`: the episode terminated, or the row has no successor and only provides a value.
TERMINAL, OPEN = -1, -2
# In `last_rows`: the slot has no action that waits for its outcome.
IDLE = -1


class Trajectories(NamedTuple):
    """Two columns of the rollout's table, and the state of each slot."""

    rewards: np.ndarray
    next_rows: np.ndarray
    last_rows: np.ndarray  # Each slot's latest row.
    returns: np.ndarray  # Each slot's discounted return, whose variance scales the rewards.
    moments: Moments

    @classmethod
    def empty(cls, capacity: int, slots: int) -> Self:
        """Room for `capacity` rows, with every slot idle."""
        return cls(
            np.zeros(capacity),
            np.full(capacity, OPEN, np.int64),
            np.full(slots, IDLE, np.int64),
            np.zeros(slots),
            Moments.initial(1),
        )


@compiled
def link(trajectories: Trajectories, slots: np.ndarray, start: int) -> None:
    """Make the rows from `start` the latest rows of `slots`."""
    for i, slot in enumerate(slots):
        row, last = start + i, trajectories.last_rows[slot]
        if last != IDLE:
            trajectories.next_rows[last] = row
        trajectories.last_rows[slot] = row
        trajectories.next_rows[row], trajectories.rewards[row] = OPEN, 0.0


@compiled
def add_rewards(
    trajectories: Trajectories, slots: np.ndarray, rewards: np.ndarray, gamma: float, scale: bool
) -> bool:
    """Credit each slot's latest row, scaled as by `VecNormalize` if `scale` is set.

    Idle slots are skipped. Returns False, having changed nothing, if a reward is not finite.
    """
    last_rows, returns, moments = trajectories.last_rows, trajectories.returns, trajectories.moments
    for i, slot in enumerate(slots):
        if last_rows[slot] != IDLE and not math.isfinite(rewards[i]):
            return False
    for i, slot in enumerate(slots):
        if last_rows[slot] != IDLE and scale:
            returns[slot] = gamma * returns[slot] + rewards[i]
            add_sample(moments, returns[slot : slot + 1])
    for i, slot in enumerate(slots):
        if last_rows[slot] != IDLE:
            reward = scaled(rewards[i], moments.var[0]) if scale else rewards[i]
            trajectories.rewards[last_rows[slot]] += reward
    return True
