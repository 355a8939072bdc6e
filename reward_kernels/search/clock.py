"""A study's clock: its elapsed time, its training speed, and its time-based decisions."""

import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from reward_kernels.search.jobs import Job, Outcome
from reward_kernels.search.storage.journal import Journal

_STATE = "clock"
_RECENT_JOBS = 64


class Clock:
    """Counts wall time over all calls that work on a study, and keeps it in the journals' notes.

    Args:
        limit: The study's time budget in seconds, if it has one.
        started: When this call began, by `time.monotonic`. By default, now.
        workers: How many jobs run at once.

    Attributes:
        opening_seconds: How long this call took before it was ready to train.
    """

    def __init__(
        self, limit: float | None = None, started: float | None = None, workers: int = 1
    ) -> None:
        self.limit, self.workers = limit, max(workers, 1)
        self._started = time.monotonic() if started is None else started
        self._earlier = 0.0
        self.opening_seconds = self.spent
        self._recent: deque[float] = deque(maxlen=_RECENT_JOBS)
        self._journal: Journal | None = None

    def resume(self, journal: Journal) -> None:
        """Restore the elapsed time from a journal. The first journal also keeps the decisions."""
        self._journal = self._journal or journal
        state = journal.notes.get(_STATE)
        if state and state["spent"] > self._earlier:
            self._earlier = state["spent"]
            self._recent.clear()
            self._recent.extend(filter(None, [state["run_seconds"]]))

    @property
    def spent(self) -> float:
        """The seconds spent so far."""
        return self._earlier + time.monotonic() - self._started

    @property
    def left(self) -> float:
        """The seconds that are left; infinite with no limit."""
        return (self.limit or math.inf) - self.spent

    @property
    def deadline(self) -> float | None:
        """When the time is up, by `time.monotonic`; None with no limit."""
        return self.limit and self._started + self.limit - self._earlier

    @property
    def run_seconds(self) -> float:
        """How long a whole training run has taken recently; 0 if none was timed.

        Each worker's first job also loads and compiles, so that many of the slowest are left out.
        """
        count = len(self._recent) - min(self.workers, len(self._recent) // 2)
        return sum(sorted(self._recent)[:count]) / max(count, 1)

    def seconds(self, runs: float) -> float:
        """How long it would take to train this many runs on all workers."""
        return math.ceil(runs / self.workers) * self.run_seconds

    def add_run(self, seconds: float) -> None:
        """Count a training run of this length towards `run_seconds`."""
        self._recent.append(seconds)

    def restart_runs(self, seconds: float) -> None:
        """Expect training runs of this length from now on, whatever the earlier ones took."""
        self._recent.clear()
        self.add_run(seconds)

    def observe(self, job: Job, outcome: Outcome, journal: Journal) -> None:
        """Time a finished job, and note the time spent for the journal's next commit."""
        is_whole = job.until == 1 and outcome.progress == 1 and not job.may_grow
        if is_whole and job.seeds and not outcome.error:
            self.add_run(outcome.seconds / len(job.seeds) / (1 - max(job.pauses, default=0)))
        journal.note(_STATE, {"spent": self.spent, "run_seconds": self.run_seconds})

    def decided(self, name: str, *, for_good: bool = False) -> Any:
        """A stored time-based decision, or None. A larger limit reopens it, unless `for_good`."""
        noted = self._noted(name)
        is_binding = noted and (
            for_good or (self.limit or math.inf) <= (noted["limit"] or math.inf)
        )
        return noted["value"] if noted and is_binding else None

    def time_added_since(self, name: str) -> float:
        """By how much the limit has grown since a decision; the whole limit if it has not."""
        limit, noted = self.limit or math.inf, self._noted(name)
        return limit - noted["limit"] if noted and limit > noted["limit"] else limit

    def record(self, name: str, value: Any) -> None:
        """Store a time-based decision, so that a resumed study repeats it, even with less time."""
        if self._journal:
            self._journal.note(f"{_STATE}: {name}", {"limit": self.limit, "value": value})
            if any(trial.values for trial in self._journal.trials):
                self._journal.commit()

    def amount(self, name: str, affordable: Callable[[], int]) -> int:
        """How much of something there is time for. It is decided once, and never shrinks."""
        if (value := self.decided(name)) is None:
            value = max(affordable(), self.decided(name, for_good=True) or 0)
            self.record(name, value)
        return value

    def _noted(self, name: str) -> Any:
        return self._journal and self._journal.notes.get(f"{_STATE}: {name}")
