"""Temporary folders that can be found again after their process was killed."""

import os
import shutil
import tempfile
from pathlib import Path


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """A temporary folder that is named after this process."""
    return tempfile.TemporaryDirectory(prefix=_prefix(os.getpid()), ignore_cleanup_errors=True)


def remove_scratch_folders(pid: int) -> None:
    """Remove the folders that a process left behind. It must have ended."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_prefix(pid)}*"):
        shutil.rmtree(folder, ignore_errors=True)


def _prefix(pid: int) -> str:
    return f"reward-kernels-{pid}-"
