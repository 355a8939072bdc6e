"""How the benchmarks run an example study, and count what it cost."""

import resource
import time
from pathlib import Path
from typing import NamedTuple

from reward_kernels.search.study_file import read_study
from reward_kernels.tuning.study_run import run_study


class Cost(NamedTuple):
    """Minutes of CPU in all processes, minutes on the wall, and a bound on the peak memory."""

    cpu: float
    wall: float
    gigabytes: float

    def __str__(self):
        return f"{self.cpu:.1f} CPU minutes ({self.wall:.1f} on the wall), {self.gigabytes:.2f} GB"


def example(name):
    """The study in examples/NAME.toml."""
    return read_study(Path(__file__).parent.parent / "examples" / f"{name}.toml")


def costed(study, workers=0, out=None):
    """The study's result, and its `Cost`."""
    cpu, wall = _cpu_seconds(), time.perf_counter()
    result = run_study(study, workers=workers, out=out, quiet=True)
    own, others = _usage()
    gigabytes = (own.ru_maxrss + workers * others.ru_maxrss) * 1024 / 1e9
    return result, Cost((_cpu_seconds() - cpu) / 60, (time.perf_counter() - wall) / 60, gigabytes)


def _usage():
    return map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def _cpu_seconds():
    return sum(usage.ru_utime + usage.ru_stime for usage in _usage())
