"""Private states for the global random generators, which envs and policies may draw from."""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np


class GlobalGenerators:
    """One user's states of the global generators of Python, NumPy and, if it is loaded, torch.

    >>> with GlobalGenerators(seed=0).swapped_in():
    ...     round(random.random(), 3)
    0.844
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed % 2**32  # The most that NumPy's global generator takes.
        self._states: list[Any] = []

    @contextlib.contextmanager
    def swapped_in(self) -> Iterator[None]:
        """Go on from these states, and restore the caller's afterwards."""
        generators: list[tuple[Any, Any, Any]] = [
            (random.getstate, random.setstate, random.seed),
            (np.random.get_state, np.random.set_state, np.random.seed),
        ]
        if torch := sys.modules.get("torch"):
            cpu = torch.default_generator
            generators.append((cpu.get_state, cpu.set_state, cpu.manual_seed))
        outer = [get_state() for get_state, _, _ in generators]
        for index, (_, set_state, seed) in enumerate(generators):
            if index < len(self._states):
                set_state(self._states[index])
            else:
                seed(self._seed)
        try:
            yield
        finally:
            self._states = [get_state() for get_state, _, _ in generators]
            for (_, set_state, _), state in zip(generators, outer, strict=True):
                set_state(state)
