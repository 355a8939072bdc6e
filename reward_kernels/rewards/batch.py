"""Running a term's formula on the steps of many agents or copies at once."""

from collections.abc import Callable, Hashable
from typing import Any, Protocol

import numpy as np

from reward_kernels.rewards.clock import ScheduleClock
from reward_kernels.rewards.steps import State, as_key
from reward_kernels.rewards.term import Function, NeedsLiveEnv, Numbers, Term, shaping


class Batch(Protocol):
    """Many transitions, or many states.

    A function with a method `combine(read)`, such as a kernel, is not called row by row. It is
    given `read`, which returns the values of any of its parts as one array, and computes its own
    values from those. A study can therefore vary a kernel without reading the positions again.
    """

    def read(self, fn: Function) -> np.ndarray:
        """Returns the value of `fn` for each row, as finite numbers."""

    def select(self, chosen: np.ndarray) -> "Batch":
        """Returns the rows where `chosen` is true."""


class Places(Protocol):
    """A term's memory for each agent and each place."""

    def take(self, who: Any, reached: Any) -> tuple[np.ndarray, Any]:
        """Returns these agents' memory of the places reached, and a key for `put`."""

    def put(self, key: Any, memory: Numbers) -> None:
        """Replaces the memory that `take` returned."""

    def forget(self, who: Any) -> None:
        """Resets these agents' memory to its initial value."""


class Numbering:
    """A function that numbers the distinct values of `where`, in order of first appearance."""

    def __init__(self, where: Function) -> None:
        self.where = where
        self.numbers: dict[Hashable, int] = {}

    def __call__(self, state: State) -> int:
        return self.numbers.setdefault(as_key(self.where(state)), len(self.numbers))


class BatchInputs:
    """The `Inputs` of a formula on many steps.

    Args:
        read: Returns a function's value for each row.
        memory: The term's memory for each row.
        clock: The clocks of the rows' agents.
        select: Returns some of the rows, if they can be read separately from the others.
    """

    def __init__(
        self,
        read: Callable[[Function], np.ndarray],
        memory: Numbers = None,
        clock: Any = None,
        select: Callable[[np.ndarray], Batch] | None = None,
    ) -> None:
        self.read, self.memory, self.clock, self._select = read, memory, clock, select

    def read_where(self, needed: Numbers, fn: Function) -> Numbers:
        """See `Inputs`. All rows are tried first, since that is quicker."""
        if not np.count_nonzero(needed):
            return 0.0
        try:
            return self.read(fn)
        except Exception:
            # A table pairs every memory with every state, also those that no episode reaches.
            if np.all(needed) and (self._select or self.memory is None):
                raise
            if not self._select:
                raise NeedsLiveEnv("has a function that fails where it is not needed") from None
        answers = np.zeros(len(needed))
        answers[needed] = self._select(needed).read(fn)
        return answers

    def compare(self, comparison: Function) -> Numbers:
        """See `Inputs`. The batch keeps the traces of rewards, if it can."""
        return self.read(comparison)


def run_formula(term: Term, inputs: BatchInputs) -> Numbers:
    """Applies the term's formula. A caller that verifies users' formulas replaces this."""
    return term.formula(inputs)


def check_has_formula(term: Term) -> None:
    """Raises `NeedsLiveEnv` for a term that only a `Payer` can compute."""
    if term.payer:
        raise NeedsLiveEnv("is computed one step at a time")


class BatchComputer:
    """Computes one term for `size` agents, and keeps their memory, clocks and Φ in arrays.

    `who` is a slice or an index array that names the agent of each row.

    Args:
        term: The term.
        gamma: The learner's discount factor.
        size: The number of agents.
        places: The store of a memory that has a `place`.
        run: The function that applies the formula.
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
        self.gate = term.gate
        self.clock: Any = None
        if term.reads_clock:
            self.clock = ScheduleClock(
                *(np.full(size, first) for first in (0, -1, not self.gate, 0))
            )
            self._last = np.zeros((2, size), int)
        # The states that the agents are in, for reading Φ again when the clock is moved.
        self._present: list[tuple[Any, Batch]] = []

    def restart(self, who: Any) -> None:
        """Resets these agents' clocks and memory for a new episode, without reading Φ."""
        if self.clock:
            clock = self.clock[who]
            clock.begin_episode()
            self.clock[who] = clock
        if self._declared and self._declared.per_episode:
            self.memory[who] = self._declared.initial
            if self._places:
                self._places.forget(who)

    def begin(self, who: Any, starts: Batch) -> None:
        """Starts these agents' episodes."""
        self.restart(who)
        if self.term.is_potential:
            self.before[who] = self._formula(who, starts, starts)
            self._present = [*self._present[-1:], (who, starts)]

    def step(
        self,
        who: Any,
        transitions: Batch,
        reached: Batch,
        terminated: np.ndarray,
        starting: np.ndarray | None = None,
    ) -> Numbers:
        """Returns the reward of each row, or one reward for all.

        For a potential, `starting` marks the rows that only hold the state after a `restart`.
        """
        term, clock = self.term, self.clock
        if clock:
            self._last[:, who] = clock.steps[who], clock.episodes[who]
            clock.steps[who] += clock.running[who] & (True if starting is None else ~starting)
        if not term.is_potential:
            return self._formula(who, reached if term.reads is State else transitions, reached)
        if not (ended := np.count_nonzero(terminated)):
            after = self._formula(who, reached, reached)
        else:
            after, alive = np.zeros(len(terminated)), ~terminated
            if ended < len(after):
                states, rows = reached.select(alive), alive.nonzero()[0]
                # Only memory and clocks are looked up by agent.
                agents = self._everyone[who].take(rows) if self._declared or clock else rows
                after[rows] = self._formula(agents, states, states)
        reward = shaping(self.before[who], after, self.gamma)
        self.before[who], self._present = after, [(who, reached)]
        if starting is not None:
            reward[starting] = 0.0
        return reward

    def end_episodes(self, who: Any, transitions: Batch, ended: np.ndarray) -> None:
        """Counts the successes of the episodes that `ended`, for a term with a gate."""
        if self.gate and ended.any():
            who = self._everyone[who][ended]
            clock = self.clock[who]
            clock.end_episode(self.gate, transitions.select(ended).read(self.gate.succeeded))
            self.clock[who] = clock

    def last_clock(self, agent: int) -> tuple[int, int]:
        """Returns an agent's steps and episodes before its latest step."""
        steps, episodes = self._last[:, agent].tolist()
        return steps, episodes

    def move_to(self, agent: int, steps: int, episodes: int) -> None:
        """Continues as if an agent had completed this many steps and episodes."""
        clock = self.clock[agent]
        clock.move_to(steps, episodes)
        self.clock[agent] = clock
        for who, states in self._present:
            if (row := self._everyone[who] == agent).any():
                state = states.select(row)
                self.before[[agent]] = self._formula([agent], state, state)

    def _formula(self, who: Any, shown: Batch, reached: Batch) -> Numbers:
        inputs = BatchInputs(shown.read, None, self.clock and self.clock[who], shown.select)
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
