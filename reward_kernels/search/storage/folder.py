"""A study's folder: its files, its lock, and the check that it holds this study."""

import contextlib
import errno
import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from reward_kernels.core import files
from reward_kernels.core.errors import InputError
from reward_kernels.learners.policy_files import POLICY_FILE
from reward_kernels.rewards import reward
from reward_kernels.search import result
from reward_kernels.search.plan import Plan
from reward_kernels.search.rivals import file_names
from reward_kernels.search.storage.curve_files import checkpoints_csv, training_csv
from reward_kernels.search.storage.fingerprint import Fingerprint, changed_inputs
from reward_kernels.search.study import Study

FORMAT = 2

SETUP = "study.json"
JOURNAL = "study.log"
BASELINE_JOURNAL = "baseline.log"
RESULT = "result.json"
BEST = "best.json"
REPORT = "report.html"
CURVES = "curves.csv"
CHECKPOINTS = "checkpoints.csv"
POLICY = POLICY_FILE
BASELINE_POLICY = f"baseline-{POLICY_FILE}"
VIDEO = "playing.gif"

# These are made from the others, and replaced whenever a study ends.
_DERIVED = (REPORT, CURVES, CHECKPOINTS, POLICY, BASELINE_POLICY, VIDEO)

_MOST_DIFFERENCES = 12


class Folder:
    """Where a study is stored. With no path, nothing is.

    Attributes:
        setup: The content of ``study.json``, if the folder holds trials. Its settings are the
            study's. A folder in which no trial has succeeded is free for any study.
        plan: The pilot's plan, if this study has run here before.
        fingerprint: What `claim` stores to identify the study.
    """

    def __init__(self, path: Path | None, study: Study) -> None:
        self.path = path
        self.setup: dict[str, Any] | None = None
        self.plan: dict[str, Any] | None = None
        self.fingerprint: Fingerprint | None = None
        self._claim: dict[str, Any] = {}
        self._budget: dict[str, int] = {}
        if path is None:
            return
        held = [name for name in (JOURNAL, BASELINE_JOURNAL, RESULT, BEST) if _holds(path / name)]
        if not (path / SETUP).exists():
            if taken := held or [
                name for name in (*_DERIVED, *file_names(1)) if _holds(path / name)
            ]:
                raise InputError(
                    f"{path} already holds a {taken[0]}, but no {SETUP} to resume from. "
                    "It is left as it is: choose another folder."
                )
            return
        setup = read_setup(path)
        if held:
            self.setup, self.plan = setup, setup["plan"]
            self.refuse(changed_inputs(setup, study))
        for name, newest in ((RESULT, result.FORMAT), (BEST, reward.FORMAT)):
            _check_not_newer(path / name, newest)

    def refuse(self, changed: list[str]) -> None:
        """Raise `InputError` if anything is listed as differing from the stored study."""
        if changed:
            raise InputError(
                f"{self.path} holds a different study, which is left as it is:\n"
                + "".join(f"  {change}\n" for change in changed[:_MOST_DIFFERENCES])
                + (f"  and {len(rest)} more\n" if (rest := changed[_MOST_DIFFERENCES:]) else "")
                + "Restore those to resume it, or choose another folder."
            )

    def file(self, name: str) -> Path | None:
        """The path of one of the study's files."""
        return self.path and self.path / name

    def claim(self, study: Study, plan: Plan, budget: dict[str, int]) -> None:
        """Make the folder this study's. `budget` has the trials of the "search" and "baseline"."""
        self._budget = budget
        if not self.path:
            return
        self._claim = {
            "format": FORMAT,
            "budget": budget,
            "directions": plan.directions,
            "plan": plan.as_data(),
            "env": result.storable(study.envs[0]),
            "reward": result.storable(study.reward),
            "versions": result.versions(),
        }
        self.save_fingerprint()
        # After a power cut, no journal may be there without this file.
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            stack.callback(os.close, directory := os.open(self.path, os.O_RDONLY))
            os.fsync(directory)

    def save_fingerprint(self) -> None:
        """Store the fingerprint as it is now, if the folder has been claimed."""
        if self.path and self._claim and self.fingerprint:
            setup = {**self._claim, "fingerprint": self.fingerprint.as_data()}
            files.write_json(self.path / SETUP, {**setup, "checksum": _checksum(setup)})

    def read(self, name: str) -> bytes | None:
        """The content of one of the study's files, if it is there."""
        return file.read_bytes() if (file := self.file(name)) and file.exists() else None

    def write(self, name: str, data: bytes) -> None:
        """Replace one of the study's files."""
        if file := self.file(name):
            file.parent.mkdir(parents=True, exist_ok=True)
            files.write_bytes(file, data)

    def remove(self, *names: str) -> None:
        """Delete those of these files that are there."""
        for file in filter(None, map(self.file, names)):
            file.unlink(missing_ok=True)

    def finish(self, found: result.Result) -> None:
        """Store the curves of the test runs, and then the result."""
        for name, make in ((CURVES, training_csv), (CHECKPOINTS, checkpoints_csv)):
            if self.path and (text := make(found)):
                self.write(name, text.encode())
            else:
                self.remove(name)
        self.save_result(found)

    def save_result(self, found: result.Result) -> None:
        """Store the result. It names its budget, which tells it from that of an extension."""
        if self.path:
            files.write_json(self.path / BEST, found.best_as_data())
            files.write_json(self.path / RESULT, {**found.as_data(), "budget": self._budget})


@contextlib.contextmanager
def locked(out: files.StrPath | None) -> Iterator[Path | None]:
    """The folder's path, under a lock that the operating system frees if this process dies."""
    if out is None:
        yield None
        return
    path = Path(out).expanduser().absolute()
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another process is running the study in {path}.") from None
    except OSError as error:
        raise InputError(f"Cannot use {path} as the study's folder: {error.strerror}.") from None
    try:
        with lock:
            yield path
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        advice = f"Make room for {path} and run the study again: it goes on where it stopped."
        raise OSError(error.errno, f"{error.strerror}. {advice}") from None


def read_setup(path: Path) -> dict[str, Any]:
    """The content of a folder's ``study.json``, in the current layout. Its format is as stored."""
    setup = files.read_json(path / SETUP, FORMAT)
    if setup.pop("checksum", None) != _checksum(setup):
        raise InputError(
            f"{path / SETUP} is damaged or was edited. Nothing was changed. Restore it from a "
            "backup, or choose another folder."
        )
    if setup["format"] == 1:
        # Its hashes of code and of random play cannot be checked. Those of files can.
        old = setup["fingerprint"]
        kept = {name: one for name, one in old["evidence"].items() if name.startswith("the file ")}
        setup["fingerprint"] = {"settings": old["settings"], "files": kept}
    return setup


def _checksum(setup: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(setup).encode())


def _holds(file: Path) -> bool:
    return file.exists() and file.stat().st_size > 0


def _check_not_newer(file: Path, newest: int) -> None:
    """A result is made from the journal, so anything but a later release's may be replaced."""
    try:
        version = json.loads(file.read_bytes())["format"]
    except (OSError, ValueError, TypeError, KeyError):
        return
    files.check_format(file, version, newest)
