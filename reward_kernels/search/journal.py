"""A standard Optuna journal that is written a batch at a time, and survives any crash.

Each batch ends in a record that holds its checksum. On opening, an unfinished batch at the end
is cut off; damage anywhere else is an error, and nothing is changed.
"""

import json
import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import JournalStorage
from optuna.storages.journal import BaseJournalBackend
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial

from reward_kernels.errors import InputError

STUDY_NAME = "reward-kernels"

# Every record of ours names this writer, which tells it from what Optuna's own tools append.
_WRITER = "reward-kernels"
_CHECKSUM = "reward-kernels:checksum"
_NOTE = "reward-kernels:note:"
_SET_STUDY_SYSTEM_ATTR = 3

Log = dict[str, Any]


class Journal:
    """The finished trials of one search, and notes of whatever else must not be done twice.

    Args:
        path: The file, or None to keep nothing on disk.
        directions: Each objective's, by name; needed only if the journal is new.
        before_writing: Called before the file is created, which waits for the first batch.
    """

    def __init__(
        self,
        path: Path | None,
        directions: dict[str, str],
        before_writing: Callable[[], None] = lambda: None,
    ) -> None:
        self._backend = _Backend(path, before_writing)
        self._storage = JournalStorage(self._backend)
        if not self._storage.get_all_studies():
            ways = [StudyDirection[direction.upper()] for direction in directions.values()]
            self._storage.create_new_study(ways, STUDY_NAME)
            self._storage.set_study_system_attr(0, "study:metric_names", list(directions))
        self.study = optuna.load_study(storage=self._storage, study_name=STUDY_NAME)
        self.trials: list[FrozenTrial] = [
            trial for trial in self.study.get_trials(deepcopy=False) if "steps" in trial.user_attrs
        ]

    def add(self, trials: Sequence[FrozenTrial]) -> None:
        """Store a batch of finished trials durably: all of it, or none."""
        for trial in trials:
            self.trials.append(self._storage.get_trial(self._storage.create_new_trial(0, trial)))
        self._backend.commit()

    def note(self, key: str) -> Any:
        """What `keep` stored under `key`, or None."""
        return self._storage.get_study_system_attrs(0).get(_NOTE + key)

    def keep(self, key: str, data: Any) -> None:
        """Store JSON data durably."""
        self._storage.set_study_system_attr(0, _NOTE + key, data)
        self._backend.commit()


class _Backend(BaseJournalBackend):
    """Holds records until they are read once and committed. It is the file's only writer."""

    def __init__(self, path: Path | None, before_writing: Callable[[], None]) -> None:
        self._path, self._before_writing = path, before_writing
        self._unread: list[Log] = []
        self._unwritten: list[str] = []
        if path and path.exists():
            self._unread, whole = read_logs(path)
            if whole < path.stat().st_size:
                os.truncate(path, whole)

    def read_logs(self, log_number_from: int) -> Iterable[Log]:
        logs, self._unread = self._unread, []
        return logs

    def append_logs(self, logs: list[Log]) -> None:
        self._unread += logs
        if self._path:
            self._unwritten += [_line({**log, "worker_id": _WRITER}) for log in logs]

    def commit(self) -> None:
        if not self._path:
            return
        if not self._path.exists():
            self._before_writing()
        batch = "".join(self._unwritten).encode()
        end = {"op_code": _SET_STUDY_SYSTEM_ATTR, "worker_id": _WRITER, "study_id": 0}
        with self._path.open("ab") as file:
            file.write(
                batch + _line({**end, "system_attr": {_CHECKSUM: zlib.crc32(batch)}}).encode()
            )
            file.flush()
            os.fsync(file.fileno())
        self._unwritten.clear()


def read_logs(path: Path) -> tuple[list[Log], int]:
    """The records of all whole batches, and the number of bytes that they fill."""
    logs: list[Log] = []
    kept = whole = size = checksum = 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                break
            try:
                log = json.loads(line)
                ours, closing = (
                    log["worker_id"] == _WRITER,
                    log.get("system_attr", {}).get(_CHECKSUM),
                )
            except (ValueError, TypeError, KeyError, AttributeError):
                raise _damaged(path, f"line {number} is not a record") from None
            if (closing is not None and closing != checksum) or (not ours and kept < len(logs)):
                raise _damaged(path, f"the batch in lines {kept + 1} to {number} has changed")
            logs.append(log)
            size, checksum = size + len(line), zlib.crc32(line, checksum)
            if closing is not None or not ours:
                kept, whole, checksum = len(logs), size, 0
    return logs[:kept], whole


def _line(log: Log) -> str:
    return json.dumps(log, separators=(",", ":")) + "\n"


def _damaged(path: Path, where: str) -> InputError:
    return InputError(
        f"{path} is damaged: {where}. Nothing was changed. Restore it from a backup, or keep a "
        "copy and delete the lines from there on, to run those trials again."
    )
