"""Bonuses for reaching a state, which decay with each visit."""

from dataclasses import field
from typing import ClassVar

from reward_kernels.core.parameters import Tunable, check_function, check_number
from reward_kernels.core.values import FUNCTION
from reward_kernels.rewards.readers import Observation
from reward_kernels.rewards.steps import State
from reward_kernels.rewards.term import Function, Inputs, Memory, Numbers, Weighted


class Fading(Weighted):
    """Adds ``weight * fn(state) * decay ** n`` for reaching a state after n earlier visits."""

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
        """The fraction of the bonus that is left at each place."""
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
    """GOV-REK's bonus for reaching a state (Rana, Oesterle and Brinkmann 2024).

    It adds ``weight * fn(state)`` on arrival. Each visit multiplies that state's bonus by `decay`
    until the episode ends. Unlike a `Potential`, a bonus can change the optimal policy: an agent
    may wander or stall to collect it.

    Args:
        fn: A function of the `State` reached.
        weight: The weight of the bonus.
        decay: The fraction of a state's bonus that is left after a visit. With 0 the bonus is given
            once per episode, and with 1 it never decays.
        place: A function of the state. States for which it returns the same value share one bonus.
            By default it is a kernel's position, or else the observation.
        optional: Whether a study may switch the term off.

    Raises:
        InputError: If `fn` is not a function, or `decay` is not between 0 and 1.

    Examples:
        >>> import gymnasium as gym
        >>> from reward_kernels import Constant, Reward, shape
        >>> reward = Reward({"visit": Bonus(Constant(), decay=0.5)})
        >>> env = shape(gym.make("FrozenLake-v1", is_slippery=False), reward)
        >>> _ = env.reset(seed=0)
        >>> [env.step(action)[1] for action in (2, 0, 2)]  # Right, back, and right again.
        [1.0, 1.0, 0.5]
    """

    per_episode = True


class Novelty(Fading):
    """An exploration bonus that decays with each visit to a state, over the whole training run.

    It is a `Bonus` that is not restored between episodes. It remembers every place visited, so give
    a coarse `place` where observations are continuous.

    Args:
        fn: A function of the `State` reached.
        weight: The weight of the bonus.
        decay: The fraction of a state's bonus that is left after a visit, from 0 to 1.
        place: A function of the state. States for which it returns the same value share one bonus.
            By default it is a kernel's position, or else the observation.
        optional: Whether a study may switch the term off.

    Raises:
        InputError: If `fn` is not a function, or `decay` is not between 0 and 1.

    Examples:
        >>> import gymnasium as gym
        >>> from reward_kernels import Constant, Reward, shape
        >>> reward = Reward({"new": Novelty(Constant(), decay=0.5)})
        >>> env = shape(gym.make("FrozenLake-v1", is_slippery=False), reward)
        >>> for episode in range(2):
        ...     _ = env.reset(seed=0)
        ...     print(env.step(2)[1])
        1.0
        0.5
    """

    per_episode = False
