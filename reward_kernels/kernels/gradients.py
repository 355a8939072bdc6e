"""Kernels that slope evenly across the box."""

from collections.abc import Sequence
from functools import cached_property
from operator import mul
from typing import Any

import numpy as np

from reward_kernels.core.parameters import Range, Tunable, check_number
from reward_kernels.kernels.arithmetic import root, squared_length, total
from reward_kernels.kernels.spatial import Spatial
from reward_kernels.rewards.term import Numbers


class Linear(Spatial, stored_as="kernels.Linear"):
    """A linear gradient: κ = 1 − Manhattan distance to the anchor / the box's diameter.

    Args:
        position: The function that reads the position, and its box.
        anchor: A fixed point, or a function of the state. The default is the box's highest corner.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each position.
        seed: The seed of the noise.
        normalise: Whether to stretch κ to run from 0 to 1 over the box.

    Raises:
        InputError: If an argument is invalid, or does not fit the position's dimensions.

    Examples:
        >>> from reward_kernels.kernels import Position
        >>> Linear(Position.grid(3, 3)).over([[0, 0], [0, 1], [2, 2]]).tolist()
        [0.0, 0.25, 1.0]
    """

    def default_anchor(self) -> np.ndarray:
        return self.position.corners[1]

    def _by_coordinate(self, offset: Sequence[Numbers]) -> Numbers:
        return 1 - total(map(abs, offset)) / self._diameter

    @cached_property
    def _diameter(self) -> float:
        return float(self.position.sides.sum())


class Irregular(Linear, stored_as="kernels.Irregular"):
    """A `Linear` gradient with a different slope on each side of a diagonal through the anchor.

    Args:
        position: The function that reads the position, and its box.
        anchor: A fixed point, or a function of the state. The default is the box's highest corner.
        ratio: The slope where the first coordinate has further to go than the others have on
            average, over the slope elsewhere. Each is measured as a fraction of its side.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each position.
        seed: The seed of the noise.
        normalise: Whether to stretch κ to run from 0 to 1 over the box.

    Raises:
        InputError: If an argument is invalid, or does not fit the position's dimensions.

    Examples:
        >>> from reward_kernels.kernels import Position
        >>> slope = Irregular(Position.grid(3, 3), ratio=2, normalise=False)
        >>> slope.over([[0, 2], [2, 0]]).tolist()
        [0.5, 0.75]
    """

    min_dims = 2

    ratio: Tunable = 2.0

    def check(self) -> None:
        super().check()
        check_number("ratio", self.ratio, above=0)

    def ranges(self) -> dict[str, Any]:
        return {**super().ranges(), "ratio": Range(0.25, 4.0, log=True)}

    def _by_coordinate(self, offset: Sequence[Numbers]) -> Numbers:
        first, *rest = [abs(x) / side for x, side in zip(offset, self._sides, strict=True)]
        is_steep = first > total(rest) / len(rest)
        slope = is_steep * self.ratio + (1 - is_steep)
        return 1 - (1 - super()._by_coordinate(offset)) * slope / max(self.ratio, 1.0)

    @cached_property
    def _sides(self) -> list[float]:
        return self.position.sides.tolist()


class Split(Spatial, stored_as="kernels.Split"):
    """A ridge: κ falls in proportion to the distance from a diagonal through the anchor.

    Args:
        position: The function that reads the position, and its box.
        anchor: A fixed point, or a function of the state. The default is the middle of the box.
        direction: The diagonal's direction. The default is from the lowest corner to the highest.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each position.
        seed: The seed of the noise.
        normalise: Whether to stretch κ to run from 0 to 1 over the box.

    Raises:
        InputError: If an argument is invalid, or does not fit the position's dimensions.

    Examples:
        >>> from reward_kernels.kernels import Position
        >>> Split(Position.grid(3, 3)).over([[0, 0], [0, 1], [0, 2]]).round(2).tolist()
        [1.0, 0.5, 0.0]
    """

    min_dims = 2

    direction: Tunable = None

    def check(self) -> None:
        super().check()
        self._check_vector("direction", self.direction)
        if isinstance(self.direction, tuple | int | float) and not np.any(self.direction):
            check_number("The length of direction", 0, above=0)

    @cached_property
    def _unit(self) -> list[float]:
        """The direction, with length 1."""
        sides = self.position.sides
        along = sides if self.direction is None else np.zeros_like(sides) + self.direction
        return (along / np.linalg.norm(along)).tolist()

    @cached_property
    def _diagonal(self) -> float:
        return float(np.linalg.norm(self.position.sides))

    def _by_coordinate(self, offset: Sequence[Numbers]) -> Numbers:
        along = total(map(mul, offset, self._unit))
        across = [x - along * unit for x, unit in zip(offset, self._unit, strict=True)]
        return 1 - root(squared_length(across)) / self._diagonal
