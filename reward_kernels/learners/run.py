"""The record of one training run, and the log that a learner on a live env fills to make one."""

import functools
import inspect
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.interaction.metrics import EpisodeStatistics
from reward_kernels.rewards.reward import ENV, Reward


class Policy(Protocol):
    """What a learner has learned.

    The policy of a user's own learner may take only ``(obs, info, agent)``, and lack `reset`.
    Those of the built-in learners also have ``save(path)``, for `load_policy`.
    """

    def __call__(
        self, obs: Any, info: Any = None, agent: Any = None, deterministic: bool | None = None
    ) -> Any:
        """The action of `agent`. With ``deterministic=None``, the learner chooses how to act."""

    def reset(self) -> None:
        """Begin an episode. This does nothing where the policy has no memory."""


def acting(policy: Any, deterministic: bool | None) -> Callable[..., Any]:
    """`policy` as it acts in the evaluation, which its `evaluation_deterministic` may say."""
    if deterministic is None:
        deterministic = getattr(policy, "evaluation_deterministic", None)
    if deterministic is None:
        return policy
    accepted = inspect.signature(policy).parameters
    if "deterministic" in accepted or any(p.kind is p.VAR_KEYWORD for p in accepted.values()):
        return functools.partial(policy, deterministic=deterministic)
    if not deterministic:
        raise InputError(
            "Evaluation(deterministic=False) asks for sampled actions, and this learner's policy "
            "takes no argument named deterministic. Leave it at None."
        )
    return policy


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """One training run. Each array has one entry per finished episode.

    Attributes:
        returns: The env's own reward, summed over the episode: the mean over the scored agents.
        lengths: The episode's steps; in an AEC env, the most turns that one agent took.
        terminated: Whether the episode ended by itself, not at a time limit.
        terms: Each term's reward, as `returns` is counted. The env's own is under "env".
        incentive: The sum of the absolute values of the terms' rewards.
        metrics: Each metric that the env declares: its mean over the infos that reported it.
            A flag (a metric of bools, or one named "is_success" or "success") counts by its last
            value instead, averaged over the scored agents.
        ends: The env steps taken, over all copies, when the episode ended.
        steps: The env steps taken in all.
        step_budget: The steps that the whole run is allowed. SB3 finishes its last rollout.
        progress: The fraction of the training run that has been trained; 1 when it is over.
        reward: The reward that the learner received.
        policy: ``policy(obs, info, agent)`` gives the learned action.
        path: The backend: "compiled", "arrays" or "live".
        why: The reason for that backend.
        budget_unit: What the learner's budget counts: "episodes" or "steps".
        metric_means: Each declared metric's mean over the infos that reported it, flags too.
        evaluation: How the trained policy played the unshaped env, if it was evaluated.
        step_cost: What an env step costs, in compiled tabular steps, if the learner declares it.
            A study gives cheaper runs more seeds and more finalists.
    """

    returns: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray
    terms: Mapping[str, np.ndarray]
    incentive: np.ndarray
    metrics: Mapping[str, np.ndarray]
    ends: np.ndarray
    steps: int
    step_budget: int
    progress: float
    reward: Reward
    policy: Policy
    path: str = "live"
    why: str = "the learner steps the env itself"
    budget_unit: str = "episodes"
    metric_means: Mapping[str, np.ndarray] = field(default_factory=dict)
    evaluation: Any = None
    step_cost: float | None = None

    def __repr__(self) -> str:
        return f"Run({len(self.returns)} episodes, {self.steps} steps, {self.path}: {self.why})"


class EpisodeLog:
    """Collects finished episodes into a `Run`.

    Args:
        scored: The agents whose mean is recorded; None for all that took part.
        metrics: The names that the env declares.
    """

    def __init__(self, scored: Collection[Hashable] | None, metrics: Sequence[str]) -> None:
        self._scored, self._metrics = scored, metrics
        self._rows: list[tuple[float, int, bool, float, int]] = []
        self._terms: list[dict[str, float]] = []
        self._means: list[list[float]] = []
        self._flags: dict[str, list[float]] = {name: [] for name in metrics}

    def __len__(self) -> int:
        return len(self._rows)

    def begin(self) -> EpisodeStatistics:
        """A new episode, to fill and then pass to `finish`. Several may be open at once."""
        return EpisodeStatistics(self._scored, self._metrics)

    def finish(
        self, episode: EpisodeStatistics, *, length: int, terminated: bool, end: int
    ) -> None:
        """Record an episode that ended after `end` env steps of the training run."""
        n = len(episode.returns) or 1
        mean_return = sum(episode.returns.values()) / n
        self._rows.append((mean_return, length, terminated, episode.incentive / n, end))
        self._terms.append({name: total / n for name, total in episode.terms.items()})
        tallies = episode.metrics.values()
        self._means.append([total / count if count else np.nan for total, count in tallies])
        self._flags = {name: past for name, past in self._flags.items() if name in episode.flags}
        for name, past in self._flags.items():
            last = episode.flags[name].values()
            past.append(sum(last) / len(last) if last else np.nan)

    def run(self, reward: Reward, **rest: Any) -> Run:
        """The episodes so far. `rest` gives the fields of `Run` from `steps` on."""
        returns, lengths, terminated, incentive, ends = np.reshape(self._rows, (-1, 5)).T
        names = [ENV, *reward.names(), *(name for sums in self._terms for name in sums)]
        columns = np.reshape(self._means, (len(self), len(self._metrics))).T
        means = dict(zip(self._metrics, columns, strict=True))
        return Run(
            returns=returns,
            lengths=lengths.astype(np.int64),
            terminated=terminated.astype(bool),
            terms={
                name: np.array([sums.get(name, 0.0) for sums in self._terms])
                for name in dict.fromkeys(names)
            },
            incentive=incentive,
            metrics=means | {name: np.array(past) for name, past in self._flags.items()},
            metric_means=means,
            ends=ends.astype(np.int64),
            reward=reward,
            **rest,
        )
