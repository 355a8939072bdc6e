"""Terms that reward an arrival, and less each time that the agent comes back."""

from dataclasses import field
from typing import ClassVar

from reward_kernels.core.parameters import Tunable, check_function, check_number
from reward_kernels.core.values import FUNCTION
from reward_kernels.rewards.readers import Observation
from reward_kernels.rewards.steps import State
from reward_kernels.rewards.term import Function, Inputs, Memory, Numbers, Weighted


class Fading(Weighted):
    """Adds ``weight * fn(state) * decay ** n`` on an agent's arrival after n earlier ones."""

    reads = State
    per_episode: ClassVar[bool]

    decay: Tunable = 0.0
    place: Function | None = field(default=None, kw_only=True, metadata=FUNCTION)

    def check(self) -> None:
        super().check()
        check_number("decay", self.decay, low=0, high=1)
        check_function("place", self.place, optional=True)

    @property
    def memory(self) -> Memory:  # type: ignore[override]
        """The fraction that is left at each `place`, kernel's position or observation."""
        place = self.place or getattr(self.fn, "place", None) or Observation()
        return Memory(1.0, self.per_episode, place)

    def formula(self, inputs: Inputs) -> Numbers:
        left = inputs.memory
        inputs.memory = left * self.decay
        return self.weight * inputs.read(self.fn) * left

    def lasting_weight(self, recurring: bool = True) -> float:
        is_ours = type(self).formula is Fading.formula and not self.payer
        return float(not (is_ours and recurring and self.decay < 1 and not self.per_episode))


class Bonus(Fading):
    """GOV-REK's arrival bonus (Rana, Oesterle and Brinkmann 2024).

    It adds ``weight * fn(state)`` on arrival. Each arrival multiplies that state's value by
    `decay` until the episode ends, so 0 adds once and 1 never fades. Unlike a `Potential`, a bonus
    can change the optimal policy: an agent may wander or stall to collect it.

    Args:
        fn: A function of the `State` reached.
        weight: What multiplies it.
        decay: What an arrival leaves of that place's bonus, from 0 to 1.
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
    Its arguments are those of `Bonus`.

    >>> from reward_kernels import Constant
    >>> Novelty(Constant(), weight=0.1, decay=0.9)
    Novelty(Constant(), weight=0.1, decay=0.9)
    """

    per_episode = False
