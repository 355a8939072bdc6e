"""Summing up an episode: its returns, its terms, and the metrics that its infos report."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from reward_kernels.rewards.clock import SUCCESS_KEYS
from reward_kernels.rewards.reward import ENV


def is_flag(name: str, value: Any) -> bool:
    """Whether a metric's value, or array of values, is a flag. A flag counts once an episode."""
    return type(value) is bool or name in SUCCESS_KEYS or getattr(value, "dtype", None) == np.bool_


def reported_mean(values: np.ndarray) -> np.ndarray:
    """The mean over the last axis, which is the agents', of the values that are not NaN."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=-1) / np.sum(~np.isnan(values), axis=-1)


class EpisodeStatistics:
    """The sums of one episode in progress, read from a shaped env's infos."""

    def __init__(self, scored: Collection[Hashable] | None, metrics: Sequence[str]) -> None:
        self.scored = scored
        self.returns: dict[Hashable, float] = {}
        self.incentive = 0.0
        self.terms: dict[str, float] = {}
        self.metrics = {name: [0.0, 0] for name in metrics}
        # Each agent's last value of each metric that has been a flag so far.
        self.flags: dict[str, dict[Hashable, float]] = {name: {} for name in metrics}

    def add(self, agent: Hashable, info: Mapping[str, Any]) -> None:
        """Count one step of one agent."""
        if self.scored is not None and agent not in self.scored:
            return
        self.returns[agent] = self.returns.get(agent, 0.0) + info["env_reward"]
        terms = self.terms
        for name, amount in info["reward_terms"].items():
            terms[name] = terms.get(name, 0.0) + amount
            if name != ENV:
                self.incentive += abs(amount)
        for name, tally in self.metrics.items():
            if name in info:
                tally[0] += info[name]
                tally[1] += 1
                if name in self.flags and is_flag(name, info[name]):
                    self.flags[name][agent] = float(info[name])
                else:
                    self.flags.pop(name, None)
