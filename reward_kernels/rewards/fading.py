"""Terms that pay on arrival, and less each time that the agent comes back."""

from collections.abc import Hashable
from dataclasses import field
from typing import Any, ClassVar

import numpy as np

from reward_kernels.core.parameters import Tunable, check_function, check_number
from reward_kernels.core.values import FUNCTION
from reward_kernels.rewards.readers import Observation
from reward_kernels.rewards.steps import State, Transition, as_key, read
from reward_kernels.rewards.term import Batch, Function, Payer, Term


class _FadingPayer(Payer):
    def __init__(self, term: "Fading", gamma: Any) -> None:
        super().__init__(term, gamma)
        self.left: dict[Hashable, float] = {}

    def begin(self, state: State) -> None:
        if self.term.per_episode:
            self.left.clear()

    def pay(self, transition: Transition, reached: State, terminated: bool) -> float:
        term = self.term
        place = as_key(term.where(reached))
        left = self.left.get(place, 1.0)
        self.left[place] = left * term.decay
        return term.weight * read(term.fn, reached) * left


class Fading(Term):
    """Pays ``weight * fn(state) * decay ** n`` on an agent's arrival after n earlier ones.

    `pay_batch` gives the payment for a first arrival.
    """

    reads = State
    payer = _FadingPayer
    per_episode: ClassVar[bool]

    fn: Function = field(metadata=FUNCTION)
    weight: Tunable = 1.0
    decay: Tunable = 0.0
    place: Function | None = field(default=None, kw_only=True, metadata=FUNCTION)

    def check(self) -> None:
        super().check()
        check_function("fn", self.fn)
        check_number("weight", self.weight)
        check_number("decay", self.decay, low=0, high=1)
        if self.place is not None:
            check_function("place", self.place)

    @property
    def where(self) -> Function:
        """What tells two arrivals apart: `place`, a kernel's own, or the whole observation."""
        return self.place or getattr(self.fn, "place", None) or Observation()

    def pay_batch(self, batch: Batch, gamma: float) -> np.ndarray:
        return self.weight * batch.after(self.fn, terminal=True)


class Bonus(Fading):
    """GOV-REK's arrival bonus (Rana, Oesterle and Brinkmann 2024).

    It pays ``weight * fn(state)`` on arrival. Each payment multiplies that state's value by
    `decay` until the episode ends, so 0 pays once and 1 never fades. Unlike a `Potential`, a bonus
    can change the optimal policy: an agent may wander or stall to collect it.

    Args:
        place: A function of the state that says which arrivals count as the same. By default it
            is a kernel's position, or else the observation.

    >>> from reward_kernels import Constant
    >>> Bonus(Constant(), weight=0.1, decay=0.5)
    Bonus(Constant(), weight=0.1, decay=0.5)
    """

    per_episode = True


class Novelty(Fading):
    """A `Bonus` that is never refilled: it fades over the whole of training.

    It remembers every place seen, so give a coarse `place` where observations are continuous.

    >>> from reward_kernels import Constant
    >>> Novelty(Constant(), weight=0.1, decay=0.9)
    Novelty(Constant(), weight=0.1, decay=0.9)
    """

    per_episode = False
