"""Potential-based shaping."""

from dataclasses import field
from typing import Any

import numpy as np

from reward_kernels.core.parameters import Tunable, check_function, check_number
from reward_kernels.core.values import FUNCTION
from reward_kernels.rewards.steps import State, Transition, read
from reward_kernels.rewards.term import Batch, Function, Payer, Term


def shaping(before: Any, after: Any, discount: Any) -> Any:
    """F = γΦ(s') − Φ(s) (Ng, Harada and Russell 1999), where `discount` is 0 at termination."""
    return discount * after - before


class _PotentialPayer(Payer):
    # Φ(s) is kept, never recomputed, so it may change in training (Devlin and Kudenko 2012).
    before = 0.0

    def begin(self, state: State) -> None:
        self.pay(None, state, False)

    def pay(self, transition: Transition | None, reached: State, terminated: bool) -> float:
        term, before = self.term, self.before
        # `Potential.phi`, written out: on every step, the call would cost more than the sum.
        self.before = 0.0 if terminated else term.weight * read(term.fn, reached) + term.offset
        return shaping(before, self.before, self.gamma)


class Potential(Term):
    """With Φ = ``weight * fn(state) + offset``, pays γΦ(s') − Φ(s).

    It keeps optimal policies and Nash equilibria. Φ is 0 after termination, where `fn` is not
    called, and is kept at a time limit, through which learners bootstrap. Keep Φ positive where
    an episode can end badly: a negative Φ pays for dying while the learner is still naive.

    >>> def closeness(s):
    ...     return s.obs / 15
    >>> Potential(closeness, weight=2.0, offset=1.0).phi(0.5)
    2.0
    """

    reads = State
    payer = _PotentialPayer
    needs_gamma = True

    fn: Function = field(metadata=FUNCTION)
    weight: Tunable = 1.0
    offset: Tunable = 0.0

    def check(self) -> None:
        super().check()
        check_function("fn", self.fn)
        check_number("weight", self.weight)
        check_number("offset", self.offset)

    def phi(self, answer: Any) -> Any:
        """Φ where `fn` gives `answer`, for one row or a batch."""
        return self.weight * answer + self.offset

    def pay_batch(self, batch: Batch, gamma: float) -> np.ndarray:
        before, after = batch.before(self.fn), batch.after(self.fn, terminal=False)
        return shaping(self.phi(before), self.phi(after), gamma * ~batch.terminated)
