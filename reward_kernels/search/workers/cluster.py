"""Worker processes on the machines of a Dask cluster.

Each thread of a Dask worker looks after one `Process`, so a trial that hangs or crashes is handled
as on one machine, and users' code never enters the Dask worker itself.
"""

import contextlib
import logging
import math
import time
import uuid
import weakref
from concurrent.futures import CancelledError
from operator import methodcaller
from typing import Any

from reward_kernels.core.errors import InputError, missing_extra
from reward_kernels.search.workers.process import Process, WorkerLostError

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1.0
_DEMAND = "reward-kernels-demand"
# Dask's defaults: what it expects of a new kind of task, and the work that it wants per thread.
_UNKNOWN_TASK_SECONDS, _TARGET_SECONDS = 0.5, 5.0
_MOST_REQUESTS = 2000

# A Dask worker's address, and the number of one of its threads.
WorkerThread = tuple[str, int]


class Cluster:
    """The places that a scheduler offers.

    Args:
        scheduler: Its address, or a cluster object or a `distributed.Client`, which is left open.
        payload: The packed study.
    """

    def __init__(self, scheduler: Any, payload: bytes) -> None:
        self._payload, self._owns_client = payload, not hasattr(scheduler, "submit")
        if getattr(scheduler, "asynchronous", False):
            raise InputError("tune needs a Client or a cluster without asynchronous=True.")
        self._client = _connect(scheduler) if self._owns_client else scheduler
        self._requests: list[Any] = []
        self._places: list[WorkerThread] = []
        self._asked = -math.inf

    def places(self, jobs: int, seconds: float) -> list[WorkerThread]:
        """One for each thread of each Dask worker. While there is none, this waits.

        Args:
            jobs, seconds: How many jobs wait, and how long one takes.
        """
        if time.monotonic() - self._asked > _POLL_SECONDS:
            self._places = self._ask()
            self._request(jobs * min(seconds, _TARGET_SECONDS))
            if not self._places:
                logging.getLogger(__name__).warning("Waiting for a Dask worker to join.")
            while not self._places:
                time.sleep(_POLL_SECONDS)
                self._places = self._ask()
            self._asked = time.monotonic()
        return self._places

    def start(self, place: WorkerThread) -> "Remote":
        """A new worker process at `place`."""
        return Remote(self._client, place[0], self._payload, self._recheck)

    def close(self) -> None:
        """Disconnect, unless the client is the user's."""
        self._requests.clear()
        if self._owns_client:
            self._client.close()

    def _request(self, seconds: float) -> None:
        """Show an adaptive cluster this much work, since it scales by the scheduler's tasks.

        Jobs are only sent to free workers. So the work is stood for by tasks that ask for a
        resource which no worker has, and stay pending until the study ends.
        """
        count = min(max(math.ceil(seconds / _UNKNOWN_TASK_SECONDS), 1), _MOST_REQUESTS)
        for _ in range(count - len(self._requests)):
            key = f"reward-kernels-demand-{uuid.uuid4().hex}"
            self._requests.append(self._client.submit(int, key=key, resources={_DEMAND: 1}))

    def _recheck(self) -> None:
        self._asked = -math.inf

    def _ask(self) -> list[WorkerThread]:
        threads = None
        if self._client.status == "running":
            with contextlib.suppress(OSError):
                threads = self._client.nthreads(callback_timeout=6 * _CONNECT_SECONDS)
        if threads is None:
            raise ConnectionError(
                "The Dask scheduler is gone. Start it again and repeat the command: a study with "
                "a folder goes on where it stopped."
            )
        places = [(address, i) for address, count in threads.items() for i in range(count)]
        return sorted(places, key=lambda place: place[::-1])


def _connect(address: Any) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("dask", "A scheduler") from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Give the address that "
            "`dask scheduler` prints, such as tcp://HOST:8786."
        ) from None


class Remote:
    """A `Process` under a Dask worker. It lives while this client holds its `_Lease`."""

    def __init__(self, client: Any, address: str, payload: bytes, on_loss: Any) -> None:
        self._client, self._address, self._payload = client, address, payload
        self._on_loss = on_loss
        self._held: list[Any] = []
        self._closed = False

    def call(self, call: methodcaller) -> Any:
        """Make a call on the `Process`. Dask does not search a `methodcaller` for futures."""
        from distributed import KilledWorker

        future = None
        try:
            if not self._held:
                # Jobs depend on the lease's name only. One that hung would hold the lease itself.
                lease = self._submit(_Lease, self._payload)
                self._held = [lease, self._submit(getattr, lease, "name")]
            future = self._submit(_run, self._held[-1], call)
            while not self._closed:
                with contextlib.suppress(TimeoutError):
                    return future.result(timeout=2 * _POLL_SECONDS)
        except (OSError, CancelledError, KilledWorker, WorkerLostError):
            pass
        except Exception:
            if self._client.status == "running" and not self._closed:
                raise
        finally:
            if self._closed:
                self.close()
        self._on_loss()
        raise WorkerLostError

    def close(self) -> None:
        self._closed, held, self._held = True, self._held, []
        for future in held:
            future.release()

    def _submit(self, fn: Any, *args: Any) -> Any:
        key = f"reward-kernels-{uuid.uuid4().hex}"
        return self._client.submit(fn, *args, key=key, workers=[self._address])


# On a Dask worker: its processes, by the names of their leases.
_processes: dict[str, Process] = {}


class _Lease:
    """Dask drops a result that no client wants, even a killed client. The process ends then."""

    def __init__(self, payload: bytes) -> None:
        self.name = name = uuid.uuid4().hex
        _processes[name] = Process(payload)
        weakref.finalize(self, lambda: _processes.pop(name).close())


def _run(name: str, call: methodcaller) -> Any:
    if name not in _processes:
        raise WorkerLostError
    return call(_processes[name])
