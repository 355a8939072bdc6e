"""What a worker does: train a candidate on some seeds, and score the runs."""

import contextlib
import time
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from reward_kernels.auditing.auditor import Auditor
from reward_kernels.auditing.findings import joined
from reward_kernels.core.errors import InputError, message_of
from reward_kernels.core.values import Value
from reward_kernels.interaction.sides import for_scored
from reward_kernels.interaction.task import Task
from reward_kernels.learners.evaluation import evaluated
from reward_kernels.learners.run import Run
from reward_kernels.learners.training import Learner, Training, can_lengthen, can_pause
from reward_kernels.rewards.reward import Reward
from reward_kernels.search import crossplay, env_options, rivals, run_curves
from reward_kernels.search.jobs import AuditRequest, Job, Outcome
from reward_kernels.search.objectives import is_first_release
from reward_kernels.search.packages import versions_behind
from reward_kernels.search.packed_policy import PackedPolicy
from reward_kernels.search.pruning import Patience
from reward_kernels.search.run_summary import RunSummary, column_means
from reward_kernels.search.study import Study
from reward_kernels.wrappers.layering import layers

_CHECKS = 40
# The policy that a study hands back plays this many times an evaluation's episodes.
_LONGER = 10
# A worker keeps the tasks, with their tables, of this many settings of the env's options.
_KEPT_ENVS = 4


def scored_tasks(study: Study) -> list[Task]:
    """The tasks on which a study's candidates are scored."""
    try:
        return [Task(env, study.agents) for env in study.envs]
    except InputError as error:
        if not study.searches_env:
            raise
        raise InputError(
            "Candidates are scored on the env with the searched options left out, so each of "
            f"those needs a default. {error}"
        ) from error


class Scorer:
    """Runs jobs of one study, and keeps its tables and paused runs between them.

    Attributes:
        runs: The last job's runs on its last seed, one for each env.
    """

    def __init__(self, study: Study) -> None:
        self.tasks, self._space = scored_tasks(study), study.space()
        spaces = {False: self._space, True: study.baseline_space()}
        self._tasks_at = lru_cache(_KEPT_ENVS)(
            lambda items: env_options.candidate_tasks(self._space.envs_at(dict(items)), self.tasks)
        )
        # Successive jobs often train one candidate, and then share what was computed for it.
        self._candidate = lru_cache(1)(lambda base, items: spaces[base].at(dict(items)))
        self._paused: dict[Hashable, dict[tuple[int, int], Training]] = {}
        self._auditors: list[Auditor] = []
        self.runs: list[Run] = []

    def __call__(self, job: Job) -> Outcome:
        started, outcome, self.runs = time.perf_counter(), Outcome(), []
        # A job of no search's candidate comes after the search, whose paused runs are then over.
        for name in list(self._paused) if job.paused_as is None else job.forget:
            for training in self._paused.pop(name, {}).values():
                training.close()
        try:
            if job.video:
                outcome.gif = job.video.gif()
            else:
                self._run(job, outcome)
        except Exception as error:
            outcome.error = message_of(error)
        outcome.seconds = time.perf_counter() - started
        return outcome

    def with_probes(self) -> list[Task]:
        """The scored tasks, then a few candidates' own."""
        return [*self.tasks, *env_options.probe_tasks(self._space, self.tasks)]

    def _run(self, job: Job, outcome: Outcome) -> None:
        reward, learner = self._candidate(job.baseline, tuple(job.params.items()))
        reward = Reward() if job.unshaped else reward
        if job.audit:
            self._audit(reward, learner.gamma, job.audit, outcome)
        elif job.wants_policy:
            task, (seed,) = self._training_tasks(job)[job.env], job.seeds
            task.searching, task.run_name = not job.reported, job.name
            with contextlib.closing(_start(learner, task, reward, seed, job)) as training:
                self.runs = [run := training.advance()]
                outcome.policy, outcome.steps = PackedPolicy.of(run.policy), run.steps
                outcome.has_policy = callable(run.policy)
            played = self.tasks[job.env]
            outcome.policy_returns = _policy_returns(job, task, played, seed, learner, run)
        else:
            self._score(reward, learner, job, outcome)

    def _training_tasks(self, job: Job) -> list[Task]:
        """Unshaped training has the env's own reward, so it leaves the searched options out."""
        searched = () if job.baseline or job.unshaped else self._space.env_parameters
        items = tuple(item for item in job.params.items() if item[0] in searched)
        return self._tasks_at(items) if items else self.tasks

    def _audit(self, reward: Reward, gamma: float, asked: AuditRequest, outcome: Outcome) -> None:
        self._auditors = self._auditors or [
            Auditor(task, asked.objectives, constraints=asked.constraints) for task in self.tasks
        ]
        before = sum(auditor.spent for auditor in self._auditors)
        audits = [one.audit(reward, gamma, asked.steps, asked.scores) for one in self._auditors]
        audit = joined(audits)
        if self._space.env_parameters:
            audit = env_options.limited_to_terms(audit)
        outcome.audit = audit.as_data()
        outcome.steps = sum(auditor.spent for auditor in self._auditors) - before

    def _score(self, reward: Reward, learner: Learner, job: Job, outcome: Outcome) -> None:
        paused, tasks = self._paused.pop(job.paused_as, {}), self._training_tasks(job)
        jobs = [_on_env(job, env) for env in range(len(tasks))]
        for seed in job.seeds:
            self.runs, checkpoints = [], []
            for env, (task, played) in enumerate(zip(tasks, self.tasks, strict=True)):
                job = jobs[env]
                task.searching = played.searching = not job.reported
                task.run_name = job.name
                patience = job.patience and job.patience.on(env)
                if job.evaluation and not can_pause(learner):
                    patience = None  # A stopped run would have no policy to evaluate.
                scored = partial(_scorable, job, task, played, seed, learner)
                if (training := _continued(paused.pop((seed, env), None), job, learner)) is None:
                    training = _start(learner, task, reward, seed, job)
                    outcome.started_over = job.may_grow
                    for until in job.pauses:
                        _train(training, replace(job, until=until), patience, scored)
                if job.bins and job.detailed:
                    checkpoints.append(
                        self._checkpoints(training, job, task, played, seed, learner)
                    )
                run, pruned = _train(training, job, patience, scored)
                run = scored(run)
                if job.detailed and job.reported and env == 0:
                    _add_crossplay(run, job, task, played, seed, learner, outcome)
                may_go_on = job.until < 1 or (job.may_grow and can_lengthen(learner))
                if job.paused_as is not None and may_go_on and not pruned:
                    self._paused.setdefault(job.paused_as, {})[seed, env] = training
                else:
                    training.close()
                if pruned:
                    outcome.progress = min(outcome.progress, run.progress)
                self.runs.append(run)
            _add(self.runs, job, outcome, own_envs=bool(self._space.env_parameters))
            if job.bins:
                _add_curves(self.runs, checkpoints, job, seed, outcome)
            if outcome.progress < 1:
                return
        if job.bins and job.detailed:
            outcome.versions = _versions(learner, self.runs[0], tasks)

    def _checkpoints(
        self, training: Training, job: Job, trained: Task, played: Task, seed: int, learner: Learner
    ) -> list[run_curves.Row]:
        """A test run's scores during training. Together they play about one more evaluation."""
        if evaluation := job.evaluation:
            job = replace(job, evaluation=evaluation.shortened())

        def scorable(run: Run) -> Run:
            run = _scorable(job, trained, played, seed, learner, run)
            return env_options.without_training(run) if self._space.env_parameters else run

        return list(run_curves.checkpoints(training, job.objectives, scorable))


def _start(learner: Learner, task: Task, reward: Reward, seed: int, job: Job) -> Training:
    shapes_all = is_first_release(job.objectives)
    return learner.start(task, reward if shapes_all else for_scored(reward, task), seed)


def _continued(paused: Any, job: Job, learner: Learner) -> Training | None:
    """A paused run that can go on as the job asks. One that cannot be lengthened starts over."""
    if paused and job.may_grow and not paused.lengthen(learner):
        return paused.close()
    return paused


def _on_env(job: Job, env: int) -> Job:
    evaluation = rivals.on_env(job.evaluation, env)
    return job if evaluation is job.evaluation else replace(job, evaluation=evaluation)


def _policy_returns(
    job: Job, trained: Task, played: Task, seed: int, learner: Learner, run: Run
) -> list[float]:
    """A policy's returns against the job's opponents, in episodes that did not choose it."""
    evaluation = rivals.on_env(job.evaluation, job.env)
    if not evaluation or evaluation.opponents is None:
        return []
    longer = replace(job, evaluation=evaluation.replace(episodes=_LONGER * evaluation.episodes))
    return _scorable(longer, trained, played, seed + 1, learner, run).evaluation.returns.tolist()


def _add_crossplay(
    run: Run, job: Job, trained: Task, played: Task, seed: int, learner: Learner, outcome: Outcome
) -> None:
    """Record how an evaluated run did against each opponent, and what each agent earned."""
    if not (evaluation := job.evaluation):
        return
    against = crossplay.by_opponent(run.evaluation)
    if against and evaluation.env is None:
        alone = replace(job, evaluation=evaluation.replace(opponents=None))
        own = _scorable(alone, trained, played, seed, learner, run).evaluation
        against[crossplay.PARTNERS] = float(own.returns.mean())
    outcome.crossplay.append(against)
    outcome.agent_returns.append(crossplay.by_agent(run.evaluation))


def _add(runs: list[Run], job: Job, outcome: Outcome, *, own_envs: bool) -> None:
    """Record one seed's runs, one for each env. With `own_envs`, training is not compared."""
    shown = [env_options.without_training(run) for run in runs] if own_envs else runs
    counted = [one for one in job.tie_breaks if not own_envs or env_options.is_comparable(one)]
    values = [[objective(run) for objective in job.objectives] for run in shown]
    costs = [
        [one.sign * one(run) if one in counted else 0.0 for one in job.tie_breaks] for run in shown
    ]
    outcome.values.append(column_means(values))
    outcome.tie_costs.append(column_means(costs))
    if len(runs) > 1:
        outcome.by_env.append(values)
    outcome.steps += sum(run.steps for run in runs)
    slowest = max(runs, key=lambda run: run.step_cost or np.inf)
    outcome.path, outcome.why, outcome.step_cost = slowest.path, slowest.why, slowest.step_cost
    outcome.settled &= all(one.is_settled(run) for one in job.objectives for run in runs)
    outcome.has_policy = callable(runs[0].policy)
    if job.detailed:
        outcome.details.append(RunSummary.of(runs))


def _add_curves(
    runs: list[Run], checkpoints: list[list[run_curves.Row]], job: Job, seed: int, outcome: Outcome
) -> None:
    """Record the curves of one seed's runs, whose scores are the last in `outcome`."""
    scores = outcome.by_env[-1] if outcome.by_env else outcome.values[-1:]
    for env, run in enumerate(runs):
        rows = checkpoints[env] if checkpoints else []
        if any(map(run_curves.needs_checkpoints, job.objectives)):
            rows.append(run_curves.checkpoint(run, job.objectives, scores[env]))
        training = run_curves.binned(run, job.bins)
        outcome.curves.append({"seed": seed, "env": env, "training": training, "checkpoints": rows})


def _versions(learner: Learner, run: Run, tasks: list[Task]) -> dict[str, str]:
    arguments = learner.arguments().values() if isinstance(learner, Value) else ()
    policy = run.policy, getattr(run.policy, "model", None)
    envs = (part for task in tasks for part in (task.env_factory, *layers(task.sample)))
    return versions_behind([learner, *arguments, *policy, *envs])


def _scorable(job: Job, trained: Task, played: Task, seed: int, learner: Learner, run: Run) -> Run:
    """A run on the task `trained`, with the job's evaluation on the task `played`."""
    if not job.evaluation:
        return run
    # Neither the table of a candidate's own env nor the length of its episodes may be used.
    seen = run if trained is played else replace(run, path="live", lengths=run.lengths[:0])
    return replace(
        run, evaluation=evaluated(seen, played, job.evaluation, seed, learner).evaluation
    )


def _train(
    training: Training, job: Job, patience: Patience | None, scored: Callable[[Run], Run]
) -> tuple[Run, bool]:
    """Train until the job's scores are known. Also tells whether the run was pruned."""
    first = job.objectives[0]
    may_read_evaluation = first.needs_evaluation or callable(first.name)
    may_settle = not job.detailed and all(
        objective.name in ("steps_to_threshold", "terms") for objective in job.objectives
    )
    stages = np.linspace(0, job.until, _CHECKS + 1)[1:].tolist() if may_settle else [job.until]
    max_steps = patience and patience.steps
    for until in stages:
        run = training.advance(until, max_steps)
        while patience and max_steps and run.progress < until - 1e-9 and run.steps >= max_steps:
            if patience.is_exhausted(scored(run) if may_read_evaluation else run, first):
                return run, True
            max_steps *= 2
            run = training.advance(until, max_steps)
        if all(objective.is_settled(run) for objective in job.objectives):
            break
    # A short rung may see no episode end, and has no scores until one does.
    while job.tie_breaks and not len(run.returns) and run.progress < 1:
        run = training.advance(min(2 * run.progress, 1.0))
    return run, False
