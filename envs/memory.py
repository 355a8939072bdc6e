"""Refusing a population that this machine's memory cannot hold, before any of it is built."""

import contextlib
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from reward_kernels.core.errors import InputError

# An agent's name, and its entries in the arrays of the env and of the learner.
_BYTES_PER_AGENT = 160
_MOST_AGENTS = 2**31 - 1


def check_fits(
    agents: float, choices: np.ndarray, advice: Callable[[int], str] | None = None
) -> None:
    """Refuses a number of agents whose Q-tables would need over half of the memory.

    Args:
        agents: The number of agents.
        choices: Each state's number of actions.
        advice: A function that, given the most agents that would fit, says which option to change.
    """
    states, actions = int(np.count_nonzero(choices)), int(choices.max())
    each = _BYTES_PER_AGENT + 8 * states * (actions + 2)
    room = memory_limit() / 2
    fitting = int(min(room / each, _MOST_AGENTS))
    if agents > fitting:
        remedy = advice(fitting) if advice else f"Use at most {fitting:,} agents."
        raise InputError(
            f"{agents:,.0f} agents with a table of {states:,} × {actions:,} values each need "
            f"{agents * each / 1e9:,.1f} GB, and may take {room / 1e9:,.1f} GB, half of the "
            f"memory. {remedy}"
        )


def memory_limit() -> float:
    """The bytes that this process can have: the machine's, or its container's or its own limit."""
    if sys.platform == "win32":
        return math.inf
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    if (own := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        limits.append(own)
    with contextlib.suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)
