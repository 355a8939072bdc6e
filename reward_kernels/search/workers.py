"""Where jobs run: in this process, or in workers that may hang or die without harm."""

import math
import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from functools import cache
from typing import Any, Protocol

import cloudpickle
import loky

from reward_kernels.envs.making import register_again, registrations
from reward_kernels.errors import InputError, describe
from reward_kernels.params import check_count
from reward_kernels.search.scoring import Job, Outcome, Scorer
from reward_kernels.search.study import Study

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}


class Workers(Protocol):
    """Runs the jobs of one study. Which worker runs a job never changes its outcome."""

    def run(self, jobs: Sequence[Job], timeout: float | None) -> Iterator[tuple[int, Outcome]]:
        """Each job's position and outcome, as they finish. `timeout` is in seconds per job."""

    def close(self) -> None:
        """Stop the workers, whatever they are doing."""


def start_workers(study: Study, workers: int | None) -> Workers:
    """`workers` processes; one per core for None, and this process itself for 0."""
    if workers is not None:
        check_count("workers", workers, low=0)
    return InProcess(study) if workers == 0 else Processes(study, workers or loky.cpu_count())


class InProcess:
    """Runs jobs here, where a debugger can reach them and nothing can stop a hang."""

    def __init__(self, study: Study) -> None:
        self._scorer = Scorer(study)

    def run(self, jobs: Sequence[Job], timeout: float | None) -> Iterator[tuple[int, Outcome]]:
        return enumerate(map(self._scorer, jobs))

    def close(self) -> None:
        """Nothing runs between jobs."""


class Processes:
    """Worker processes on this machine. Each has its own pool, so one's death costs one job.

    A job that kills its worker is tried once more, since the cause may have been outside it.
    """

    def __init__(self, study: Study, count: int) -> None:
        self._payload = pickled(study)
        self._pools: list[Any] = [None] * count
        self._homes: dict[Hashable, int] = {}

    def run(self, jobs: Sequence[Job], timeout: float | None) -> Iterator[tuple[int, Outcome]]:
        waiting = deque(range(len(jobs)))
        running: dict[int, tuple[Future[Outcome], int, float]] = {}
        retried: set[int] = set()
        while waiting or running:
            for worker in range(len(self._pools)):
                if worker not in running and (index := self._take(waiting, jobs, worker)) >= 0:
                    future = self._submit(worker, jobs[index])
                    running[worker] = future, index, time.monotonic() + (timeout or math.inf)
            futures, _, deadlines = zip(*running.values(), strict=True)
            wait(futures, min(max(min(deadlines) - time.monotonic(), 0), 60), FIRST_COMPLETED)
            for worker, (future, index, deadline) in list(running.items()):
                if not future.done() and time.monotonic() < deadline:
                    continue
                del running[worker]
                if not future.done():
                    self._stop(worker)
                    yield index, Outcome(error=f"It hung: no end within {timeout:.0f} seconds.")
                elif not isinstance(future.exception(), BrokenExecutor | SystemExit):
                    yield index, future.result()
                else:
                    self._stop(worker)
                    if index in retried:
                        yield index, Outcome(error="It killed its worker, twice in a row.")
                    else:
                        retried.add(index)
                        waiting.appendleft(index)

    def close(self) -> None:
        for worker in range(len(self._pools)):
            self._stop(worker)

    def _take(self, waiting: deque[int], jobs: Sequence[Job], worker: int) -> int:
        """The first waiting job that is not paused on another worker, or -1."""
        for index in waiting:
            name = jobs[index].paused_as
            if name is None or self._homes.setdefault(name, worker) == worker:
                waiting.remove(index)
                return index
        return -1

    def _submit(self, worker: int, job: Job) -> Future[Outcome]:
        try:
            if self._pools[worker] is None:
                self._pools[worker] = loky.ProcessPoolExecutor(
                    1, initializer=_adopt, initargs=(os.getpid(), self._payload), env=_ONE_THREAD
                )
                # A job's time starts when the worker is ready.
                self._pools[worker].submit(_load).result()
            return self._pools[worker].submit(_score, job)
        except BrokenExecutor as error:
            failed: Future[Outcome] = Future()
            failed.set_exception(error)
            return failed

    def _stop(self, worker: int) -> None:
        if pool := self._pools[worker]:
            pool.shutdown(kill_workers=True)
        self._pools[worker] = None


def pickled(study: Study) -> bytes:
    """The study as workers load it, with the env ids that this process has registered."""
    try:
        return cloudpickle.dumps((registrations(), study))
    except Exception as error:
        raise InputError(
            f"The study cannot be sent to workers: {describe(error)}\n"
            "Build what cannot be pickled inside the env factory, or pass workers=0."
        ) from error


def scorer_from(payload: bytes) -> Scorer:
    """The scorer of a `pickled` study, in a worker."""
    try:
        registered, study = pickle.loads(payload)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"A worker cannot load the study's code: {error}. Put the module where workers can "
            "import it, or pass workers=0."
        ) from None
    register_again(registered)
    return Scorer(study)


_payload = b""


def _adopt(parent: int, payload: bytes) -> None:
    """Set up a worker: it leaves Ctrl-C to its parent, and does not outlive it."""
    global _payload
    _payload = payload
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Tables and paused learners grow on purpose, and loky would take that for a leak.
    loky.process_executor._MAX_MEMORY_LEAK_SIZE = math.inf

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@cache
def _scorer() -> Scorer:
    return scorer_from(_payload)


def _load() -> None:
    _scorer()


def _score(job: Job) -> Outcome:
    return _scorer()(job)
