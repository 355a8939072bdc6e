"""One worker process, which may hang or die without harm, and never outlives its parent."""

import contextlib
import ctypes
import math
import multiprocessing
import multiprocessing.resource_tracker
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Sequence
from typing import Any

import psutil
from loky.backend import get_context, resource_tracker
from loky.backend.utils import kill_process_tree

from reward_kernels.errors import InputError, describe
from reward_kernels.search.scoring import Outcome, Scorer
from reward_kernels.search.workers.parcel import unpack

_ENVIRONMENT = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")},
    # An env that walks through a set of strings must do so in one order on every worker.
    "PYTHONHASHSEED": "0",
}
_TICK = 0.25
_START_SECONDS = 600
_WARM_UP_SECONDS = 60
_PR_SET_PDEATHSIG = 1

_loading = False


class WorkerLostError(Exception):
    """A worker was stopped or has left, for no fault of its jobs."""


class _DiedError(Exception):
    """The process ended. The message says how."""


class Process:
    """Runs jobs in a child process, which it starts when needed and replaces when it must.

    Call `run` from a thread that outlives the study: on Linux, the child ends with that thread.

    Args:
        parcel: The packed study.
    """

    def __init__(self, parcel: bytes) -> None:
        self._parcel = parcel
        self._child: Any = None
        self._pipe: Any = None
        self._closed = False
        self._lock = threading.Lock()
        self._first_jobs: list[float] = []

    def run(self, jobs: Sequence[bytes], timeout: float | None) -> list[Outcome]:
        """The outcomes of pickled jobs, each of which may take `timeout` seconds."""
        return [self._outcome(job, timeout or math.inf) for job in jobs]

    def close(self) -> None:
        """Kill the child for good. A `run` in another thread raises `WorkerLostError`."""
        self._closed = True
        self._kill()

    def _outcome(self, job: bytes, timeout: float) -> Outcome:
        """A job that kills the child is tried once more, since the cause may lie outside it."""
        started = time.monotonic()
        for _ in range(2):
            fresh = self._child is None or not self._child.is_alive()
            if fresh:
                self._start()
            # A child's first job also pays for imports, compilation and tables.
            warm_up = min(3 * max(self._first_jobs, default=math.inf), _WARM_UP_SECONDS)
            try:
                outcome = self._ask(job, timeout + fresh * warm_up)
            except TimeoutError:
                error = f"It hung: no end within {timeout:.3g} seconds (see trial_timeout)."
                break
            except _DiedError as how:
                error = f"It killed its worker ({how}), twice in a row."
            else:
                self._first_jobs += [outcome.seconds] * fresh
                return outcome
        return Outcome(error=error, seconds=time.monotonic() - started)

    def _start(self) -> None:
        for _ in range(3):
            self._kill()
            with self._lock:
                if self._closed:
                    raise WorkerLostError
                self._child, self._pipe = _spawn()
            try:
                problem = self._ask(self._parcel, _START_SECONDS)
            except TimeoutError:
                problem = f"It was not ready within {_START_SECONDS} seconds."
                break
            except _DiedError as how:
                problem = f"It died three times while it did so ({how})."
            else:
                break
        if problem:
            self._kill()
            raise InputError(f"A worker cannot load the study. {problem}")

    def _ask(self, message: bytes, timeout: float) -> Any:
        """The child's answer. Time is counted in ticks, so a suspended study has not hung."""
        child, pipe, waited = self._child, self._pipe, 0.0
        with contextlib.suppress(EOFError, OSError):
            pipe.send_bytes(message)
            while child and waited < timeout:
                if pipe.poll(_TICK):
                    return pipe.recv()
                if not child.is_alive():
                    break
                waited += _TICK
        if child and waited < timeout:
            child.join(5)
        self._kill()
        if self._closed:
            raise WorkerLostError
        if waited >= timeout:
            raise TimeoutError
        code = child.exitcode or 0
        raise _DiedError(
            f"exit code {code}" if code >= 0 else f"signal {signal.strsignal(-code)!r}"
        )

    def _kill(self) -> None:
        with self._lock:
            if self._child is not None and self._child.is_alive():
                kill_process_tree(self._child)
            self._child = None


def check_not_loading() -> None:
    """Refuse to start a study from a module that a worker is importing, without end."""
    if _loading:
        raise InputError(
            'One of its modules starts a study when imported. Put that under `if __name__ == "'
            '__main__":`, or in a function.'
        )


def _spawn() -> tuple[Any, Any]:
    """A new child, and this end of the pipe to it."""
    context = get_context("loky")
    pipe, far_end = context.Pipe()
    child = context.Process(
        target=_serve, args=(far_end, os.getpid()), daemon=True, env=_ENVIRONMENT
    )
    if sys.platform != "win32":
        # The child inherits this thread's mask, so it leaves Ctrl-C to us from its first moment.
        # Starting a tracker clears the mask, so they go first.
        resource_tracker.ensure_running()
        multiprocessing.resource_tracker.ensure_running()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    # A daemon, as a Dask worker is, may start no child for fear of orphans. Ours leaves none.
    multiprocessing.current_process().daemon = False
    child.start()
    far_end.close()
    return child, pipe


def _serve(pipe: Any, parent: int) -> None:
    """The child: it answers the parcel with None or a problem, then each job with its outcome."""
    global _loading
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    multiprocessing.current_process().daemon = False
    _end_with(parent)
    with contextlib.suppress(EOFError, ConnectionError):
        parcel, _loading = pipe.recv_bytes(), True
        try:
            scorer = Scorer(unpack(parcel))
        except Exception as error:
            pipe.send(str(error) if isinstance(error, InputError) else describe(error))
            return
        _loading = False
        pipe.send(None)
        while True:
            pipe.send(scorer(pickle.loads(pipe.recv_bytes())))


def _end_with(parent: int) -> None:
    """Die with the parent. Linux sees to that even while compiled code holds the interpreter."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    def watch() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            watched = psutil.Process(parent)
            while watched.is_running() and watched.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_TICK)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
