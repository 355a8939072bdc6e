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
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import psutil
from loky.backend import get_context, resource_tracker
from loky.backend.utils import kill_process_tree

from reward_kernels.core.errors import InputError, message_of
from reward_kernels.core.scratch import remove_scratch_folders
from reward_kernels.search.evidence.replay import Evidence, in_words
from reward_kernels.search.jobs import Outcome
from reward_kernels.search.workers.payload import unpack
from reward_kernels.search.workers.runner import JobRunner, Reply

_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL")}
_TICK = 0.25
_START_SECONDS = 600
_WARM_UP_SECONDS = 60
_PR_SET_PDEATHSIG = 1

_loading = False


class WorkerLostError(Exception):
    """A worker was stopped or has left, for no fault of its jobs."""


class LoadError(InputError):
    """A worker cannot import or build something that the study needs."""


class _DiedError(Exception):
    """The process ended. The message says how."""


class Process:
    """Runs jobs in a child process, which it starts when needed and replaces when it must.

    Call `run` from a thread that outlives the study: on Linux, the child ends with that thread.

    Args:
        payload: The packed study.
        hash_seed: All of a study's workers have the same, so that an env which walks through a
            set of strings does so in one order.
    """

    def __init__(self, payload: bytes, hash_seed: int = 0) -> None:
        self._payload, self._hash_seed = payload, hash_seed
        self._child: Any = None
        self._pipe: Any = None
        self._closed = False
        self._lock = threading.Lock()
        self._first_jobs: list[float] = []
        self._has_trained = False
        self._expected: Evidence | None = None

    def run(
        self, jobs: Sequence[bytes], timeout: float | None, expected: Evidence | None
    ) -> list[Reply]:
        """The replies to pickled jobs, each of which may take `timeout` seconds.

        Once `expected` has been given, each child must reproduce it before its first job.
        """
        self._expected = expected or self._expected
        return [self._reply(job, timeout) for job in jobs]

    def replay(self, method: str, evidence: Evidence | None, timeout: float | None) -> Any:
        """The result of a method of the child's `JobRunner` on `evidence`.

        Raises:
            InputError: The env hangs or ends the child. A `LoadError` if the method raises.
        """
        recordings = max(len(evidence.recordings) if evidence else 0, 1)
        limit = _WARM_UP_SECONDS + (timeout or _WARM_UP_SECONDS) * recordings
        request = pickle.dumps((method, evidence))
        answer, problem = self._twice(lambda: self._ask(request, limit), limit)
        if problem:
            raise InputError(f"While the env was built and played for a few episodes, it {problem}")
        if isinstance(answer, str):
            raise LoadError(f"A worker cannot load the study. {answer}")
        return answer

    def close(self) -> None:
        """Kill the child for good. A `run` in another thread raises `WorkerLostError`."""
        self._closed = True
        self._kill()

    def _twice(self, attempt: Callable[[], Any], limit: float) -> tuple[Any, str]:
        """What `attempt` gives, or else what went wrong.

        If it kills the child it is tried once more, since the cause may lie outside it.
        """
        for _ in range(2):
            self._ensure_child()
            try:
                return attempt(), ""
            except TimeoutError:
                return None, f"hung: no end within {limit:.3g} seconds (see trial_timeout)."
            except _DiedError as how:
                problem = f"killed its worker ({how}), twice in a row."
        return None, problem

    def _reply(self, job: bytes, limit: float | None) -> Reply:
        started = time.monotonic()
        reply, problem = self._twice(lambda: self._score(job, limit), limit or math.inf)
        return reply or Reply(Outcome(error=f"It {problem}", seconds=time.monotonic() - started))

    def _score(self, job: bytes, limit: float | None) -> Reply:
        fresh = not self._has_trained
        if fresh and self._expected and (changes := self.replay("changes", self._expected, limit)):
            raise differs(changes)
        self._has_trained = True
        # A child's first job also takes the time of imports, compilation and tables.
        warm_up = min(3 * max(self._first_jobs, default=math.inf), _WARM_UP_SECONDS)
        outcome, notable = self._ask(job, (limit or math.inf) + fresh * warm_up)
        self._first_jobs += [outcome.seconds] * fresh
        return Reply(outcome, self._demonstration(limit) if notable else None)

    def _demonstration(self, timeout: float | None) -> Evidence | None:
        """The trial has succeeded, so nothing that goes wrong here may fail it."""
        if self._expected is not None:
            with contextlib.suppress(InputError):
                return self.replay("demonstrate", self._expected, timeout)
        return None

    def _ensure_child(self) -> None:
        if self._child is not None and self._child.is_alive():
            return
        self._has_trained = False
        for _ in range(3):
            self._kill()
            with self._lock:
                if self._closed:
                    raise WorkerLostError
                self._child, self._pipe = _spawn(self._hash_seed)
            try:
                problem = self._ask(self._payload, _START_SECONDS)
            except TimeoutError:
                problem = f"It was not ready within {_START_SECONDS} seconds."
                break
            except _DiedError as how:
                problem = f"It died three times while it did so ({how})."
            else:
                break
        if problem:
            self._kill()
            raise LoadError(f"A worker cannot load the study. {problem}")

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
            if self._child is not None:
                if self._child.is_alive():
                    kill_process_tree(self._child)
                remove_scratch_folders(self._child.pid)
            self._child = None


def differs(changes: dict[str, str]) -> InputError:
    """The error for a worker in which recorded episodes give other results."""
    return InputError(
        "A worker does not run what this process has. On the same episodes:\n"
        + "".join(f"  {change}\n" for change in in_words(changes, "differs"))
        + "The cause is something that cannot be sent to it, such as an object that cannot be "
        "pickled, a setting inside an installed package, or another machine's files. Set that up "
        "inside the env factory or the term, or pass workers=0."
    )


def check_not_loading() -> None:
    """Refuse to start a study from a module that a worker is importing, without end."""
    if _loading:
        raise InputError(
            'One of its modules starts a study when imported. Put that under `if __name__ == "'
            '__main__":`, or in a function.'
        )


def _spawn(hash_seed: int) -> tuple[Any, Any]:
    """A new child, and this end of the pipe to it."""
    context = get_context("loky")
    pipe, far_end = context.Pipe()
    variables = {**_ONE_THREAD, "PYTHONHASHSEED": str(hash_seed)}
    child = context.Process(target=_serve, args=(far_end, os.getpid()), daemon=True, env=variables)
    # A daemon, as a Dask worker is, may start no child for fear of orphans. Ours leaves none.
    multiprocessing.current_process().daemon = False
    with _interrupts_blocked():
        child.start()
    far_end.close()
    return child, pipe


@contextlib.contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """A child inherits this thread's mask, so it leaves Ctrl-C to us from its first moment."""
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            # Starting a tracker clears the mask, so they go first.
            resource_tracker.ensure_running()
            multiprocessing.resource_tracker.ensure_running()
            before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _serve(pipe: Any, parent: int) -> None:
    """The child: it answers the payload with None or a problem, then each request in turn."""
    global _loading
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    multiprocessing.current_process().daemon = False
    _end_with(parent)
    with contextlib.suppress(EOFError, ConnectionError):
        payload, _loading = pipe.recv_bytes(), True
        try:
            runner = JobRunner(*unpack(payload))
        except Exception as error:
            pipe.send(message_of(error))
            return
        pipe.send(None)
        while True:
            pipe.send(_answer(runner, pickle.loads(pipe.recv_bytes())))


def _answer(runner: JobRunner, request: Any) -> Any:
    if not isinstance(request, tuple):
        return runner.score(request)
    method, evidence = request
    try:
        return getattr(runner, method)(evidence)
    except Exception as error:
        return message_of(error)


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
