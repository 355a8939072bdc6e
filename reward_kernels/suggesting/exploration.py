"""The record of an exploration: its steps, and each distinct observation once."""

import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.rewards.steps import Transition
from reward_kernels.suggesting.readers import entries, name_of

# No episode is explored further than this.
MAX_LENGTH = 1000
# Of a wider observation, only this many evenly spread entries are kept.
MAX_ENTRIES = 256

_RARELY = 0.1


class Step(NamedTuple):
    """One step of one agent.

    Attributes:
        before, after: The numbers of its observations.
        info: The info's flags, numbers and texts.
        length: The agent's steps so far in the episode.
        clock: The env steps so far in the exploration.
        seed: That of the episode's reset.
    """

    agent: Any
    before: int
    after: int
    action: Any
    reward: float
    terminated: bool
    truncated: bool
    info: dict[str, Any]
    length: int
    clock: int
    seed: int


@dataclass
class Exploration:
    """What was seen.

    Attributes:
        log: Every step that was no replay. The first `at_random` are of uniformly random play.
        episodes: The steps of each episode of random play that the env ended.
        endless: Whether an episode of random play was still going after `MAX_LENGTH` steps.
        names, rows: The name and the kept entries of each distinct observation.
        columns: For each agent, which of its observation's entries are kept.
        steps: The env steps taken, replays included.
        whole: Whether all observations were whole numbers.
        masked: Whether the env showed an action mask.
        sides: The agents by side, as `sides_of` gives them.
    """

    log: list[Step] = field(default_factory=list)
    at_random: int = 0
    episodes: list[list[Step]] = field(default_factory=list)
    endless: bool = False
    names: list[str] = field(default_factory=list)
    rows: list[np.ndarray] = field(default_factory=list)
    columns: dict[Any, np.ndarray] = field(default_factory=dict)
    steps: int = 0
    whole: bool = True
    masked: bool = False
    sides: list[list[Any]] = field(default_factory=list)
    _numbers: dict[tuple[int, str], int] = field(default_factory=dict)

    def add(self, t: Transition, length: int, seed: int) -> Step:
        """Log a transition."""
        if not math.isfinite(t.reward):
            raise InputError(f"The env paid {t.reward}. Its rewards must be finite.")
        before = self._number(t.agent, t.obs)
        after = before if t.next_obs is None else self._number(t.agent, t.next_obs)
        info = {key: item for key, item in t.info.items() if _is_plain(key, item)}
        outcome = t.reward, bool(t.terminated), bool(t.truncated), info
        self.log.append(Step(t.agent, before, after, t.action, *outcome, length, self.steps, seed))
        return self.log[-1]

    @cached_property
    def recurring(self) -> bool:
        """Whether observations recur, so that what was seen of one is worth keeping.

        The chance that random play on a new seed is somewhere new is estimated as the share of
        its steps whose observation no other seed showed (after Good 1953).
        """
        seeds = Counter(before for before, _ in {(step.before, step.seed) for step in self.log})
        unseen = sum(seeds[step.before] == 1 for step in self.log[: self.at_random])
        return self.whole and unseen < _RARELY * self.at_random

    @cached_property
    def groups(self) -> list[list[Any]]:
        """The agents that acted, by the size of their observations."""
        by_size: dict[int, list[Any]] = {}
        for agent, columns in self.columns.items():
            by_size.setdefault(columns[-1], []).append(agent)
        return list(by_size.values())

    @property
    def zero_sum(self) -> bool:
        """Whether the agents' rewards oppose each other."""
        return len(self.sides) > 1

    @property
    def first_side(self) -> list[Any]:
        """The agent that acted first, and its allies."""
        return next((side for side in self.sides if self.log[0].agent in side), list(self.columns))

    def _number(self, agent: Any, obs: Any) -> int:
        row = entries(obs)
        if agent not in self.columns:
            kept = np.linspace(0, len(row) - 1, min(len(row), MAX_ENTRIES))
            self.columns[agent] = kept.round().astype(int)
        name = name_of(row)
        number = self._numbers.setdefault((len(row), name), len(self.names))
        if number == len(self.names):
            if not np.isfinite(row).all():
                raise InputError(f"The env showed {obs}. Its observations must be finite.")
            self.whole = self.whole and bool((row == row.round()).all())
            self.names.append(name)
            self.rows.append(row[self.columns[agent]].astype(np.float32))
        return number


def _is_plain(key: Any, item: Any) -> bool:
    return isinstance(key, str) and isinstance(item, str | int | float | np.number | np.bool_)
