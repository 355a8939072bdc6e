"""Running a term's formula on the steps of many agents or copies at once."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from reward_kernels.rewards.steps import State
from reward_kernels.rewards.term import Clock, Function, NeedsLiveEnv, Numbers, Term, shaping


class Batch(Protocol):
    """Many transitions, or many states.

    A function with a method `combine(read)`, as a kernel has, is not called row by row: it is
    given `read`, which returns the answers of any of its parts as one array, and computes its own
    from those. So a study can vary a kernel without reading the positions again.
    """

    def read(self, fn: Function) -> np.ndarray:
        """`fn` of each row, as finite numbers."""

    def select(self, chosen: np.ndarray) -> "Batch":
        """The rows where `chosen` is true."""


class Places(Protocol):
    """A term's memory for each agent and each place."""

    def take(self, who: Any, reached: Any) -> tuple[np.ndarray, Any]:
        """What these agents remember of the places reached, and a key for `put`."""

    def put(self, key: Any, memory: Numbers) -> None:
        """Replace what `take` gave."""

    def forget(self, who: Any) -> None:
        """Give these agents their initial memory again."""


class BatchInputs:
    """The `Inputs` of a formula on many steps."""

    def __init__(
        self, read: Callable[[Function], np.ndarray], memory: Numbers = None, clock: Any = None
    ) -> None:
        self.read, self.memory, self.clock = read, memory, clock


def run_formula(term: Term, inputs: BatchInputs) -> Numbers:
    """The term's formula, as it is. A caller that checks users' formulas passes its own."""
    return term.formula(inputs)


def check_has_formula(term: Term) -> None:
    """Raise `NeedsLiveEnv` for a term that only a payer can compute."""
    if term.payer:
        raise NeedsLiveEnv("is computed one step at a time")


class BatchComputer:
    """Computes one term for `size` agents, and keeps their memory, clocks and Φ in arrays.

    `who` is a slice or an index array that names the agent of each row.

    Args:
        places: The store of a memory that has a `place`.
        run: What applies the formula.
    """

    def __init__(
        self,
        term: Term,
        gamma: Any,
        size: int,
        places: Places | None = None,
        run: Callable[[Term, BatchInputs], Numbers] = run_formula,
    ) -> None:
        check_has_formula(term)
        self.term, self.gamma, self._places, self._run = term, gamma, places, run
        self._everyone, self._declared = np.arange(size), term.memory
        self.before = np.zeros(size)
        self.memory = np.full(size, self._declared.initial if self._declared else 0.0, float)
        self.clock = Clock(np.zeros(size, int), np.full(size, -1)) if term.reads_clock else None

    def begin(self, who: Any, starts: Batch) -> None:
        """Start these agents' episodes."""
        if self.clock:
            self.clock.episodes[who] += 1
        if self._declared and self._declared.per_episode:
            self.memory[who] = self._declared.initial
            if self._places:
                self._places.forget(who)
        if self.term.is_potential:
            self.before[who] = self._formula(who, starts, starts)

    def step(self, who: Any, transitions: Batch, reached: Batch, terminated: np.ndarray) -> Numbers:
        """The reward of each row, or one for all."""
        term = self.term
        if self.clock:
            self.clock.steps[who] += 1
        if not term.is_potential:
            return self._formula(who, reached if term.reads is State else transitions, reached)
        if not (ended := np.count_nonzero(terminated)):
            after = self._formula(who, reached, reached)
        else:
            after, alive = np.zeros(len(terminated)), ~terminated
            if ended < len(after):
                states = reached.select(alive)
                after[alive] = self._formula(self._everyone[who][alive], states, states)
        reward = shaping(self.before[who], after, self.gamma)
        self.before[who] = after
        return reward

    def _formula(self, who: Any, shown: Batch, reached: Batch) -> Numbers:
        clock = self.clock and Clock(self.clock.steps[who], self.clock.episodes[who])
        inputs = BatchInputs(shown.read, clock=clock)
        if not self._declared:
            return self._run(self.term, inputs)
        if self._places:
            inputs.memory, key = self._places.take(who, reached)
            value = self._run(self.term, inputs)
            self._places.put(key, inputs.memory)
        else:
            inputs.memory = self.memory[who].copy()
            value = self._run(self.term, inputs)
            self.memory[who] = inputs.memory
        return value
