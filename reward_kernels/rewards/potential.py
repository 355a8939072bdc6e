"""Potential-based shaping."""

from reward_kernels.core.parameters import (
    Parameter,
    Tunable,
    check_number,
    extremes,
)
from reward_kernels.rewards.steps import State
from reward_kernels.rewards.term import Inputs, Numbers, Weighted


class Potential(Weighted):
    """With Φ = ``weight * fn(state) + offset``, adds γΦ(s') − Φ(s).

    It keeps optimal policies and Nash equilibria. Φ is 0 after termination, where `fn` is not
    called, and is kept at a time limit, through which learners bootstrap. Keep Φ positive where
    an episode can end badly: a negative Φ rewards dying while the learner is still naive.

    Args:
        fn: A function of the `State`.
        weight: What multiplies it.
        offset: What is added to that. It acts like an initial Q value (Wiewiora 2003).

    >>> def closeness(s):
    ...     return s.obs / 15
    >>> Potential(closeness, weight=2.0, offset=1.0)
    Potential(closeness, weight=2.0, offset=1.0)
    """

    reads = State
    is_potential = True

    offset: Tunable = 0.0

    def check(self) -> None:
        super().check()
        check_number("offset", self.offset)

    def formula(self, inputs: Inputs) -> Numbers:
        return self.weight * inputs.read(self.fn) + self.offset

    def offsets(self) -> list[float]:
        return extremes(self.offset) if isinstance(self.offset, Parameter) else []
