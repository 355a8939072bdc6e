"""The hyperparameters of one training run of tabular Q, as every backend reads them."""

import math
from typing import NamedTuple

import numpy as np

RESET_POOL = 4096


class Settings(NamedTuple):
    """A `QLearning`'s fields as plain numbers, with the training run's seed.

    Attributes:
        max_length: The most steps of an episode, by the learner's limit or the env's.
        cut: The step at which the learner truncates, if the env has not applied its own limit.
    """

    alpha: float
    gamma: float
    epsilon: float
    epsilon_decay: float
    initial_q: float
    episodes: int
    max_length: int
    cut: int
    seed: int
    pooled_resets: bool = False

    @property
    def step_budget(self) -> int:
        """The most steps that the training run could take."""
        return self.episodes * self.max_length

    def pause_at(self, until: float, max_steps: int | None) -> tuple[int, int]:
        """The episodes and the steps after which `Training.advance` starts no new episode."""
        episodes = min(math.ceil(until * self.episodes - 1e-9), self.episodes)
        return episodes, self.episodes * self.cut if max_steps is None else max_steps

    def reset_seeds(self) -> np.ndarray:
        """The seed of each episode's reset: from the pool that tables keep, or from beyond it."""
        low, high = (0, RESET_POOL) if self.pooled_resets else (RESET_POOL, 2**31)
        return np.random.default_rng(self.seed).integers(low, high, self.episodes)
