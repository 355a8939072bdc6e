"""Episode statistics: its returns, its terms, and the metrics that its infos report."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from reward_kernels.rewards.clock import SUCCESS_KEYS
from reward_kernels.rewards.reward import ENV
from reward_kernels.wrappers.batches import split_infos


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
        if self.metrics:
            self.add_metrics(agent, info)

    def add_metrics(self, agent: Hashable, info: Mapping[str, Any]) -> None:
        """Count only the metrics of one step of one agent."""
        for name, tally in self.metrics.items():
            if name in info:
                tally[0] += info[name]
                tally[1] += 1
                if name in self.flags and is_flag(name, info[name]):
                    self.flags[name][agent] = float(info[name])
                else:
                    self.flags.pop(name, None)


class CopyStatistics:
    """The episodes in progress in a shaped vector env's copies, summed as arrays.

    Args:
        count: How many copies there are.
        begin: Gives the statistics of a new episode.
    """

    def __init__(self, count: int, begin: Callable[[], EpisodeStatistics]) -> None:
        self._begin, self._episodes = begin, [begin() for _ in range(count)]
        self._returns, self._incentives, self._lengths = np.zeros((3, count))
        self._terms: dict[str, np.ndarray] = {}

    def add(self, infos: Mapping[str, Any], copies: np.ndarray | None = None) -> None:
        """Count one step of `copies`, or of all. The others have only been reset."""
        self._returns += infos["env_reward"]
        self._lengths[slice(None) if copies is None else copies] += 1
        terms = infos["reward_terms"]
        for name, amounts in terms.items():
            if f"_{name}" in terms:
                self._terms[name] = self._terms.get(name, 0.0) + amounts
                if name != ENV:
                    self._incentives += np.abs(amounts)
        if self._episodes[0].metrics:
            own = split_infos(infos, len(self._episodes))
            for i in range(len(own)) if copies is None else copies:
                self._episodes[i].add_metrics(None, own[i].get("final_info", own[i]))

    def take(self, copy: int) -> tuple[EpisodeStatistics, int]:
        """A copy's episode and its length. The copy begins another."""
        episode, self._episodes[copy] = self._episodes[copy], self._begin()
        episode.returns[None], episode.incentive = self._returns[copy], self._incentives[copy]
        episode.terms = {name: sums[copy] for name, sums in self._terms.items()}
        length = int(self._lengths[copy])
        for sums in (self._returns, self._incentives, self._lengths, *self._terms.values()):
            sums[copy] = 0
        return episode, length
