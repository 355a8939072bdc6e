"""What a worker does: train a candidate on some seeds, and score the runs."""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from reward_kernels.auditing.auditor import Auditor
from reward_kernels.auditing.findings import joined
from reward_kernels.auditing.scored import Scores
from reward_kernels.core.errors import InputError, describe
from reward_kernels.interaction.task import Task
from reward_kernels.interaction.time_limits import DEFAULT_MAX_LENGTH
from reward_kernels.learners.evaluation import Evaluation, evaluated
from reward_kernels.learners.run import Run
from reward_kernels.learners.training import Learner, Training
from reward_kernels.rewards.reward import Reward
from reward_kernels.search.curves import curve
from reward_kernels.search.limits import Limit
from reward_kernels.search.objectives import LENGTHS, Objective
from reward_kernels.search.study import Params, Study

CURVE_POINTS = 50
_CHECKS = 40
_RECENT = 10


class Patience(NamedTuple):
    """When to prune a training run whose reward makes it avoid finishing its episodes.

    Attributes:
        steps: No run is pruned before it has taken this many. Over several envs, their sum.
        bar: The baseline's score on the first objective, if it is one that a trial must reach.
        by_env: Each env's own pair, where there are several.
    """

    steps: int
    bar: float | None
    by_env: Sequence[Sequence[Any]] = ()

    def on(self, env: int) -> "Patience":
        """The patience with a lifetime on one of the study's envs."""
        return Patience(*self.by_env[env]) if self.by_env else self

    def is_exhausted(self, run: Run, first: Objective) -> bool:
        """Whether a run that is past `steps` should be pruned.

        Many steps alone prove nothing, since a good run is long where mistakes end episodes.
        """
        lengths, ended = run.lengths[-_RECENT:], run.terminated[-_RECENT:]
        stalls = lengths[~ended].sum() > lengths[ended].sum()
        is_endless = stalls and lengths.max() >= DEFAULT_MAX_LENGTH
        if self.bar is None:
            return is_endless
        loss = first.sign * (first(run) - self.bar)
        drags_on = stalls or first.name in LENGTHS
        return (drags_on and loss > 0) or (is_endless and loss >= 0)


class AuditRequest(NamedTuple):
    """The arguments of a finalist's audit. `scores` are its own and the baseline's."""

    objectives: Sequence[Objective]
    constraints: Sequence[Limit]
    steps: int
    scores: Scores


@dataclass(frozen=True)
class Job:
    """Lifetimes of one candidate, one for each seed.

    Attributes:
        baseline: Whether `params` are of the baseline's space, not the study's.
        until: The share of each lifetime to train.
        paused_as: A name under which the worker keeps unfinished lifetimes, for a later job with
            that name to go on.
        pauses: The `until` of each earlier job of that name. Lifetimes that were lost are trained
            through these again, to the same result.
        forget: Names of paused lifetimes that will not be needed again.
        reported: Whether its figures will be reported, so that resets must be fresh.
        tie_breaks: More figures to take of each run, which never prolong it.
        detailed: Whether to describe each run, for the pilot and the report.
        unshaped: Whether to train the candidate's learner on the env's own reward.
        evaluation: How to evaluate each trained policy, if at all.
        audit: If given, the candidate's reward is audited, and nothing is trained.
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


@dataclass
class Outcome:
    """What came of a `Job`, as data that JSON can hold.

    Attributes:
        values: For each seed, each objective's figure: the mean over the study's envs.
        by_env: For each seed and env, the same, where there are several envs.
        steps: The env steps of these lifetimes so far.
        progress: 1, or how far the lifetime had come that was given up; later seeds are skipped.
        tie_costs: For each seed, each tie-break's figure, turned so that less is better.
        settled: Whether the figures are those of whole lifetimes, though the job asked for less.
        error: Why the job failed, if it did.
        audit: What an audit found.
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
    details: list[dict[str, Any]] = field(default_factory=list)
    audit: dict[str, Any] | None = None


class Scorer:
    """Runs jobs of one study, and keeps its tables and paused lifetimes between them."""

    def __init__(self, study: Study) -> None:
        self.tasks = [Task(env, study.agents) for env in study.envs]
        spaces = {False: study.space(), True: study.baseline_space()}
        # Successive jobs often train one candidate, and then share what was computed for it.
        self._candidate = lru_cache(1)(lambda base, items: spaces[base].at(dict(items)))
        self._paused: dict[Hashable, dict[tuple[int, int], Training]] = {}
        self._auditors: list[Auditor] = []

    def __call__(self, job: Job) -> Outcome:
        started, outcome = time.perf_counter(), Outcome()
        for name in job.forget:
            for lifetime in self._paused.pop(name, {}).values():
                lifetime.close()
        try:
            reward, learner = self._candidate(job.baseline, tuple(job.params.items()))
            if job.audit:
                self._audit(reward, learner.gamma, job.audit, outcome)
            else:
                self._score(Reward() if job.unshaped else reward, learner, job, outcome)
        except Exception as error:
            outcome.error = str(error) if isinstance(error, InputError) else describe(error)
        outcome.seconds = time.perf_counter() - started
        return outcome

    def _audit(self, reward: Reward, gamma: float, asked: AuditRequest, outcome: Outcome) -> None:
        self._auditors = self._auditors or [
            Auditor(task, asked.objectives, constraints=asked.constraints) for task in self.tasks
        ]
        before = sum(auditor.spent for auditor in self._auditors)
        audits = [one.audit(reward, gamma, asked.steps, asked.scores) for one in self._auditors]
        outcome.audit = joined(audits).as_data()
        outcome.steps = sum(auditor.spent for auditor in self._auditors) - before

    def _score(self, reward: Reward, learner: Learner, job: Job, outcome: Outcome) -> None:
        paused = self._paused.pop(job.paused_as, {})
        for seed in job.seeds:
            runs = []
            for env, task in enumerate(self.tasks):
                task.searching = not job.reported
                patience = job.patience and job.patience.on(env)
                scored = partial(_scorable, job=job, task=task, seed=seed, learner=learner)
                if (lifetime := paused.pop((seed, env), None)) is None:
                    lifetime = learner.start(task, reward, seed)
                    for until in job.pauses:
                        _train(lifetime, replace(job, until=until), patience, scored)
                run, given_up = _train(lifetime, job, patience, scored)
                run = scored(run)
                if job.paused_as is not None and job.until < 1 and not given_up:
                    self._paused.setdefault(job.paused_as, {})[seed, env] = lifetime
                else:
                    lifetime.close()
                if given_up:
                    outcome.progress = min(outcome.progress, run.progress)
                runs.append(run)
            _add(runs, job, outcome)
            if outcome.progress < 1:
                return


def _add(runs: list[Run], job: Job, outcome: Outcome) -> None:
    """Record one seed's runs, one for each env."""
    values = [[objective(run) for objective in job.objectives] for run in runs]
    costs = [[one.sign * one(run) for one in job.tie_breaks] for run in runs]
    outcome.values.append(_means(values))
    outcome.tie_costs.append(_means(costs))
    if len(runs) > 1:
        outcome.by_env.append(values)
    outcome.steps += sum(run.steps for run in runs)
    slowest = max(runs, key=lambda run: (run.path != "compiled", run.path != "arrays"))
    outcome.path, outcome.why = slowest.path, slowest.why
    outcome.settled &= all(one.is_settled(run) for one in job.objectives for run in runs)
    if job.detailed:
        outcome.details.append(_joined([_details(run) for run in runs]))


def _means(rows: list[Any]) -> list[float]:
    return [sum(column) / len(rows) for column in zip(*rows, strict=True)]


def _scorable(run: Run, job: Job, task: Task, seed: int, learner: Learner) -> Run:
    return evaluated(run, task, job.evaluation, seed, learner) if job.evaluation else run


def _train(
    lifetime: Training, job: Job, patience: Patience | None, scored: Callable[[Run], Run]
) -> tuple[Run, bool]:
    """Train until the job's scores are known. Also tells whether the run was pruned."""
    first = job.objectives[0]
    may_settle = not job.detailed and all(
        objective.name in ("steps_to_threshold", "terms") for objective in job.objectives
    )
    stages = np.linspace(0, job.until, _CHECKS + 1)[1:].tolist() if may_settle else [job.until]
    max_steps = patience and patience.steps
    for until in stages:
        run = lifetime.advance(until, max_steps)
        while patience and max_steps and run.progress < until - 1e-9 and run.steps >= max_steps:
            if patience.is_exhausted(scored(run) if first.needs_evaluation else run, first):
                return run, True
            max_steps *= 2
            run = lifetime.advance(until, max_steps)
        if all(objective.is_settled(run) for objective in job.objectives):
            break
    # A short rung may see no episode end, and has no figures until one does.
    while job.tie_breaks and not len(run.returns) and run.progress < 1:
        run = lifetime.advance(min(2 * run.progress, 1.0))
    return run, False


def _details(run: Run) -> dict[str, Any]:
    """A run in brief: its learning curves, its terms' rewards, and how its episodes end."""

    def rounded_curve(values: np.ndarray) -> list[float]:
        points = curve(run, values, CURVE_POINTS) if len(values) else []
        return [float(f"{point:.5g}") for point in points]

    ended = run.returns[run.terminated]
    return {
        "episodes": len(run.returns),
        "steps": [run.steps],
        "is_deep": run.budget_unit == "steps" and callable(run.policy),
        "growth": run.step_budget / max(run.steps, 1),
        "returns": rounded_curve(run.returns),
        "lengths": rounded_curve(run.lengths),
        "first_returns": run.returns[:1].tolist(),
        "first_lengths": run.lengths[:1].tolist(),
        "paid": {name: float(np.abs(paid).sum()) for name, paid in run.terms.items()},
        "terminated": len(ended),
        "terminal_returns": [float(ended.min()), float(ended.max())] if len(ended) else None,
    }


def _joined(details: list[dict[str, Any]]) -> dict[str, Any]:
    """The details of one seed's runs on several envs, as those of one run."""
    seen = [one for one in details if one["episodes"]] or details
    ends = [end for one in seen for end in one["terminal_returns"] or ()]
    names = dict.fromkeys(name for one in seen for name in one["paid"])
    return {
        **{key: sum(one[key] for one in seen) for key in ("episodes", "terminated")},
        **{key: _means([one[key] for one in seen]) for key in ("returns", "lengths")},
        **{key: details[0][key] for key in ("is_deep", "growth")},
        **{key: _means([one[key] for one in seen]) for key in ("first_returns", "first_lengths")},
        "steps": [steps for one in details for steps in one["steps"]],
        "paid": {name: sum(one["paid"].get(name, 0) for one in seen) / len(seen) for name in names},
        "terminal_returns": [min(ends), max(ends)] if ends else None,
    }
