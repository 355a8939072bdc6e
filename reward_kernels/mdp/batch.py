"""A table as the `Batch` that terms pay over."""

from typing import Any

import numpy as np

from reward_kernels.mdp.model import Rows
from reward_kernels.mdp.purity import REMEMBERS, check_amount, unchanging
from reward_kernels.mdp.readings import Readings
from reward_kernels.mdp.watch import Watch
from reward_kernels.rewards.steps import not_a_number
from reward_kernels.rewards.term import Function, Term


class TableBatch:
    """The `Batch` of all of a table's transitions, for one agent.

    Args:
        truncated: Whether to read each transition as the last before the time limit.

    Attributes:
        timed: Whether a function that was read depends on `truncated`.
    """

    def __init__(self, readings: Readings, rows: Rows, truncated: bool = False) -> None:
        self.readings, self.rows, self.truncated = readings, rows, truncated
        self.terminated = rows.terminated
        self.timed = False

    def during(self, fn: Function) -> np.ndarray:
        return _numbers(fn, self._on_transitions(fn), len(self.terminated))

    def before(self, fn: Function) -> np.ndarray:
        return self._by_state(fn, terminal=False)[self.rows.sources]

    def after(self, fn: Function, *, terminal: bool) -> np.ndarray:
        return self._by_state(fn, terminal)[self.rows.targets]

    def places(self, where: Function) -> np.ndarray:
        """For each transition, a number for the place reached. Numbers stay as the table grows."""
        return self.after(self.readings.numbering(where), terminal=True).astype(np.uint32)

    def checked_amounts(self, term: Term, gamma: float) -> np.ndarray:
        """What a user's own `pay_batch` gives, if the term's payer agrees along random episodes."""
        with unchanging(Watch([term]), REMEMBERS):
            amounts = np.broadcast_to(term.pay_batch(self, gamma), len(self.terminated))
            payer = term.payer(term, gamma)
            for row, start, step, reached in () if self.truncated else self.readings.walk():
                if start is not None:
                    payer.begin(start)
                check_amount(payer.pay(step, reached, step.terminated), amounts[row])
        return amounts

    def _on_transitions(self, fn: Any) -> np.ndarray:
        if hasattr(fn, "combine"):
            return fn.combine(self._on_transitions)
        answers = self.readings.on_transitions(fn)
        self.timed |= len(answers) > 1
        return answers[-1 if self.truncated else 0]

    def _by_state(self, fn: Function, terminal: bool) -> np.ndarray:
        values = np.zeros(len(self.rows.terminal))
        for kind in {False, terminal}:
            if count := int((chosen := self.rows.terminal == kind).sum()):
                values[chosen] = _numbers(fn, self._on_states(fn, kind), count)
        return values

    def _on_states(self, fn: Any, terminal: bool) -> np.ndarray:
        if hasattr(fn, "combine"):
            return fn.combine(lambda part: self._on_states(part, terminal))
        return self.readings.on_states(fn, terminal)


def _numbers(fn: Function, answers: Any, count: int) -> np.ndarray:
    """`answers`, refused unless it is one finite number for each of `count` rows."""
    if np.ndim(answers) > 1:
        raise not_a_number(fn, answers[0])
    answers = np.broadcast_to(answers, count)
    if not (finite := np.isfinite(answers)).all():
        raise not_a_number(fn, answers[~finite][0])
    return answers
