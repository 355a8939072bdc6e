"""Where jobs run, and which worker gets which."""

import contextlib
import math
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from operator import methodcaller
from typing import Any

import cloudpickle
import loky

from reward_kernels.core.parameters import check_count
from reward_kernels.search.evidence.replay import Evidence
from reward_kernels.search.jobs import Job, Outcome
from reward_kernels.search.study import Study
from reward_kernels.search.workers.cluster import Cluster, Remote
from reward_kernels.search.workers.payload import pack
from reward_kernels.search.workers.process import Process, WorkerLostError, check_not_loading
from reward_kernels.search.workers.runner import JobRunner, Reply

# Quick jobs are sent together, up to this many seconds of work.
_CHUNK_SECONDS = 0.25
_MOST_LOSSES = 4


@contextlib.contextmanager
def start_workers(study: Study, workers: Any) -> Iterator["Workers"]:
    """The workers that `tune`'s argument of that name asks for."""
    check_not_loading()
    with contextlib.ExitStack() as stack:
        if hasattr(workers, "scheduler_info") or (isinstance(workers, str) and ":" in workers):
            cluster = stack.enter_context(contextlib.closing(Cluster(workers, pack(study))))
            pool = Pool(cluster.places, cluster.start)
            yield stack.enter_context(contextlib.closing(pool))
            return
        count = loky.cpu_count() if workers is None else workers
        check_count("workers", count, low=0)
        if count == 0:
            yield InProcess(study)
            return
        payload = pack(study)
        pool = Pool(lambda jobs, seconds: range(count), lambda place: Process(payload))
        yield stack.enter_context(contextlib.closing(pool))


class _Checked:
    """What all workers do with evidence."""

    _expected: Evidence | None = None

    def expect(self, evidence: Evidence, on_evidence: Callable[[Evidence], None]) -> None:
        """From now on, a worker in another process must reproduce `evidence` before it trains.

        Episodes in which a trained policy shows more are passed to `on_evidence`.
        """
        self._expected, self._on_evidence = evidence, on_evidence


class InProcess(_Checked):
    """Runs jobs here, where a debugger can reach them and nothing can stop a hang."""

    def __init__(self, study: Study) -> None:
        self._runner = JobRunner(study)

    def run(self, jobs: Sequence[Job], timeout: float | None) -> Iterator[tuple[int, Outcome]]:
        for index, (outcome, notable) in enumerate(map(self._runner.score, jobs)):
            if notable and self._expected:
                self._on_evidence(self._runner.demonstrate(self._expected))
            yield index, outcome

    def count(self) -> int:
        return 1


class _Connection:
    """A worker, the thread that waits for it, and the paused training runs that it may forget."""

    def __init__(self, worker: Process | Remote) -> None:
        self.worker, self.thread = worker, ThreadPoolExecutor(1, "reward-kernels")
        self.forget: list[Hashable] = []
        self._sent: Evidence | None = None

    def call(self, method: str, *arguments: Any) -> Future[Any]:
        """Start a method of the worker's `Process`. It may raise `WorkerLostError`."""
        call, worker = methodcaller(method, *arguments), self.worker
        if isinstance(worker, Remote):
            return self.thread.submit(worker.call, call)
        return self.thread.submit(call, worker)

    def submit(
        self, jobs: list[Job], timeout: float | None, expected: Evidence | None
    ) -> Future[list[Reply]]:
        forget, self.forget = self.forget, []
        jobs = [replace(job, forget=() if i else forget) for i, job in enumerate(jobs)]
        unsent, self._sent = None if self._sent else expected, expected
        return self.call("run", list(map(cloudpickle.dumps, jobs)), timeout, unsent)


class Pool(_Checked):
    """Assigns jobs to workers that may join and leave. A lost worker's jobs are reassigned.

    Args:
        places: Tells where a worker can run at present, given how many jobs wait and the seconds
            that one takes.
        start: Gives a new worker at one of those places.
    """

    def __init__(
        self,
        places: Callable[[int, float], Sequence[Hashable]],
        start: Callable[[Any], Process | Remote],
    ) -> None:
        self._places, self._start = places, start
        self._connections: dict[Hashable, _Connection] = {}
        self._homes: dict[Hashable, Hashable] = {}
        self._chunk, self._seconds = 1, 0.0

    def rehearse(self, stored: Evidence | None, timeout: float | None) -> Evidence:
        """Let one worker replay `stored`, or else record new evidence. A worker can be killed."""
        for _ in range(_MOST_LOSSES):
            connection = self._connection(place := self._places(0, 0)[0])
            try:
                return connection.call("replay", "rehearse", stored, timeout).result()
            except WorkerLostError:
                self._dismiss(place)
        raise ConnectionError(f"A worker left the cluster, {_MOST_LOSSES} times in a row.")

    def run(self, jobs: Sequence[Job], timeout: float | None) -> Iterator[tuple[int, Outcome]]:
        """Each job's position and outcome, as they finish. `timeout` is in seconds per job."""
        for name in (name for job in jobs for name in job.forget):
            if connection := self._connections.get(self._homes.pop(name, None)):
                connection.forget.append(name)
        waiting = deque(range(len(jobs)))
        running: dict[Future[list[Reply]], tuple[Hashable, list[int]]] = {}
        losses: Counter[int] = Counter()
        while waiting or running:
            places = self._places(len(waiting) + len(running), self._seconds)
            for place in self._connections.keys() - set(places):
                self._dismiss(place)
            busy = {place for place, _ in running.values()}
            size = min(self._chunk, -(-len(waiting) // (2 * len(places))))
            for place in places:
                if place not in busy and (chunk := self._take(waiting, jobs, place, size)):
                    taken = [jobs[i] for i in chunk]
                    future = self._connection(place).submit(taken, timeout, self._expected)
                    running[future] = place, chunk
            for future in wait(running, 1, FIRST_COMPLETED).done:
                place, chunk = running.pop(future)
                try:
                    outcomes, shown = zip(*future.result(), strict=True)
                except WorkerLostError:
                    self._dismiss(place)
                    self._chunk = 1
                    losses.update(chunk)
                    waiting.extendleft(i for i in chunk if losses[i] < _MOST_LOSSES)
                    error = f"Its worker left the cluster, {_MOST_LOSSES} times in a row."
                    yield from ((i, Outcome(error=error)) for i in chunk if i not in waiting)
                    continue
                for evidence in filter(None, shown):
                    self._on_evidence(evidence)
                self._seconds = outcomes[-1].seconds
                slowest = max(math.inf if one.error else one.seconds + 1e-4 for one in outcomes)
                self._chunk = max(1, min(int(_CHUNK_SECONDS / slowest), 2 * self._chunk))
                yield from zip(chunk, outcomes, strict=True)

    def count(self) -> int:
        """How many jobs can run at once, at present."""
        return len(self._places(0, 0))

    def close(self) -> None:
        """Stop the workers, whatever they are doing."""
        for place in list(self._connections):
            self._dismiss(place)

    def _connection(self, place: Hashable) -> _Connection:
        if place not in self._connections:
            self._connections[place] = _Connection(self._start(place))
        return self._connections[place]

    def _take(
        self, waiting: deque[int], jobs: Sequence[Job], place: Hashable, size: int
    ) -> list[int]:
        """Take the first `size` waiting jobs that are not paused elsewhere."""
        chunk: list[int] = []
        for index in waiting:
            name = jobs[index].paused_as
            if name is None or self._homes.setdefault(name, place) == place:
                chunk.append(index)
                if len(chunk) == size:
                    break
        for index in chunk:
            waiting.remove(index)
        return chunk

    def _dismiss(self, place: Hashable) -> None:
        if connection := self._connections.pop(place, None):
            connection.worker.close()
            connection.thread.shutdown(wait=False)
        self._homes = {name: home for name, home in self._homes.items() if home != place}


# Which worker runs a job never changes its outcome.
Workers = Pool | InProcess
