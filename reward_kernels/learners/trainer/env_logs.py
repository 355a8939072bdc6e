"""Files through which envs in any process report their steps and episodes, one for each env."""

import contextlib
import io
import mmap
import os
import pickle
import struct
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from reward_kernels.interaction.metrics import EpisodeStatistics

# The steps so far, the times of the first and the third, the process, and whether it surely trains.
_HEADER = struct.Struct("5q")
_STEPS, _THIRD = 0, 2
_SUFFIX = ".log"


class Episode(NamedTuple):
    """A finished episode. `end` counts its own env's steps, and the times only order events."""

    statistics: EpisodeStatistics
    length: int
    terminated: bool
    end: int
    start_time: int
    end_time: int


class EnvLog(NamedTuple):
    """What one env has done so far. `third_time` is 0 until its third step."""

    steps: int
    first_time: int
    third_time: int
    process: int
    declared: int
    wrappers: list[str]
    episodes: list[Episode]


class EnvLogWriter:
    """One env's file. It is up to date after every step, since a script need not close its envs.

    Args:
        folder: The folder of the training run's logs.
        declared: Whether the script said that it trains on this env.
        wrappers: The names of the script's wrappers that change observations or actions.

    Attributes:
        first_time: The time of the first step, which tells this log from the others.
    """

    def __init__(self, folder: str, declared: bool, wrappers: list[str]) -> None:
        self.steps, self.first_time = 0, time.perf_counter_ns()
        descriptor, self._path = tempfile.mkstemp(_SUFFIX, dir=folder)
        with os.fdopen(descriptor, "r+b", buffering=0) as file:
            header = _HEADER.pack(0, self.first_time, 0, os.getpid(), declared)
            file.write(header + pickle.dumps(wrappers))
            self._header = memoryview(mmap.mmap(descriptor, _HEADER.size)).cast("q")

    def count_step(self) -> None:
        """Count one env step."""
        self.steps += 1
        if self.steps == 3:
            self._header[_THIRD] = time.perf_counter_ns()
        self._header[_STEPS] = self.steps

    def write(self, episode: Episode) -> None:
        """Add an episode, unless the training run is over and its folder has gone."""
        with contextlib.suppress(FileNotFoundError), Path(self._path).open("ab") as file:
            file.write(pickle.dumps(episode))


def read_env_logs(folder: str) -> list[EnvLog]:
    """The logs of the envs that have been stepped, in the order of their first steps."""
    logs = []
    for path in Path(folder).glob(f"*{_SUFFIX}"):
        data, records = io.BytesIO(path.read_bytes()), []
        header = data.read(_HEADER.size)
        # Another process may be in the middle of writing the last record.
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                records.append(pickle.load(data))
        if records:
            logs.append(EnvLog._make([*_HEADER.unpack(header), records[0], records[1:]]))
    return sorted(logs, key=lambda log: log.first_time)
