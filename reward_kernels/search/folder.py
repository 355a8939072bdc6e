"""A study's folder: whose it is, who may write to it, and what lies in it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from reward_kernels import codec
from reward_kernels.errors import InputError
from reward_kernels.search.fingerprint import differences

FORMAT = 1

SETUP = "study.json"
JOURNAL = "study.log"
BASELINE_JOURNAL = "baseline.log"
RESULT = "result.json"
BEST = "best.json"
REPORT = "report.html"


class Folder:
    """Where a study is stored. With no path, nothing is."""

    def __init__(self, path: Path | None, fingerprint: dict[str, Any]) -> None:
        self.path, self._fingerprint = path, fingerprint
        self.plan: dict[str, Any] | None = None
        if path is None:
            return
        if (path / SETUP).exists():
            setup = codec.read_json(path / SETUP, FORMAT)
            if changed := differences(setup["fingerprint"], fingerprint):
                raise InputError(
                    f"{path} holds a different study, which is left as it is:\n"
                    + "".join(f"  {change}\n" for change in changed[:12])
                    + "Restore those to resume it, or choose another folder."
                )
            self.plan = setup["plan"]
        for name in (JOURNAL, BASELINE_JOURNAL, RESULT, BEST, REPORT):
            if self.plan is None and (path / name).exists():
                raise InputError(
                    f"{path} already holds a {name}, but no {SETUP} to resume from. "
                    "It is left as it is: choose another folder."
                )

    def file(self, name: str) -> Path | None:
        """The path of one of the study's files."""
        return self.path and self.path / name

    def write(self, name: str, data: dict[str, Any]) -> None:
        """Replace one of the JSON files."""
        if self.path:
            codec.write_json(self.path / name, data)

    def claim(self, plan: dict[str, Any]) -> None:
        """Make the folder this study's, with what its pilot settled."""
        self.write(SETUP, {"format": FORMAT, "fingerprint": self._fingerprint, "plan": plan})


@contextlib.contextmanager
def opened(out: codec.StrPath | None, fingerprint: dict[str, Any]) -> Iterator[Folder]:
    """The folder, under a lock that the operating system frees if this process dies."""
    if out is None:
        yield Folder(None, fingerprint)
        return
    path = Path(out).absolute()
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another process is running the study in {path}.") from None
    except OSError as error:
        raise InputError(f"Cannot use {path} as the study's folder: {error.strerror}.") from None
    with lock:
        yield Folder(path, fingerprint)
