"""Functions that `suggest` no longer proposes. Saved rewards and studies may hold them."""

from functools import cached_property
from typing import Any, ClassVar

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import check_count, check_number
from reward_kernels.core.rows import flatten
from reward_kernels.core.values import Value
from reward_kernels.rewards.steps import State, Transition, as_key
from reward_kernels.suggesting.readers import Scaled


class Entry(Value, stored_as="suggesting.Entry"):
    """One of the observation's entries, as `flatten` orders them, or whether it `equals` a value.

    Args:
        index: The entry's position.
        equals: The value to compare it with, if any.

    Examples:
        >>> Entry(1)(State((3, 5), {})), Entry(1, equals=4)(State((3, 5), {}))
        (5.0, False)
    """

    index: int
    equals: float | None = None

    def check(self) -> None:
        check_count("index", self.index, low=0)

    def __call__(self, state: State) -> float:
        number = float(flatten(state.obs, float)[self.index])
        return number if self.equals is None else number == self.equals


class Region(Scaled, stored_as="suggesting.Region"):
    """The cell in which some coordinates lie, on a grid whose cells have the sides `scale`.

    Args:
        coordinates: Indices of the flattened observation, or pairs of them for their difference.
        centre: What is subtracted from each.
        scale: The side of a cell along each.

    Examples:
        >>> Region([0, 1], centre=[0, 0], scale=[0.5, 2])(State((1.1, -3.9), {}))
        (2, -2)
    """

    def __call__(self, state: State) -> tuple[int, ...]:
        return tuple(map(round, self._offsets(state)))


class Quadratic(Scaled, stored_as="suggesting.Quadratic"):
    """A sum of products of scaled coordinates, each of which is first clipped to ±`REACH`.

    Args:
        coordinates: Indices of the flattened observation, or pairs of them for their difference.
        centre: What is subtracted from each.
        scale: What each is then divided by.
        products: Each is a factor, then the positions in `coordinates` of up to two to multiply.

    Examples:
        >>> bowl = Quadratic([0, 2], [0, 1], [1, 2], products=[[5], [-1, 0, 0], [3, 1]])
        >>> bowl(State((2, 9, 5), {}))
        7.0
    """

    REACH: ClassVar[float] = 4.0

    products: tuple[tuple[Any, ...], ...]

    def check(self) -> None:
        super().check()
        for product in self.products if isinstance(self.products, tuple) else [None]:
            if not isinstance(product, tuple) or not 1 <= len(product) <= 3:
                raise InputError(f"products must be lists, as [[-0.5, 0, 1]]: {self.products!r}.")
            check_number("A product's factor", product[0])
            for at in product[1:]:
                check_number("A position", at, low=0, high=len(self.scale) - 1, integer=True)

    @cached_property
    def _padded(self) -> list[tuple[Any, ...]]:
        return [(*product, -1, -1)[:3] for product in self.products]

    def __call__(self, state: State) -> float:
        z = [min(max(offset, -self.REACH), self.REACH) for offset in self._offsets(state)] + [1.0]
        return sum([factor * z[i] * z[j] for factor, i, j in self._padded])


class Failed(Value, stored_as="suggesting.Failed"):
    """Whether the episode terminated on a step whose reward was `at_most` or less.

    Args:
        at_most: The highest reward that counts as a failure.

    Examples:
        >>> Failed()(Transition(0, 1, 0.0, 5, True, False, {}))
        True
    """

    at_most: float = 0.0

    def check(self) -> None:
        check_number("at_most", self.at_most)

    def __call__(self, t: Transition) -> bool:
        return bool(t.terminated and t.reward <= self.at_most)


class Unmoved(Value, stored_as="suggesting.Unmoved"):
    """Whether the step left the observation as it was, and the episode going.

    Examples:
        >>> Unmoved()(Transition(4, 1, 0.0, 4, False, False, {}))
        True
    """

    def __call__(self, t: Transition) -> bool:
        return not t.terminated and as_key(t.obs) == as_key(t.next_obs)


class Agreed(Value, stored_as="suggesting.Agreed"):
    """Whether all agents took the same action.

    Examples:
        >>> Agreed()(Transition(0, 1, 0.0, 0, False, False, {}, actions={"a": 1, "b": 1}))
        True
    """

    def __call__(self, t: Transition) -> bool:
        return len(set(map(as_key, t.actions.values()))) == 1
