"""An agent's progress through training, for the terms that follow a schedule."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.core.values import Value
from reward_kernels.rewards.steps import Transition

# The info keys of an episode's success, as in Stable-Baselines3 and Meta-World.
SUCCESS_KEYS = ("is_success", "success")

_EPISODES = 20


class SuccessFlag(Value):
    """The info's success flag as 0 or 1, or −1 if it has none. None and NaN are no success."""

    reads = Transition
    batched = True

    def __call__(self, transition: Transition) -> Any:
        for key in SUCCESS_KEYS:
            if key in transition.info:
                given, axes = np.asarray(transition.info[key]), int(transition.is_batch)
                flags = given.astype(bool) & (given == given)  # NaN does not equal itself.
                if flags.ndim <= axes:
                    return flags
                if (count := math.prod(flags.shape[axes:])) != 1:
                    raise InputError(
                        f"the info's {key!r} has {count} entries, where a success flag has one. "
                        "Give succeeded, a function of a Transition that tells a success."
                    )
                return flags.reshape(flags.shape[:axes])
        return -1.0


def succeeded(last: Transition) -> bool:
    """Returns an episode's success flag or, without one, whether it terminated with a reward."""
    flag = SuccessFlag()(last)
    return bool(last.terminated and last.reward > 0 if flag < 0 else flag)


class Gate(NamedTuple):
    """The condition that starts a clock: a success rate over the last 20 episodes.

    Attributes:
        level: The success rate to reach, from 0 to 1.
        succeeded: A function of an episode's last `Transition` that tells whether it was a success.
    """

    level: float
    succeeded: Callable[[Any], Any] = succeeded


@dataclass(slots=True)
class ScheduleClock:
    """An agent's step and episode counts, or arrays of them for many agents.

    Attributes:
        running: Whether the clock has started. Without a `Gate` it always has.
        successes: The outcomes of the latest episodes, as bits.
        steps: The steps since the clock started, including the current one.
        episodes: The episodes since the clock started, excluding the current one.
    """

    steps: Any = 0
    episodes: Any = -1
    running: Any = True
    successes: Any = 0

    def begin_episode(self) -> None:
        """Counts the start of an episode."""
        self.episodes = self.episodes + (self.running | (self.episodes < 0))

    def end_episode(self, gate: Gate, success: Any) -> None:
        """Counts an episode's outcome, which may start the clock."""
        self.successes = (2 * self.successes + (success != 0)) % 2**_EPISODES
        passed = np.bitwise_count(self.successes) >= gate.level * _EPISODES - 1e-9
        self.running = self.running | (passed if np.ndim(passed) else bool(passed))

    def move_to(self, steps: int, episodes: int) -> None:
        """Continues as if one agent had completed this many steps and episodes."""
        self.steps, self.episodes = steps, episodes - (self.episodes < 0)
        self.running = self.running or steps > 0

    def __getitem__(self, who: Any) -> "ScheduleClock":
        return ScheduleClock(*(getattr(self, name)[who] for name in self.__slots__))

    def __setitem__(self, who: Any, clock: "ScheduleClock") -> None:
        for name in self.__slots__:
            getattr(self, name)[who] = getattr(clock, name)
