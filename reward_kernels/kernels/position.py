"""How a kernel reads a position from any env, and the box in which positions lie."""

from dataclasses import field
from functools import cached_property
from typing import Any

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import check_count, check_function, check_number
from reward_kernels.core.values import FUNCTION, Value
from reward_kernels.rewards.readers import Reader
from reward_kernels.rewards.steps import State
from reward_kernels.rewards.term import Function, Numbers


class Position(Value, stored_as="kernels.Position"):
    """A function that reads coordinates from a state, and their box.

    Anchors and lengths are in the same units as the coordinates. Kernels are normalised over the
    box, and take their default shape and their search ranges from it.

    Args:
        fn: A function of a state that returns the coordinates.
        high: The highest value of each coordinate.
        low: The lowest value: one number for all coordinates, or one for each.

    Raises:
        InputError: If `low` and `high` differ in length, or do not enclose a box.

    Examples:
        >>> Position(Entries([0, 2]), high=[2.4, 0.2], low=[-2.4, -0.2]).dims
        2
    """

    fn: Function = field(metadata=FUNCTION)
    high: Any
    low: Any = 0

    def check(self) -> None:
        check_function("fn", self.fn)
        if not isinstance(self.high, tuple):
            object.__setattr__(self, "high", (self.high,))
        lows = self.low if isinstance(self.low, tuple) else (self.low,) * self.dims
        if not self.dims or len(lows) != self.dims:
            raise InputError(
                f"low and high need one number for each coordinate, got {self.low} and {self.high}."
            )
        if searched := self.parameters():
            raise InputError(f"A Position is never searched, but {', '.join(searched)} would be.")
        for low, high in zip(lows, self.high, strict=True):
            check_number("low", low)
            check_number("high", high, above=low)

    @staticmethod
    def grid(*shape: int) -> "Position":
        """Builds the position of a grid whose observation numbers the cells row by row.

        Args:
            *shape: The number of cells along each side.

        Returns:
            A position whose coordinates are the cell's row and column, as in FrozenLake.

        Raises:
            InputError: If a side has fewer than two cells.

        Examples:
            >>> Position.grid(8, 8).fn(State(obs=10, info={}))
            (1, 2)
        """
        return Position(Cell(shape), [side - 1 for side in shape])

    @property
    def dims(self) -> int:
        """The number of coordinates."""
        return len(self.high)

    @property
    def corners(self) -> tuple[np.ndarray, np.ndarray]:
        """The box's lowest corner and its highest."""
        return np.zeros(self.dims) + self.low, np.zeros(self.dims) + self.high

    @cached_property
    def sides(self) -> np.ndarray:
        """The box's length along each coordinate."""
        low, high = self.corners
        return high - low

    @property
    def middle(self) -> np.ndarray:
        """The box's centre."""
        low, high = self.corners
        return (low + high) / 2


class Cell(Reader, stored_as="kernels.Cell"):
    """A function of a state: the coordinates of the grid cell that the observation numbers.

    Args:
        shape: The number of cells along each side.

    Raises:
        InputError: If a side has fewer than two cells.

    Examples:
        >>> Cell([4, 12])(State(obs=36, info={}))
        (3, 0)
    """

    shape: tuple[int, ...]

    def check(self) -> None:
        if not isinstance(self.shape, tuple) or not self.shape:
            raise InputError(f"shape must list the grid's sides, got {self.shape!r}.")
        for side in self.shape:
            check_count("A grid's side", side, low=2)

    def __call__(self, state: State) -> tuple[float, ...] | np.ndarray:
        obs, is_batch = state.obs, state.is_batch
        if getattr(obs, "size", 1) != (len(obs) if is_batch else 1):
            raise InputError(
                "Position.grid reads an observation that is one cell number. For any other, give "
                "Position a function that returns the coordinates."
            )
        rest: Numbers = obs.ravel().astype(np.int64) if is_batch else int(obs)
        coordinates = []
        for side in reversed(self.shape):
            rest, coordinate = divmod(rest, side)
            coordinates.append(coordinate)
        if np.count_nonzero(rest) if is_batch else rest:
            outside = obs[rest != 0][0] if is_batch else obs
            raise InputError(f"Observation {outside} is not a cell of a {self.shape} grid.")
        coordinates.reverse()
        return np.array(coordinates).T if is_batch else tuple(coordinates)


class Entries(Reader, stored_as="kernels.Entries"):
    """A function of a state: some entries of a flat observation, as floats.

    Args:
        indices: The entries to read, in order.
        key: The part to read them from, in a dict or tuple observation.

    Raises:
        InputError: If `indices` is not a list of whole numbers.

    Examples:
        >>> Entries([0, 2])(State(obs=[0.5, 0.0, -0.1, 0.0], info={}))
        (0.5, -0.1)
    """

    indices: tuple[int, ...]
    key: str | int | None = None

    def check(self) -> None:
        if not isinstance(self.indices, tuple) or not self.indices:
            raise InputError(f"indices must list entries of the observation, got {self.indices!r}.")
        for index in self.indices:
            check_number("An index", index, integer=True)

    def __call__(self, state: State) -> tuple[float, ...] | np.ndarray:
        obs = state.obs if self.key is None else state.obs[self.key]
        if state.is_batch:
            # A tuple observation is batched as a tuple of columns already.
            columns = obs.swapaxes(0, 1) if isinstance(obs, np.ndarray) else obs
            return np.array([columns[index] for index in self.indices], dtype=float).T
        return tuple([float(obs[index]) for index in self.indices])
