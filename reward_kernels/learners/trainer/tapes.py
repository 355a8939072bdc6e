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
_STEPS, _FIRST, _THIRD = range(3)
_SUFFIX = ".tape"


class Episode(NamedTuple):
    """A finished episode. `end` counts its own env's steps, and the times only order events."""

    statistics: EpisodeStatistics
    length: int
    terminated: bool
    end: int
    start_time: int
    end_time: int


class Tape(NamedTuple):
    """What one env has done so far. `third_time` is 0 until its third step."""

    steps: int
    first_time: int
    third_time: int
    process: int
    declared: int
    episodes: list[Episode]


class TapeWriter:
    """One env's file. It is up to date after every step, since a script need not close its envs.

    Args:
        folder: The folder of the training run's tapes.
        declared: Whether the script said that it trains on this env.
    """

    def __init__(self, folder: str, declared: bool) -> None:
        descriptor, self._path = tempfile.mkstemp(_SUFFIX, dir=folder)
        with os.fdopen(descriptor, "r+b", buffering=0) as file:
            file.write(_HEADER.pack(0, 0, 0, os.getpid(), declared))
            self._header = memoryview(mmap.mmap(descriptor, _HEADER.size)).cast("q")
        self.steps = 0

    def count_step(self) -> None:
        """Count one env step."""
        self.steps += 1
        if self.steps in (1, 3):
            self._header[_FIRST if self.steps == 1 else _THIRD] = time.perf_counter_ns()
        self._header[_STEPS] = self.steps

    def write(self, episode: Episode) -> None:
        """Add an episode, unless the training run is over and its folder has gone."""
        with contextlib.suppress(FileNotFoundError), Path(self._path).open("ab") as file:
            file.write(pickle.dumps(episode))


def read_tapes(folder: str) -> list[Tape]:
    """The tapes of the envs that have been stepped, in the order of their first steps."""
    tapes = []
    for path in Path(folder).glob(f"*{_SUFFIX}"):
        data, episodes = io.BytesIO(path.read_bytes()), []
        header = _HEADER.unpack(data.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
        # Another process may be in the middle of writing the last episode.
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                episodes.append(pickle.load(data))
        tapes.append(Tape._make([*header, episodes]))
    return sorted((tape for tape in tapes if tape.steps), key=lambda tape: tape.first_time)
