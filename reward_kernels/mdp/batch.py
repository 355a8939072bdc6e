"""Running a term's formula on a whole table."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from reward_kernels.core.code import is_ours
from reward_kernels.mdp.model import Rows
from reward_kernels.mdp.purity import check_formulas, checked_formula
from reward_kernels.mdp.readings import NeedsPreviousAction, Readings
from reward_kernels.rewards.batch import BatchInputs, check_has_formula
from reward_kernels.rewards.steps import State, as_numbers
from reward_kernels.rewards.term import Function, Memory, NeedsLiveEnv, Numbers, Term, shaping

Read = Callable[[Function], np.ndarray]


# The most entries, transitions times states of a term's memory, that a table is given.
_MOST_ENTRIES = 20_000_000
_MOST_ACTIONS = 64
_REMEMBERS = "remembers earlier steps"


class Machine(NamedTuple):
    """A term over a table, as a finite-state machine. A term with no memory has one state.

    Attributes:
        amounts: For each transition and state of the machine, the reward.
        following: For each of those, the machine's next state.
        initial: For each of the env's states, the machine's state in an episode that starts there.
        places: If the reward shrinks by `decay` with each arrival at a place: for each transition,
            a number for the place reached, which stays as the table grows.
        per_episode: Whether each episode undoes that.
    """

    amounts: np.ndarray
    following: Numbers = 0
    initial: Numbers = 0
    places: Any = None
    decay: float = 1.0
    per_episode: bool = False

    @property
    def remembers(self) -> bool:
        """Whether its reward depends on more than the transition."""
        return self.amounts.shape[1] > 1 or self.places is not None


class TableComputer:
    """Computes terms on all of a table's transitions, for one agent.

    Args:
        truncated: Whether to read each transition as the last before the time limit.

    Attributes:
        timed: Whether a function that was read depends on `truncated`.
    """

    def __init__(self, readings: Readings, rows: Rows, truncated: bool = False) -> None:
        self.readings, self.rows, self.truncated = readings, rows, truncated
        self.timed = False
        self._previous: int | None = None

    def machine(self, term: Term, gamma: float) -> Machine:
        """The term's rewards. Raises `NeedsLiveEnv` if its memory is not finite."""
        check_has_formula(term)
        check_formulas(term)
        if term.reads_clock:
            raise NeedsLiveEnv("changes in the course of training")
        self._previous = None
        try:
            return self._machine(term, gamma)
        except NeedsPreviousAction:
            return self._by_previous_action(term, gamma)

    def _machine(self, term: Term, gamma: float) -> Machine:
        rows, memory = self.rows, term.memory
        if not memory:
            (values,) = self._formula(term, None)
            if term.is_potential:
                values = shaping(values[rows.sources], values[rows.targets], gamma)
            return Machine(values[:, None])
        if memory.place:
            return self._fading(term, memory, memory.place)
        count = memory.values or 0
        if not (count and memory.per_episode) or count * len(rows.targets) > _MOST_ENTRIES:
            raise NeedsLiveEnv(_REMEMBERS)
        values, following = np.stack([self._formula(term, float(k)) for k in range(count)], -1)
        if not np.isin(np.append(following, memory.initial), range(count)).all():
            raise NeedsLiveEnv(f"remembers other values than the {count} that it declares")
        following, first = following.astype(int), int(memory.initial)
        if not term.is_potential:
            return Machine(values, following, first)
        # The machine holds the memory after a state was read, so Φ must be the same from that.
        if not np.array_equal(np.take_along_axis(values, following, axis=1), values):
            raise NeedsLiveEnv(_REMEMBERS)
        amounts = shaping(values[rows.sources], values[rows.targets], gamma)
        return Machine(amounts, following[rows.targets], following[:, first])

    def _fading(self, term: Term, memory: Memory, place: Function) -> Machine:
        if memory.initial != 1 or term.is_potential:
            raise NeedsLiveEnv(_REMEMBERS)
        values, decay = whole = self._formula(term, 1.0)
        fractions = () if is_ours(term) else (0.0, 0.37, 2.0)
        is_linear = all(np.allclose(self._formula(term, k), k * whole) for k in fractions)
        if np.ptp(decay) or not is_linear:
            raise NeedsLiveEnv(_REMEMBERS)
        numbering = self.readings.numbering(place)
        (places,) = self._by_state(lambda read: [read(numbering)], 1, terminal=True)
        return Machine(
            values[:, None], 0, 0, places[self.rows.targets], decay[0], memory.per_episode
        )

    def _by_previous_action(self, term: Term, gamma: float) -> Machine:
        """A machine whose state is the term's own and the agent's last action, at first none."""
        table, index = self.readings.table, self.readings.index
        counts = [len(view.actions) for view in table.views]
        if counts[index] > _MOST_ACTIONS or counts[index] * len(table.joints) > _MOST_ENTRIES:
            raise NeedsLiveEnv(f"reads the previous action, which has {counts[index]:,} values")
        machines = []
        for self._previous in range(counts[index] + 1):
            machines.append(self._machine(term, gamma))
        taken = np.unravel_index(table.joints, counts)[index][:, None] + 1
        size = machines[0].amounts.shape[1]
        return machines[0]._replace(
            amounts=np.hstack([one.amounts for one in machines]),
            following=np.hstack([one.following + size * taken for one in machines]),
        )

    def _formula(self, term: Term, memory: float | None) -> np.ndarray:
        """The formula, and any memory that it leaves: by state for Φ, else by transition."""

        def run(read: Read) -> list[Any]:
            inputs = BatchInputs(read, memory)
            return [checked_formula(term, inputs), inputs.memory][:width]

        width, count = 1 if memory is None else 2, len(self.rows.targets)
        if term.reads is State:
            found = self._by_state(run, width, terminal=not term.is_potential)
            return found if term.is_potential else found[:, self.rows.targets]
        columns = run(partial(_numbers, self._on_transitions, count))
        return np.array([np.broadcast_to(column, count) for column in columns], float)

    def _by_state(self, run: Callable[[Read], list[Any]], width: int, terminal: bool) -> np.ndarray:
        """What `run` gives for each state. Unless `terminal`, terminal states get 0."""
        found = np.zeros((width, len(self.rows.terminal)))
        for kind in {False, terminal}:
            if count := int((chosen := self.rows.terminal == kind).sum()):
                read = partial(_numbers, partial(self.readings.on_states, terminal=kind), count)
                for row, values in zip(found, run(read), strict=True):
                    row[chosen] = values
        return found

    def _on_transitions(self, fn: Function) -> np.ndarray:
        answers = self.readings.on_transitions(fn, self._previous)
        self.timed |= len(answers) > 1
        return answers[-1 if self.truncated else 0]


def _combined(read: Read, fn: Function) -> np.ndarray:
    """The answers of `fn`, which a function with `combine` computes from those of its parts."""
    return fn.combine(partial(_combined, read)) if hasattr(fn, "combine") else read(fn)


def _numbers(read: Read, count: int, fn: Function) -> np.ndarray:
    return np.broadcast_to(as_numbers(fn, np.atleast_1d(_combined(read, fn))), count)
