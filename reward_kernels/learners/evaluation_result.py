"""The result of an evaluation, and the reduction of its infos to one value per episode."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.interaction.metrics import SUCCESS_KEYS

REDUCTIONS = ("last", "sum", "mean", "max", "min")
_ADDED_KEYS = frozenset({"env_reward", "reward_terms", "TimeLimit.truncated"})


class Series(NamedTuple):
    """Every value that the scored agents' infos held under one key.

    Attributes:
        trajectories: For each value, the number of its trajectory: one agent's part of one episode.
        values: The values. Those of one trajectory are in the order of its steps.
        is_flag: Whether they were all booleans.
    """

    trajectories: Sequence[int] | np.ndarray
    values: Sequence[float] | np.ndarray
    is_flag: bool


def numbers_in(info: Mapping[str, Any]) -> dict[str, bool | int | float]:
    """The entries of an env's info that are single numbers. NaN counts as not reported."""
    found = {}
    for key, value in info.items():
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        if isinstance(value, int | float) and value == value and key not in _ADDED_KEYS:
            found[key] = value
    return found


@dataclass(frozen=True, eq=False, repr=False)
class EvaluationResult:
    """The result of an `Evaluation`. Each array has one entry per episode.

    Attributes:
        returns: The env's own return, averaged over the scored agents.
        lengths: The episode's length in steps. In an AEC env, it is the most turns that one agent
            took.
        agent_returns: The return of each agent, scored or not. It is NaN where the agent took no
            part. The agent of a single-agent env is None.
        seeds: The seed of the episode's reset.
        path: The backend: "compiled" or "live".
        scored: The agents that are scored, or None for all.
        opponents: The index of the opponent that played, or None if the evaluation had no
            opponents.
    """

    returns: np.ndarray
    lengths: np.ndarray
    agent_returns: Mapping[Hashable, np.ndarray]
    seeds: np.ndarray
    path: str
    _series: Mapping[str, Series]
    _episode_of: np.ndarray  # By trajectory.
    _declared: Sequence[str] = ()
    opponents: np.ndarray | None = None
    scored: Collection[Hashable] | None = field(kw_only=True)

    @property
    def scored_returns(self) -> np.ndarray:
        """The `agent_returns` of the scored agents, with a row for each."""
        scored, each = self.scored, self.agent_returns.items()
        return np.array([own for agent, own in each if scored is None or agent in scored])

    @cached_property
    def metrics(self) -> dict[str, np.ndarray]:
        """The last value in each episode of every number that the env's infos held."""
        return {key: self.metric(key) for key in dict.fromkeys([*self._declared, *self._series])}

    def metric(self, key: str, over: str = "last") -> np.ndarray:
        """Reduces an info key over each agent's steps, and averages it over the scored agents.

        A flag or a sum that an agent never reports in an episode is 0. Any other value is averaged
        over the agents that report it, and is NaN if none does.

        Args:
            key: A key of the env's infos that holds a number or a flag.
            over: The reduction: ``"last"``, ``"sum"``, ``"mean"``, ``"max"`` or ``"min"``.

        Returns:
            An array with one value per episode.

        Raises:
            InputError: If no info held a number under `key`, and the env does not declare it.
        """
        if over not in REDUCTIONS:
            raise unknown("value of over", over, REDUCTIONS)
        if key not in self._series and key not in self._declared:
            raise self._never_reported(repr(key))
        series = self._series.get(key, Series([], [], False))
        reduced = _reduced(series, over, len(self._episode_of))
        if series.is_flag or over == "sum" or key in SUCCESS_KEYS:
            reduced[np.isnan(reduced)] = 0.0
        return mean_by_group(self._episode_of, reduced, len(self.returns))

    @property
    def successes(self) -> np.ndarray:
        """Each episode's last ``is_success`` or, if the env has no such key, ``success``."""
        for key in SUCCESS_KEYS:
            if key in self._series or key in self._declared:
                return self.metric(key)
        raise self._never_reported("'is_success' or 'success'")

    def _never_reported(self, what: str) -> InputError:
        return InputError(
            f"No info of the {len(self.returns)} evaluation episodes held a number under {what}. "
            f"The keys that did are {list(self._series)}. Report it on every step or, if it is "
            'rare, list it in the env\'s metadata["metrics"].'
        )

    def __repr__(self) -> str:
        mean = self.returns.mean()
        return f"EvaluationResult({len(self.returns)} episodes, mean return {mean:.4g})"


def mean_by_group(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The mean of the values in each of `count` groups, without NaNs; NaN for an empty group."""
    known = ~np.isnan(values)
    totals, sizes = (np.bincount(groups[known], x, count) for x in (values[known], None))
    return np.divide(totals, sizes, out=np.full(count, np.nan), where=sizes > 0)


def _reduced(series: Series, over: str, count: int) -> np.ndarray:
    """One value for each of `count` trajectories; NaN for one that reported nothing."""
    groups, values = np.asarray(series.trajectories, np.intp), np.asarray(series.values, float)
    if over == "mean":
        return mean_by_group(groups, values, count)
    if over == "sum":
        return np.bincount(groups, values, count).astype(float)
    if over == "last":
        latest = np.full(count, -1)
        np.maximum.at(latest, groups, np.arange(len(groups)))
        return np.append(values, np.nan)[latest]
    extremes = np.full(count, np.nan)
    (np.fmax if over == "max" else np.fmin).at(extremes, groups, values)
    return extremes
