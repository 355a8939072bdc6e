"""Ready-made functions for continuous control."""

import math
from collections.abc import Callable, Mapping
from dataclasses import field
from functools import cached_property
from typing import Any

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Tunable, check_function, check_number, extremes
from reward_kernels.core.values import FUNCTION, Value
from reward_kernels.rewards.arguments import Kind, argument_of
from reward_kernels.rewards.readers import Reader
from reward_kernels.rewards.steps import State, Transition, as_numbers, read
from reward_kernels.rewards.term import Function, Numbers

_LOG_AT_MARGIN = math.log(0.1)


class ActionRate(Reader):
    """The squared change of action, summed over its entries. It is 0 in an episode's first step.

    Use it in a `Feature` with a negative weight to make a policy smooth.

    Examples:
        >>> move = Transition(0, [0.5, 1], 0.0, 0, False, False, {}, previous_action=[0, -1])
        >>> ActionRate()(move)
        4.25
    """

    def __call__(self, transition: Transition) -> Numbers:
        # A vector env has an earlier action for every row, so its batch need not be split.
        if (latest := getattr(transition, "latest_action", None)) is not None:
            return _squared_distance(transition.action, latest, True) * (transition.step > 1)
        if (previous := transition.previous_action) is None:
            return 0.0
        return _squared_distance(transition.action, previous, transition.is_batch)


def _squared_distance(one: Any, other: Any, is_batch: bool) -> Numbers:
    if isinstance(one, Mapping):
        return sum(_squared_distance(one[key], other[key], is_batch) for key in one)
    if isinstance(one, tuple):
        return sum(_squared_distance(*pair, is_batch) for pair in zip(one, other, strict=True))
    change = np.subtract(one, other, dtype=float)
    squares = change * change
    if not is_batch:
        return float(squares.sum())
    return squares if squares.ndim == 1 else squares.reshape(len(squares), -1).sum(axis=1)


class Tolerance(Value):
    """A function that is 1 where `fn` lies within `bounds`, and falls smoothly outside them.

    At a distance d from the bounds it is ``0.1 ** ((d / margin) ** 2)``, the Gaussian form of the
    DeepMind Control Suite's rewards (Tassa et al. 2018).

    Args:
        fn: A function of the `State` or of the `Transition`.
        bounds: The lowest and the highest value that give 1. None or an infinity leaves a side
            open.
        margin: The distance from the bounds at which the value is 0.1. With 0, the value is 0
            everywhere outside the bounds.

    Raises:
        InputError: If the bounds are reversed, or the margin is negative.

    Examples:
        >>> from reward_kernels import Info, State
        >>> upright = Tolerance(Info("height"), bounds=(1.2, None), margin=0.5)
        >>> [round(upright(State(0, {"height": height})), 3) for height in (1.5, 1.2, 0.7)]
        [1.0, 1.0, 0.1]
    """

    fn: Function = field(metadata=FUNCTION)
    bounds: tuple[Tunable, Tunable] = (0.0, 0.0)
    margin: Tunable = 0.0

    def check(self) -> None:
        check_function("fn", self.fn)
        check_number("margin", self.margin, low=0)
        if not (isinstance(self.bounds, tuple) and len(self.bounds) == 2):
            raise InputError(f"bounds must be a pair (low, high), got {self.bounds!r}.")
        # JSON has no infinity, and TOML has no None.
        low, high = self.bounds
        low, high = (None if low == -math.inf else low), (None if high == math.inf else high)
        object.__setattr__(self, "bounds", (low, high))
        for bound in self.bounds:
            if bound is not None:
                check_number("A bound", bound)
        if low is not None and high is not None and max(extremes(low)) > min(extremes(high)):
            raise InputError(f"The bounds {self.bounds} are reversed: low must not be above high.")

    @cached_property
    def reads(self) -> Kind:
        """Whether `fn` takes a `State` or a `Transition`, or None if that is unknown."""
        return argument_of(self.fn)

    def __call__(self, step: State | Transition) -> float:
        return float(self._of(read(self.fn, step)))

    def combine(self, read: Callable[[Function], np.ndarray]) -> np.ndarray:
        """Evaluates the tolerance on a batch of steps.

        Args:
            read: Returns a function's values for the whole batch, as an array.

        Returns:
            An array with one value for each step.
        """
        values = self.fn.combine(read) if hasattr(self.fn, "combine") else read(self.fn)
        return self._of(as_numbers(self.fn, values))

    def _of(self, value: Numbers) -> Numbers:
        low, high = self.bounds
        inside = value if low is None else np.maximum(value, low)
        outside = value - (inside if high is None else np.minimum(inside, high))
        if not self.margin:
            return 1.0 * (outside == 0)
        return np.exp(_LOG_AT_MARGIN / self.margin**2 * outside * outside)
