"""Private states for the shared random generators, which envs and policies may draw from."""

import contextlib
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from reward_kernels.core.spaces import leaves
from reward_kernels.wrappers.views import by_agent


class _Generator(NamedTuple):
    get_state: Callable[[], Any]
    set_state: Callable[[Any], Any]
    seed: Callable[[int], Any]


class GlobalGenerators:
    """Private states for the global generators of Python, NumPy and, if it is loaded, torch.

    Examples:
        >>> with GlobalGenerators(seed=0).swapped_in():
        ...     round(random.random(), 3)
        0.844
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed % 2**32  # The most that NumPy's global generator takes.
        self._generators: dict[Any, _Generator] = {
            "python": _Generator(random.getstate, random.setstate, random.seed),
            "numpy": _Generator(np.random.get_state, np.random.set_state, np.random.seed),
        }
        if torch := sys.modules.get("torch"):
            cpu = torch.default_generator
            self._generators["torch"] = _Generator(cpu.get_state, cpu.set_state, cpu.manual_seed)
        self._states: dict[Any, Any] = {}

    def include_spaces_of(self, env: Any) -> None:
        """Also swap the generators of an env's spaces, which all copies share if its class does.

        Call this outside `swapped_in`.
        """
        env = by_agent(env)
        for agent in getattr(env, "possible_agents", ()):
            for space in (*leaves(env.action_space(agent)), *leaves(env.observation_space(agent))):
                if id(space) not in self._generators:
                    self._generators[id(space)] = _generator_of(space, len(self._generators))

    @contextlib.contextmanager
    def swapped_in(self) -> Iterator[None]:
        """Continues from these states, and restores the caller's states afterwards."""
        outer = self._current()
        for name, generator in self._generators.items():
            if name in self._states:
                generator.set_state(self._states[name])
            else:
                generator.seed(self._seed)
        try:
            yield
        finally:
            self._states = self._current()
            for name, state in outer.items():
                self._generators[name].set_state(state)

    def _current(self) -> dict[Any, Any]:
        return {name: generator.get_state() for name, generator in self._generators.items()}


def _generator_of(space: spaces.Space[Any], number: int) -> _Generator:
    return _Generator(
        lambda: space.np_random.bit_generator.state,
        lambda state: setattr(space.np_random.bit_generator, "state", state),
        lambda seed: space.seed(seed + (number << 32)),
    )
