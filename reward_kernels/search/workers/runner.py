"""What a worker does for a study: it scores jobs, and records and replays evidence."""

import math
import time
from collections import deque
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from reward_kernels.envs.making import Registrations
from reward_kernels.learners.run import Run
from reward_kernels.search.evidence.replay import Evidence, Replayer
from reward_kernels.search.scoring import Job, Outcome, Scorer
from reward_kernels.search.study import Study

_LAST_EPISODES = 10
# Recording policies may take this much processor time, plus this fraction of the training time.
_FREE_SECONDS, _FRACTION = 0.3, 0.02


class Reply(NamedTuple):
    """A job's outcome and, now and then, episodes of the policy that it trained."""

    outcome: Outcome
    evidence: Evidence | None


class JobRunner:
    """Builds the envs on first use, so that a time limit covers that too.

    Random play seldom reaches a sparse reward. So the policies that jobs train anyway are
    recorded: each that does better than those before it, and others ever more rarely.
    """

    def __init__(self, study: Study, registrations: Registrations | None = None) -> None:
        self._study, self._registrations = study, registrations
        self._runs: deque[Run] = deque(maxlen=len(study.envs))
        self._trained, self._best = 0, -math.inf
        self._allowance = _FREE_SECONDS
        self._events: set[str] = set()

    def score(self, job: Job) -> tuple[Outcome, bool]:
        """The job's outcome, and whether to `demonstrate` its policies."""
        self._runs.clear()
        if job.objectives and job.until == 1:
            watched: Any = _Watched(job.objectives[0], self._runs)
            job = replace(job, objectives=[watched, *job.objectives[1:]])
        outcome = self._scorer(job)
        self._allowance += _FRACTION * outcome.seconds
        runs = [run for run in self._runs if callable(run.policy) and len(run.returns)]
        if outcome.error or self._allowance < 0 or len(runs) < len(self._study.envs):
            return outcome, False
        final = sum(run.returns[-_LAST_EPISODES:].mean() for run in runs)
        self._trained += 1
        notable = bool(final > self._best) or self._trained.bit_count() == 1
        self._best = max(self._best, final)
        return outcome, notable

    def demonstrate(self, known: Evidence) -> Evidence:
        """Episodes of the last job's policies, if they show events that are not known."""
        started = time.process_time()
        self._events |= known.events()
        found = self._replayer.record([run.policy for run in self._runs], self._events)
        self._events |= found.events()
        if found.recordings:
            found.distrust(self._replayer.drifted(known))
        self._allowance -= time.process_time() - started
        return found

    def rehearse(self, stored: Evidence | None) -> Evidence:
        """Replay `stored`, or else record random play."""
        if stored is None:
            return self._replayer.record()
        self.changes(stored)
        return stored

    def changes(self, evidence: Evidence) -> dict[str, str]:
        """See `Replayer.changes`."""
        return self._replayer.changes(evidence)

    @cached_property
    def _scorer(self) -> Scorer:
        scorer = Scorer(self._study)
        # Building an env may import a package that registers the caller's ids anew.
        if self._registrations and self._registrations.restore():
            return Scorer(self._study)
        return scorer

    @cached_property
    def _replayer(self) -> Replayer:
        return Replayer(self._study, self._scorer.tasks)


class _Watched:
    """An objective that keeps the runs which it is asked to measure."""

    def __init__(self, objective: Any, runs: deque[Run]) -> None:
        self._objective, self._runs = objective, runs

    def __call__(self, run: Run) -> float:
        if not (self._runs and self._runs[-1] is run):
            self._runs.append(run)
        return self._objective(run)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._objective, name)
