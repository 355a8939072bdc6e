"""A standard Optuna journal that is written a batch at a time, and survives any crash.

Each batch ends in a record with a checksum of all batches so far. On opening, an unfinished batch
at the end is cut off; damage anywhere else is an error, and nothing is changed.
"""

import contextlib
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import optuna
from optuna.distributions import CategoricalDistribution
from optuna.storages import JournalStorage
from optuna.storages.journal import BaseJournalBackend
from optuna.study import StudyDirection

from reward_kernels.core import files
from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Parameter
from reward_kernels.search.storage.conversion import distribution, from_optuna, to_optuna
from reward_kernels.search.trials import Trial

STUDY_NAME = "reward-kernels"

# Every record of ours names this writer, which tells it from what Optuna's own tools append.
_WRITER = "reward-kernels"
_CHECKSUM = "reward-kernels:checksum"
_NOTES = "reward-kernels:notes"
_SET_STUDY_SYSTEM_ATTR = 3

Log = dict[str, Any]


class Journal:
    """The finished trials of one search, and notes of whatever else must not be done twice.

    It is the file's only writer. What is added stays in memory until `commit`.

    Args:
        path: The file, or None to keep nothing on disk.
        directions: Each objective's, by name; needed only if the journal is new.
        parameters: The search space; needed only to add trials.
        read_only: Leave an unfinished batch in the file, since its writer may be running.
    """

    def __init__(
        self,
        path: Path | None,
        directions: Mapping[str, str],
        parameters: Mapping[str, Parameter] | None = None,
        *,
        read_only: bool = False,
    ) -> None:
        stored = _read(path) if path and path.exists() else _Stored([], {}, 0, 0)
        self._path = None if read_only else path
        if self._path and self._path.exists() and stored.size < self._path.stat().st_size:
            os.truncate(self._path, stored.size)
        self._directions = directions
        # Each batch stores this as the study's user attribute, which Optuna's dashboard shows.
        self.progress = ""
        self.distributions = {name: distribution(one) for name, one in (parameters or {}).items()}
        self._load(stored)

    def _load(self, stored: "_Stored") -> None:
        directions, self._checksum = self._directions, stored.checksum
        self.notes = stored.notes
        self._new_notes: dict[str, Any] = {}
        self._backend = _Backend(stored.lines)
        self._committed = len(stored.lines)
        self._storage = JournalStorage(self._backend)
        if not stored.lines:
            ways = [StudyDirection[direction.upper()] for direction in directions.values()]
            self._storage.create_new_study(ways, STUDY_NAME)
            self._storage.set_study_system_attr(0, "study:metric_names", list(directions))
        self.study = optuna.load_study(storage=self._storage, study_name=STUDY_NAME)
        self.trials = list(map(from_optuna, self.study.get_trials(deepcopy=False)))

    def choices(self) -> set[str]:
        """The paths of the stored trials' parameters that are choices, not numbers."""
        kinds = (trial.distributions.items() for trial in self.study.get_trials(deepcopy=False))
        return {path for path, kind in chain(*kinds) if isinstance(kind, CategoricalDistribution)}

    def add(self, trials: Sequence[Trial]) -> None:
        """Append finished trials."""
        for trial in trials:
            stored = self._storage.create_new_trial(0, to_optuna(trial, self.distributions))
            self.trials.append(from_optuna(self._storage.get_trial(stored)))

    def rewrite(self, trials: Sequence[Trial]) -> None:
        """Replace all trials, and keep the notes. A crash leaves the old file or the new."""
        notes = self.notes
        self._load(_Stored([], {}, 0, 0))
        self.add(trials)
        self.notes, self._new_notes = notes, dict(notes)
        if self._path:
            files.write_text(self._path, self._batch().decode())

    def note(self, key: str, data: Any) -> None:
        """Put JSON data among the `notes`."""
        self.notes[key] = self._new_notes[key] = data

    def commit(self) -> None:
        """Store what was added as one batch, durably: all of it, or none."""
        if self._path and (self._committed < len(self._backend.lines) or self._new_notes):
            with self._path.open("ab") as file:
                file.write(self._batch())
                file.flush()
                os.fsync(file.fileno())

    def _batch(self) -> bytes:
        """What was added since the last batch, followed by its checksum."""
        if self.progress:
            self._storage.set_study_user_attr(0, "progress", self.progress)
        lines = self._backend.lines[self._committed :]
        logs = [{**json.loads(line), "worker_id": _WRITER} for line in lines]
        logs += [_attribute(_NOTES, self._new_notes)] if self._new_notes else []
        batch = b"".join(map(_line, logs))
        self._checksum = zlib.crc32(batch, self._checksum)
        self._committed, self._new_notes = self._committed + len(lines), {}
        return batch + _line(_attribute(_CHECKSUM, self._checksum))


@contextlib.contextmanager
def optuna_quiet() -> Iterator[None]:
    """Keep Optuna from logging each study and trial."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


class _Backend(BaseJournalBackend):
    """Records in memory, as text, so that a trial reads the same before and after a restart."""

    def __init__(self, lines: list[bytes]) -> None:
        self.lines = lines

    def read_logs(self, log_number_from: int) -> Iterable[Log]:
        return map(json.loads, self.lines[log_number_from:])

    def append_logs(self, logs: list[Log]) -> None:
        self.lines += map(_line, logs)


class _Stored(NamedTuple):
    """A file's whole batches: Optuna's records, our notes, their size in bytes, their checksum."""

    lines: list[bytes]
    notes: dict[str, Any]
    size: int
    checksum: int


def _read(path: Path) -> _Stored:
    *lines, unfinished = path.read_bytes().split(b"\n")
    records: list[bytes] = []
    notes: dict[str, Any] = {}
    batch: list[tuple[bytes, dict[str, Any]]] = []
    whole = checksum = 0
    for number, line in enumerate(lines, 1):
        try:
            log = json.loads(line)
            ours, attribute = log["worker_id"] == _WRITER, dict(log.get("system_attr", {}))
        except (ValueError, TypeError, KeyError):
            if 1 < number == len(lines) and not unfinished:
                break
            raise _damaged(path, f"line {number} is not a record", whole) from None
        if ours and _CHECKSUM not in attribute:
            batch.append((line.removesuffix(b"\r") + b"\n", attribute))
            continue
        checksum = zlib.crc32(b"".join(record for record, _ in batch), checksum)
        # Another program's record may stay, unread, if it follows a whole batch.
        if not (attribute[_CHECKSUM] == checksum if ours else whole and not batch):
            raise _damaged(path, f"the batch that ends in line {number} has changed", whole)
        for record, attribute in batch:
            if _NOTES in attribute:
                notes |= attribute[_NOTES]
            else:
                records.append(record)
        whole, batch = number, []
    return _Stored(records, notes, sum(map(len, lines[:whole])) + whole, checksum)


def _attribute(key: str, value: Any) -> Log:
    """A record that Optuna takes for setting an attribute of the study."""
    return {
        "op_code": _SET_STUDY_SYSTEM_ATTR,
        "worker_id": _WRITER,
        "study_id": 0,
        "system_attr": {key: value},
    }


def _line(log: Log) -> bytes:
    return json.dumps(log, separators=(",", ":")).encode() + b"\n"


def _damaged(path: Path, how: str, whole: int) -> InputError:
    return InputError(
        f"{path} is damaged: {how}. Nothing was changed. Restore it from a backup, or keep a "
        f"copy and delete everything from line {whole + 1} on, to run those trials again."
    )
