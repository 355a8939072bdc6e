"""What a worker does for a study: it scores jobs, and records and replays evidence."""

import math
import time
from functools import cached_property
from typing import NamedTuple

from reward_kernels.envs.making import Registrations
from reward_kernels.search.evidence.replay import Evidence, Replayer
from reward_kernels.search.jobs import Job, Outcome
from reward_kernels.search.scoring import Scorer
from reward_kernels.search.study import Study

_LAST_EPISODES = 10
# Recording policies may take this much processor time, plus this fraction of the training time.
_FREE_SECONDS, _FRACTION = 0.3, 0.02


class Reply(NamedTuple):
    """A job's outcome and, now and then, episodes of the policy that it trained."""

    outcome: Outcome
    evidence: Evidence | None = None


class JobRunner:
    """Builds the envs on first use, so that a time limit covers that too.

    Random play seldom reaches a sparse reward. So the policies that jobs train anyway are
    recorded: each that does better than those before it, and others ever more rarely.
    """

    def __init__(self, study: Study, registrations: Registrations | None = None) -> None:
        self._study, self._registrations = study, registrations
        self._trained, self._best = 0, -math.inf
        self._allowance = _FREE_SECONDS
        self._events: set[str] = set()

    def score(self, job: Job) -> tuple[Outcome, bool]:
        """The job's outcome, and whether to `demonstrate` its policies."""
        outcome = self._scorer(job)
        self._allowance += _FRACTION * outcome.seconds
        runs = [run for run in self._scorer.runs if callable(run.policy) and len(run.returns)]
        whole = job.until == 1 and not outcome.error and len(runs) == len(self._study.envs)
        if not whole or self._allowance < 0:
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
        found = self._replayer.record([run.policy for run in self._scorer.runs], self._events)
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
        return Replayer(self._study, self._scorer.with_probes())
