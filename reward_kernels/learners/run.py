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
    """A trained policy: a function from an observation to an action.

    The policy of your own learner may take only ``(obs, info, agent)``, and may lack `reset`. The
    policies of the built-in learners also have ``save(path)``, for `load_policy`.
    """

    def __call__(
        self, obs: Any, info: Any = None, agent: Any = None, deterministic: bool | None = None
    ) -> Any:
        """Chooses an action.

        Args:
            obs: The agent's observation, as the env gave it.
            info: The agent's info, which may hold its action mask.
            agent: The agent's name, or None in a single-agent env.
            deterministic: Whether to take the best action or to sample one. With None, the learner
                chooses.

        Returns:
            The action.
        """

    def reset(self) -> None:
        """Starts an episode. This does nothing if the policy has no memory."""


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
    """The record of one training run. Each array has one entry per finished episode.

    Attributes:
        returns: The env's own return, averaged over the scored agents.
        lengths: The episode's length in steps. In an AEC env, it is the most turns that one agent
            took.
        terminated: Whether the episode reached a terminal state, rather than a time limit.
        terms: Each term's sum over the episode, averaged like `returns`. The env's weighted reward
            is under ``"env"``.
        incentive: The sum of the absolute values of the terms' rewards.
        metrics: For each metric that the env declares, its mean over the infos that reported it. A
            flag (a metric of bools, or one named ``"is_success"`` or ``"success"``) counts by its
            last value instead, averaged over the scored agents.
        ends: The number of env steps, over all copies, when the episode ended.
        steps: The total number of env steps.
        step_budget: The number of steps that the whole run may take. SB3 may exceed it to finish
            its last rollout.
        progress: The completed fraction of the training run. It is 1 at the end.
        reward: The reward that the learner received.
        policy: The trained policy, as ``policy(obs, info=None, agent=None, deterministic=None)``. A
            built-in learner's policy also has ``reset()`` and ``save(path)``.
        path: The backend: ``"compiled"``, ``"arrays"`` or ``"live"``.
        why: The reason that this backend was used.
        budget_unit: The unit of the learner's budget: ``"episodes"`` or ``"steps"``.
        metric_means: Each declared metric's mean over the infos that reported it, including flags.
        evaluation: The result of the `Evaluation`, or None without one. It has `returns`,
            `lengths`, `metrics` and `agent_returns`, with one entry per evaluation episode.
        step_cost: The cost of one env step in compiled tabular steps, if the learner declares it. A
            study gives cheaper runs more seeds and more finalists.

    Examples:
        >>> from reward_kernels import QLearning, train
        >>> run = train("CliffWalking-v1", None, QLearning(alpha=0.5), seed=0)
        >>> int(run.lengths[-1]), run.policy(36)
        (13, 0)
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
    """Collects the episodes of your own learner into a `Run`.

    Args:
        scored: The agents whose mean is recorded, such as ``task.scored``. None means all that took
            part.
        metrics: The info keys to record, such as ``task.metrics``.

    Examples:
        >>> log = EpisodeLog(scored=None, metrics=[])
        >>> episode = log.begin()
        >>> episode.add(None, {"env_reward": 1.0, "reward_terms": {"env": 1.0}})
        >>> log.finish(episode, length=1, terminated=True, end=1)
        >>> log.run(Reward(), steps=1, step_budget=1, progress=1.0, policy=None).returns
        array([1.])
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
        """Starts an episode. Several may be open at once.

        Returns:
            The episode's statistics. Call their ``add(agent, info)`` with each info of the shaped
            env, and then pass them to `finish`.
        """
        return EpisodeStatistics(self._scored, self._metrics)

    def finish(
        self, episode: EpisodeStatistics, *, length: int, terminated: bool, end: int
    ) -> None:
        """Records a finished episode.

        Args:
            episode: The statistics that `begin` returned.
            length: The episode's number of steps.
            terminated: Whether it reached a terminal state, rather than a time limit.
            end: The number of env steps in the training run so far.
        """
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
        """Builds the `Run` of the episodes so far.

        Args:
            reward: The reward that the learner received.
            **rest: The other fields of `Run`. `steps`, `step_budget`, `progress` and `policy` are
                required.

        Returns:
            The run.
        """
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
