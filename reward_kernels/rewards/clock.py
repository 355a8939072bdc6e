"""How far an agent's training has come, for the terms that change with it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from reward_kernels.rewards.steps import Transition

# The info keys of an episode's success, as in Stable-Baselines3 and Meta-World.
SUCCESS_KEYS = ("is_success", "success")

_EPISODES = 20


def succeeded(last: Transition) -> bool:
    """An episode's success flag or, if it has none, whether it ended by itself with a reward."""
    for key in SUCCESS_KEYS:
        if key in last.info:
            return bool(last.info[key])
    return bool(last.terminated and last.reward > 0)


class Gate(NamedTuple):
    """A clock waits until the fraction `level` of the last 20 episodes have been successes.

    Attributes:
        succeeded: A function of an episode's last `Transition`.
    """

    level: float
    succeeded: Callable[[Any], Any] = succeeded


@dataclass(slots=True)
class Clock:
    """An agent's counts, or arrays of them for many agents.

    Attributes:
        steps: Its steps since the clock started, the present one included.
        episodes: Its episodes since then, before the present one.
        running: Whether the clock has started. Without a `Gate` it always has.
        successes: The outcomes of the latest episodes, as bits.
    """

    steps: Any = 0
    episodes: Any = -1
    running: Any = True
    successes: Any = 0

    def begin_episode(self) -> None:
        """Count the start of an episode."""
        self.episodes = self.episodes + (self.running | (self.episodes < 0))

    def end_episode(self, gate: Gate, success: Any) -> None:
        """Count an episode's outcome, which may start the clock."""
        self.successes = (2 * self.successes + (success != 0)) % 2**_EPISODES
        passed = np.bitwise_count(self.successes) >= gate.level * _EPISODES - 1e-9
        self.running = self.running | (passed if np.ndim(passed) else bool(passed))

    def move_to(self, steps: int, episodes: int) -> None:
        """Go on as if one agent had completed this many steps and episodes."""
        self.steps, self.episodes = steps, episodes - (self.episodes < 0)
        self.running = self.running or steps > 0

    def __getitem__(self, who: Any) -> "Clock":
        return Clock(*(getattr(self, name)[who] for name in self.__slots__))

    def __setitem__(self, who: Any, clock: "Clock") -> None:
        for name in self.__slots__:
            getattr(self, name)[who] = getattr(clock, name)
