"""Running jobs on the workers, unless the journal has noted their outcomes."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reward_kernels.search.clock import Clock
from reward_kernels.search.jobs import Job, Outcome
from reward_kernels.search.plan import Plan
from reward_kernels.search.storage.journal import Journal
from reward_kernels.search.workers.pool import Workers

# Outcomes wait for the end of their batch only while they took less than this in all.
_SECONDS_AT_RISK = 1.0
_AUDIT_SECONDS = 600


@dataclass(frozen=True)
class Dispatcher:
    """Runs each job of a search once, however often the study is interrupted."""

    workers: Workers
    journal: Journal
    plan: Plan
    trial_timeout: float | None
    clock: Clock

    def run(self, jobs: Sequence[Job], *, keep: bool = False) -> Iterator[tuple[int, Outcome]]:
        """Each job's position and outcome, as they finish. Slow work is stored at once.

        Args:
            keep: Whether to store quick work too, since it will not be stored as trials.
        """
        missing = []
        for index, job in enumerate(jobs):
            if self.journal.notes and (noted := self.journal.notes.get(_key(job))):
                yield index, Outcome.from_data(noted)
            else:
                missing.append(index)
        unsaved: list[tuple[Job, Outcome]] = []
        seconds = 0.0
        for position, outcome in self.workers.run([jobs[i] for i in missing], self.timeout(jobs)):
            self.clock.observe(jobs[missing[position]], outcome, self.journal)
            yield missing[position], outcome
            if not outcome.error:
                unsaved.append((jobs[missing[position]], outcome))
                seconds += outcome.seconds
            if seconds >= _SECONDS_AT_RISK:
                self._store(unsaved)
                seconds = 0.0
        if keep:
            self._store(unsaved)

    def timeout(self, jobs: Sequence[Job]) -> float:
        """The seconds after which one of these jobs counts as hung."""
        runs = max((len(job.seeds) for job in jobs), default=0)
        given = (self.trial_timeout or 0) * max(1, runs / self.plan.seeds["search"])
        audit = _AUDIT_SECONDS * any(job.audit for job in jobs)
        expected = max(self.plan.pilot_seconds, self.clock.run_seconds)
        return (given or 60 + 20 * expected * runs) + audit

    def _store(self, unsaved: list[tuple[Job, Outcome]]) -> None:
        while unsaved:
            job, outcome = unsaved.pop()
            self.journal.note(
                _key(job), {**vars(outcome), "details": [*map(vars, outcome.details)]}
            )
        self.journal.commit()


def _key(job: Job) -> str:
    labels = [objective.label for objective in job.objectives]
    options = job.baseline, job.unshaped, job.detailed, job.until, job.audit and job.audit.steps
    again = ["second audit"] if job.audit and job.audit.is_second else []
    named = json.dumps([job.params, list(job.seeds), labels, *options, *again])
    return hashlib.sha256(named.encode()).hexdigest()[:16]
