"""Running a term's formula on a whole table."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from reward_kernels.mdp.model import Rows
from reward_kernels.mdp.purity import check_formulas, checked_formula
from reward_kernels.mdp.readings import Readings
from reward_kernels.mdp.watch import is_ours
from reward_kernels.rewards.batch import BatchInputs, check_has_formula
from reward_kernels.rewards.steps import State, not_a_number
from reward_kernels.rewards.term import Function, NeedsLiveEnv, Term, shaping

Read = Callable[[Function], np.ndarray]


class Fade(NamedTuple):
    """How a term's reward shrinks by `decay` with each arrival at a place.

    Attributes:
        places: For each transition, a number for the place reached. It stays as the table grows.
    """

    places: np.ndarray
    decay: float
    per_episode: bool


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

    def rewards(self, term: Term, gamma: float) -> tuple[np.ndarray, Fade | None]:
        """Each transition's reward or, if it fades, its reward at a first arrival."""
        check_has_formula(term)
        check_formulas(term)
        if term.reads_clock:
            raise NeedsLiveEnv("changes in the course of training")
        if not (memory := term.memory):
            (values,) = self._formula(term, None)
            if not term.is_potential:
                return values, None
            return shaping(values[self.rows.sources], values[self.rows.targets], gamma), None
        if not memory.place or memory.initial != 1 or term.is_potential:
            raise NeedsLiveEnv("remembers earlier steps")
        values, decay = whole = self._formula(term, 1.0)
        fractions = () if is_ours(term) else (0.0, 0.37, 2.0)
        if np.ptp(decay) or not all(
            np.allclose(self._formula(term, k), k * whole) for k in fractions
        ):
            raise NeedsLiveEnv("remembers earlier steps")
        numbering = self.readings.numbering(memory.place)
        (places,) = self._by_state(lambda read: [read(numbering)], 1, terminal=True)
        places = places[self.rows.targets].astype(np.uint32)
        return values, Fade(places, decay[0], memory.per_episode)

    def _formula(self, term: Term, memory: float | None) -> Any:
        """The formula, and any memory that it leaves: by state for Φ, else by transition."""

        def run(read: Read) -> list[Any]:
            inputs = BatchInputs(read, memory)
            return [checked_formula(term, inputs), inputs.memory][:width]

        width, count = 1 if memory is None else 2, len(self.rows.targets)
        if term.reads is State:
            found = self._by_state(run, width, terminal=not term.is_potential)
            return found if term.is_potential else found[:, self.rows.targets]
        columns = run(partial(_numbers, answers_of=self._on_transitions, count=count))
        return np.array([np.broadcast_to(column, count) for column in columns], float)

    def _by_state(self, run: Callable[[Read], list[Any]], width: int, terminal: bool) -> np.ndarray:
        """What `run` gives for each state. Unless `terminal`, terminal states get 0."""
        found = np.zeros((width, len(self.rows.terminal)))
        for kind in {False, terminal}:
            if count := int((chosen := self.rows.terminal == kind).sum()):
                read = partial(_numbers, answers_of=partial(self._on_states, kind), count=count)
                for row, values in zip(found, run(read), strict=True):
                    row[chosen] = values
        return found

    def _on_transitions(self, fn: Any) -> np.ndarray:
        if hasattr(fn, "combine"):
            return fn.combine(self._on_transitions)
        answers = self.readings.on_transitions(fn)
        self.timed |= len(answers) > 1
        return answers[-1 if self.truncated else 0]

    def _on_states(self, terminal: bool, fn: Any) -> np.ndarray:
        if hasattr(fn, "combine"):
            return fn.combine(partial(self._on_states, terminal))
        return self.readings.on_states(fn, terminal)


def _numbers(fn: Function, answers_of: Read, count: int) -> np.ndarray:
    """`answers_of(fn)`, refused unless it is one finite number for each of `count` rows."""
    if np.ndim(answers := answers_of(fn)) > 1:
        raise not_a_number(fn, answers[0])
    answers = np.broadcast_to(answers, count)
    if not (finite := np.isfinite(answers)).all():
        raise not_a_number(fn, answers[~finite][0])
    return answers
