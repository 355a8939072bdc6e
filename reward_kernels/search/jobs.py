"""What is sent to a worker, and what it sends back."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from reward_kernels.auditing.scored import Scores
from reward_kernels.learners.evaluation import Evaluation
from reward_kernels.search.limits import Limit
from reward_kernels.search.objectives import Objective
from reward_kernels.search.packed_policy import PackedPolicy
from reward_kernels.search.pruning import Patience
from reward_kernels.search.run_curves import RunCurves
from reward_kernels.search.run_summary import RunSummary
from reward_kernels.search.space import Params
from reward_kernels.search.video import Video


class AuditRequest(NamedTuple):
    """The arguments of a finalist's audit. `scores` are its own and the baseline's."""

    objectives: Sequence[Objective]
    constraints: Sequence[Limit]
    steps: int
    scores: Scores
    is_second: bool = False


@dataclass(frozen=True)
class Job:
    """Training runs of one candidate, one for each seed.

    Attributes:
        baseline: Whether `params` are of the baseline's space, not the study's.
        until: The fraction of each training run to train.
        paused_as: A name under which the worker keeps unfinished runs, for a later job with that
            name to continue.
        pauses: The `until` of each earlier job of that name. Runs that were lost are trained
            through these again, to the same result.
        forget: Names of paused training runs that will not be needed again.
        reported: Whether its scores will be reported, so that resets must be fresh.
        tie_breaks: More scores to take of each run, which never prolong it.
        detailed: Whether to describe each run, for the pilot and the report.
        unshaped: Whether to train the candidate's learner on the env's own reward.
        evaluation: How to evaluate each trained policy, if at all.
        audit: If given, the candidate's reward is audited, and nothing is trained.
        bins: If not 0, each run's curves are recorded, in up to this many bins.
        wants_policy: Whether to train on one env only, and send the policy for no scores.
        env: Which of the study's envs that is.
        video: If given, this video is recorded, and nothing is trained.
        name: What learners call its training runs in their own logs.
        may_grow: Whether to keep its runs when they end, for a later job with more steps.
    """

    params: Params
    seeds: Sequence[int]
    objectives: Sequence[Objective]
    baseline: bool = False
    patience: Patience | None = None
    until: float = 1.0
    paused_as: Hashable | None = None
    pauses: Sequence[float] = ()
    forget: Sequence[Hashable] = ()
    tie_breaks: Sequence[Objective] = ()
    reported: bool = False
    detailed: bool = False
    unshaped: bool = False
    evaluation: Evaluation | None = None
    audit: AuditRequest | None = None
    bins: int = 0
    wants_policy: bool = False
    env: int = 0
    video: Video | None = None
    name: str = "pilot"
    may_grow: bool = False


@dataclass
class Outcome:
    """The result of a `Job`.

    Attributes:
        values: For each seed, each objective's score: the mean over the study's envs.
        by_env: For each seed and env, the same, where there are several envs.
        steps: The env steps of these training runs so far.
        progress: 1, or how far the training run had come that was pruned; later seeds are skipped.
        tie_costs: For each seed, each tie-break's score, signed so that lower is better.
        settled: Whether the scores are those of whole training runs, though the job asked for less.
        path, why, step_cost: Those of the slowest env's `Run`.
        details: For each seed, a summary of its runs, if the job asked for that.
        error: Why the job failed, if it did.
        audit: What an audit found.
        curves: Those of each run, if the job asked for them.
        versions: With detailed curves, the releases of the learner's and the env's packages.
        crossplay, agent_returns: For each seed of a detailed job, on the first env: the mean return
            against each opponent, and that of each agent.
        policy_returns: If a wanted policy has opponents, its return in each of some new episodes.
        has_policy: Whether the learner gave a policy.
        started_over: Whether a run that was to be lengthened had to train from its beginning.
        policy, gif: What a job asked for with `wants_policy` or `video`. The journal has neither.
    """

    values: list[list[float]] = field(default_factory=list)
    by_env: list[list[list[float]]] = field(default_factory=list)
    steps: int = 0
    progress: float = 1.0
    tie_costs: list[list[float]] = field(default_factory=list)
    settled: bool = True
    path: str = ""
    why: str = ""
    seconds: float = 0.0
    error: str | None = None
    details: list[RunSummary] = field(default_factory=list)
    audit: dict[str, Any] | None = None
    step_cost: float | None = None
    curves: list[RunCurves] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    crossplay: list[dict[str, float]] = field(default_factory=list)
    agent_returns: list[dict[str, float]] = field(default_factory=list)
    policy_returns: list[float] = field(default_factory=list)
    has_policy: bool = True
    started_over: bool = False
    policy: PackedPolicy | None = None
    gif: bytes | None = None

    @staticmethod
    def from_data(data: dict[str, Any]) -> "Outcome":
        """An outcome that was stored. Those from before runs declared a cost name a backend."""
        known = {"step_cost": {"compiled": 1, "arrays": 5000}.get(data["path"]), **data}
        return Outcome(**{**known, "details": [RunSummary(**one) for one in data["details"]]})
