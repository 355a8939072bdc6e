"""The search: candidates are trained in batches, and each batch is stored before the next.

A search is a function of its seed and of the outcomes so far. To resume, it runs again and finds
those outcomes in the journal.
"""

import copy
import hashlib
import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import dropwhile
from typing import Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Choice, Parameter
from reward_kernels.search.plan import Plan, pool_seeds
from reward_kernels.search.scoring import Job, Outcome
from reward_kernels.search.stopping import HOPELESS, check_hope
from reward_kernels.search.storage.journal import Journal
from reward_kernels.search.study import Params, Space, Study
from reward_kernels.search.workers.pool import Workers

# Outcomes wait for the end of their batch only while they took less than this in all.
_SECONDS_AT_RISK = 1.0
_AUDIT_SECONDS = 600


class Search:
    """The study's search or the baseline's, as a schedule drives it.

    Attributes:
        budget: The whole trials that it may spend.
        trials: The finished trials that the schedule has come to. A trial's `user_attrs` hold its
            env `steps`, its `error` if it failed, and its `progress` if it was given up.
    """

    def __init__(
        self,
        study: Study,
        plan: Plan,
        workers: Workers,
        journal: Journal,
        *,
        baseline: bool,
    ) -> None:
        self.study, self.plan, self.journal, self.baseline = study, plan, journal, baseline
        self.space: Space = study.baseline_space() if baseline else study.space()
        self.budget = (baseline and study.baseline_trials) or study.trials
        self.trials: list[FrozenTrial] = []
        self.on_progress: Callable[[int], None] = lambda count: None
        self._workers = workers
        # The last trials of an outage are drawn again, as if it had not happened.
        kept = list(dropwhile(lambda one: one.state == TrialState.FAIL, reversed(journal.trials)))
        if len(kept) < len(journal.trials):
            journal.rewrite(kept[::-1])
        self._pauses: dict[Hashable, tuple[float, ...]] = {}
        self._paused_steps: Counter[Hashable] = Counter()
        self._distributions = {
            path: _distribution(parameter) for path, parameter in self.space.parameters.items()
        }

    def job(self, params: Params, number: int, **changes: Any) -> Job:
        """The job that trains a candidate on the seeds that belong to trial `number`."""
        plan, count = self.plan, self.plan.seeds["search"]
        seeds = pool_seeds(plan.seed, "search", number * count, count)
        patience = None if self.baseline else plan.patience
        pauses = self._pauses.get(changes.get("paused_as"), ())
        job = Job(params, seeds, plan.measured, self.baseline, patience, pauses=pauses)
        return replace(job, evaluation=plan.evaluation, **changes)

    def run_batch(
        self,
        jobs: Sequence[Job],
        user_attrs: Sequence[Mapping[str, Any]] = (),
        system_attrs: Sequence[Mapping[str, Any]] = (),
    ) -> list[FrozenTrial]:
        """Run each job as the next trial, unless the journal has it.

        A job that trains only part of a lifetime gives a trial in the state PRUNED, unless
        its figures are already settled.

        Args:
            user_attrs, system_attrs: For each job, more to record with its trial.
        """
        start = len(self.trials)
        stored = self.journal.trials[start : start + len(jobs)]
        for job, trial in zip(jobs, stored, strict=False):
            if trial.params != job.params:
                raise InputError(
                    f"The folder's trial {trial.number} is not the one that this schedule asks "
                    "for. It is left as it is: resume with its own budget, or in another folder."
                )
        self._retry(jobs, stored)
        self.on_progress(len(stored))
        finished: dict[int, FrozenTrial] = {}
        for index, outcome in self._run(jobs[len(stored) :], all_noted=False):
            index += len(stored)
            finished[index] = trial = self._trial(jobs[index], outcome)
            trial.user_attrs.update(user_attrs[index] if user_attrs else {})
            trial.system_attrs.update(system_attrs[index] if system_attrs else {})
            self.on_progress(1)
            if start < HOPELESS:
                first = [*self.trials, *stored, *map(finished.get, range(len(stored), HOPELESS))]
                check_hope(first[:HOPELESS])
        self.journal.add([finished[index] for index in sorted(finished)])
        # Failures alone are not stored, so that the mended study starts clean.
        if any(trial.state != TrialState.FAIL for trial in self.journal.trials):
            self.journal.commit()
        self.trials += map(_as_first_run, self.journal.trials[start : start + len(jobs)])
        for job, trial in zip(jobs, self.trials[start:], strict=True):
            if job.paused_as is not None:
                self._pauses[job.paused_as] = (*job.pauses, job.until)
                self._paused_steps[job.paused_as] += trial.user_attrs["steps"]
        return self.trials[start:]

    def outcomes(self, jobs: Sequence[Job], on_done: Callable[[], None]) -> list[Outcome]:
        """Run jobs that are not trials, as the race's are, unless the journal has them."""
        found = {}
        for index, outcome in self._run(jobs, all_noted=True):
            found[index] = outcome
            on_done()
        self.journal.commit()
        return [found[index] for index in range(len(jobs))]

    def _retry(self, jobs: Sequence[Job], stored: Sequence[FrozenTrial]) -> None:
        """Run the stored trials that failed again, since the cause may have passed."""
        failed = [index for index, trial in enumerate(stored) if trial.state == TrialState.FAIL]
        trials, again = list(self.journal.trials), [jobs[index] for index in failed]
        for position, outcome in self._run(again, all_noted=False):
            if not outcome.error:
                old, new = stored[failed[position]], self._trial(again[position], outcome)
                new.user_attrs = old.user_attrs | new.user_attrs
                new.user_attrs["first_error"] = new.user_attrs.pop("error")
                new.system_attrs = old.system_attrs | new.system_attrs
                trials[old.number] = new
        if any(trial.number < 0 for trial in trials):
            self.journal.rewrite(trials)

    def _run(self, jobs: Sequence[Job], *, all_noted: bool) -> Iterator[tuple[int, Outcome]]:
        """Each job's outcome, from the notes or a worker. Slow work is stored as it ends."""
        missing = []
        for index, job in enumerate(jobs):
            if self.journal.notes and (noted := self.journal.notes.get(_key(job))):
                yield index, Outcome(**noted)
            else:
                missing.append(index)
        lifetimes = max((len(job.seeds) for job in jobs), default=0)
        if timeout := self.study.trial_timeout:
            timeout *= max(1, lifetimes / self.plan.seeds["search"])
        timeout = timeout or 60 + 20 * self.plan.pilot_seconds * lifetimes
        timeout += _AUDIT_SECONDS * any(job.audit for job in jobs)
        unsaved: dict[int, Outcome] = {}
        seconds = 0.0
        for position, outcome in self._workers.run([jobs[index] for index in missing], timeout):
            yield missing[position], outcome
            if not outcome.error:
                unsaved[missing[position]] = outcome
                seconds += outcome.seconds
            if seconds >= _SECONDS_AT_RISK:
                self._note(jobs, unsaved)
                self.journal.commit()
                seconds = 0.0
        if all_noted:
            self._note(jobs, unsaved)

    def _note(self, jobs: Sequence[Job], unsaved: dict[int, Outcome]) -> None:
        while unsaved:
            index, outcome = unsaved.popitem()
            self.journal.note(_key(jobs[index]), vars(outcome))

    def _trial(self, job: Job, outcome: Outcome) -> FrozenTrial:
        user_attrs: dict[str, Any] = {
            "steps": max(outcome.steps - self._paused_steps[job.paused_as], 0)
        }
        values: Any = None
        if outcome.error:
            state, user_attrs["error"] = TrialState.FAIL, outcome.error
        else:
            state = TrialState.COMPLETE if job.until == 1 or outcome.settled else TrialState.PRUNED
            if job.tie_breaks:
                user_attrs["tie_costs"] = np.mean(outcome.tie_costs, axis=0).tolist()
            # A lifetime that was given up speaks for its trial: a mean would hide how bad it was.
            given_up = outcome.progress < 1
            values = outcome.values[-1] if given_up else np.mean(outcome.values, axis=0).tolist()
            if self.plan.constraints:
                user_attrs["excess"] = self.plan.excess(values).tolist()
            values = values[: len(self.plan.objectives)]
            if given_up:
                user_attrs["progress"] = (len(outcome.values) - 1 + outcome.progress) / len(
                    job.seeds
                )
        now = datetime.now()
        return FrozenTrial(
            number=-1,
            trial_id=-1,
            state=state,
            value=None,
            values=values,
            datetime_start=now - timedelta(seconds=outcome.seconds),
            datetime_complete=now,
            params=dict(job.params),
            distributions={path: self._distributions[path] for path in job.params},
            user_attrs=user_attrs,
            system_attrs={"constraints": user_attrs["excess"]} if "excess" in user_attrs else {},
            intermediate_values={},
        )


def _as_first_run(trial: FrozenTrial) -> FrozenTrial:
    """A trial as its schedule saw it. Later trials were drawn before a retry succeeded."""
    if "first_error" not in trial.user_attrs:
        return trial
    seen = copy.copy(trial)
    seen.state, seen.values = TrialState.FAIL, None
    seen.user_attrs = {**trial.user_attrs, "error": trial.user_attrs["first_error"]}
    return seen


def _distribution(parameter: Parameter) -> BaseDistribution:
    if isinstance(parameter, Choice):
        return CategoricalDistribution(parameter.labels)
    if parameter.integer:
        return IntDistribution(int(parameter.low), int(parameter.high), log=parameter.log)
    return FloatDistribution(parameter.low, parameter.high, log=parameter.log)


def _key(job: Job) -> str:
    labels = [objective.label for objective in job.objectives]
    options = job.baseline, job.unshaped, job.detailed, job.until, job.audit and job.audit.steps
    named = json.dumps([job.params, list(job.seeds), labels, *options])
    return hashlib.sha256(named.encode()).hexdigest()[:16]
