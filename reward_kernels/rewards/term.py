"""What every term offers: a payer for one step at a time, and payments for a batch of steps."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, ClassVar, Protocol

import numpy as np

from reward_kernels.core.parameters import check_flag
from reward_kernels.core.values import Value
from reward_kernels.rewards.steps import State, Transition

Function = Callable[[Any], Any]


class NeedsLiveEnv(BaseException):
    """A table or a batch cannot stand in for the live env; the argument says why.

    It is no `Exception`, so that a user's ``except Exception`` cannot hide it.
    """


class Batch(Protocol):
    """Many transitions at once. Each method gives one entry per transition.

    A function with a method `combine(read)`, as a kernel has, is not called row by row: it is
    given `read`, which returns the answers of any of its parts as one array, and computes its own
    from those. So a study can vary a kernel without reading the positions again.
    """

    @property
    def terminated(self) -> np.ndarray:
        """Whether each transition ends its episode."""

    def during(self, fn: Function) -> np.ndarray:
        """`fn` of each transition."""

    def before(self, fn: Function) -> np.ndarray:
        """`fn` of the state that each transition leaves."""

    def after(self, fn: Function, *, terminal: bool) -> np.ndarray:
        """`fn` of the state reached. Unless `terminal`, it is 0 at terminal states, uncalled."""


class Payer:
    """Pays one term to one agent, step by step, and holds what the term remembers.

    `term` may be replaced between steps; what is remembered stays.
    """

    def __init__(self, term: Any, gamma: Any) -> None:
        self.term = term
        self.gamma = gamma

    def begin(self, state: State) -> None:
        """Start an episode in `state`."""

    def pay(self, transition: Transition, reached: State, terminated: bool) -> float:
        """The payment for one step. Only what the term `reads` is given; the other is None."""
        raise NotImplementedError


class Term(Value):
    """One named part of a reward.

    Args:
        optional: Let a study switch the term off.
    """

    reads: ClassVar[type[State] | type[Transition]] = Transition
    payer: ClassVar[type[Payer]]
    needs_gamma: ClassVar[bool] = False

    optional: bool = field(default=False, kw_only=True)

    def check(self) -> None:
        check_flag("optional", self.optional)

    def pay_batch(self, batch: Batch, gamma: float) -> np.ndarray:
        """The payment for each transition of `batch`. Without it, learners step the live env."""
        raise NeedsLiveEnv("pays one step at a time")

    def size(self) -> int:
        """How many features this term counts as, for the objective `terms`."""
        return 1

    def arguments(self) -> dict[str, Any]:
        arguments = super().arguments()
        arguments["optional"] = arguments.pop("optional")
        return arguments
