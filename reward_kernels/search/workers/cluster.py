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
from collections.abc import Sequence
from concurrent.futures import CancelledError
from typing import Any

from reward_kernels.errors import InputError, missing_extra
from reward_kernels.search.scoring import Outcome
from reward_kernels.search.workers.process import Process, WorkerLostError

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1.0

# A Dask worker's address, and the number of one of its threads.
Place = tuple[str, int]


class Cluster:
    """The places that a scheduler offers.

    Args:
        scheduler: Its address, or a `distributed.Client`, which is left open.
        parcel: The packed study.
    """

    def __init__(self, scheduler: Any, parcel: bytes) -> None:
        self._parcel, self._owns_client = parcel, isinstance(scheduler, str)
        self._client = _connect(scheduler) if self._owns_client else scheduler
        if self._client.asynchronous:
            raise InputError("tune needs an ordinary Client, not one with asynchronous=True.")
        self._places: list[Place] = []
        self._asked = -math.inf

    def places(self) -> list[Place]:
        """One for each thread of each Dask worker. While there is none, this waits."""
        if time.monotonic() - self._asked > _POLL_SECONDS:
            self._places = self._ask()
            if not self._places:
                logging.getLogger(__name__).warning("Waiting for a Dask worker to join.")
            while not self._places:
                time.sleep(_POLL_SECONDS)
                self._places = self._ask()
            self._asked = time.monotonic()
        return self._places

    def start(self, place: Place) -> "_Remote":
        """A new worker process at `place`."""
        return _Remote(self._client, place[0], self._parcel, self._recheck)

    def close(self) -> None:
        """Disconnect, unless the client is the user's."""
        if self._owns_client:
            self._client.close()

    def _recheck(self) -> None:
        self._asked = -math.inf

    def _ask(self) -> list[Place]:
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


def _connect(address: str) -> Any:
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


class _Remote:
    """A `Process` under a Dask worker. It lives while this client holds its `_Lease`."""

    def __init__(self, client: Any, address: str, parcel: bytes, on_loss: Any) -> None:
        self._client, self._address, self._parcel = client, address, parcel
        self._on_loss = on_loss
        self._held: list[Any] = []
        self._closed = False

    def run(self, jobs: Sequence[bytes], timeout: float | None) -> list[Outcome]:
        from distributed import KilledWorker

        future = None
        try:
            if not self._held:
                # Jobs depend on the lease's name only. One that hung would hold the lease itself.
                lease = self._submit(_Lease, self._parcel)
                self._held = [lease, self._submit(getattr, lease, "name")]
            future = self._submit(_run, self._held[-1], _Jobs(jobs), timeout)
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


class _Jobs:
    """Pickled jobs, in a box that Dask does not search for futures."""

    def __init__(self, pickles: Sequence[bytes]) -> None:
        self.pickles = pickles


# On a Dask worker: its processes, by the names of their leases.
_processes: dict[str, Process] = {}


class _Lease:
    """Dask drops a result that no client wants, even a killed client. The process ends then."""

    def __init__(self, parcel: bytes) -> None:
        self.name = name = uuid.uuid4().hex
        _processes[name] = Process(parcel)
        weakref.finalize(self, lambda: _processes.pop(name).close())


def _run(name: str, jobs: _Jobs, timeout: float | None) -> list[Outcome]:
    if name not in _processes:
        raise WorkerLostError
    return _processes[name].run(jobs.pickles, timeout)
