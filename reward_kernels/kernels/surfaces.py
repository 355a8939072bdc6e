"""Kernels that are highest on a surface f = 0 around the anchor."""

import math
from collections.abc import Sequence
from functools import cached_property
from operator import mul
from typing import Any

import numpy as np

from reward_kernels.core.parameters import Choice, Range, Tunable, check_number
from reward_kernels.kernels.arithmetic import root, squared_length, total
from reward_kernels.kernels.spatial import Spatial
from reward_kernels.rewards.term import Numbers


class Surface(Spatial, stored_as="kernels.Surface"):
    """κ = 1 / (1 + (f / thickness)²), where a subclass gives the surface's equation f = 0.

    The offset from the anchor is turned and divided by `size`. In the equations, z is then its
    coordinate along `axis`, x and y are the others, and r is the distance from the axis.

    Args:
        size: One length, or one for each coordinate. By default, half of the box's sides.
        axis: The index of the coordinate along which the surface's axis lies.
        rotation: Radians by which the surface turns from each coordinate toward the next (and
            from the last toward the first), in that order. One number is the first turn alone.
        thickness: The value of f at which κ has fallen to a half.
    """

    min_dims = 2

    size: Tunable = None
    axis: Tunable = 0
    rotation: Tunable = 0.0
    thickness: Tunable = 1.0

    def equation(self, z: Numbers, rest: list[Numbers]) -> Numbers:
        """Evaluates the surface's equation f, which is 0 on the surface.

        Args:
            z: The coordinate along the axis, as a number or an array.
            rest: The other coordinates.

        Returns:
            The value of f.
        """
        raise NotImplementedError

    def check(self) -> None:
        super().check()
        self._check_vector("size", self.size, above=0)
        self._check_vector("rotation", self.rotation)
        check_number("thickness", self.thickness, above=0)
        check_number("axis", self.axis, low=0, high=self.position.dims - 1, integer=True)

    def ranges(self) -> dict[str, Any]:
        dims = self.position.dims
        return {
            **super().ranges(),
            "size": Range(self._side / 4, self._side * 2, log=True),
            "axis": Choice(list(range(dims))),
            "rotation": Range(-math.pi, math.pi),
            "thickness": Range(0.25, 4.0, log=True),
        }

    @cached_property
    def _frame(self) -> list[list[float]]:
        """The columns of the matrix that takes an offset to the surface's own coordinates."""
        dims = self.position.dims
        frame = np.eye(dims)
        for first, angle in enumerate(np.atleast_1d(self.rotation or 0.0)):
            plane, turn = [first, (first + 1) % dims], np.eye(dims)
            cos, sin = math.cos(angle), math.sin(angle)
            turn[np.ix_(plane, plane)] = [[cos, -sin], [sin, cos]]
            frame = turn @ frame
        return (frame / (self.position.sides / 2 if self.size is None else self.size)).T.tolist()

    def _by_coordinate(self, offset: Sequence[Numbers]) -> Numbers:
        # Unlike a matrix product, this rounds a row alike whatever rows come with it.
        own = [total(map(mul, offset, column)) for column in self._frame]
        f = self.equation(own.pop(self.axis), own) / self.thickness
        return 1 / (1 + f * f)


class Ellipsoid(Surface, stored_as="kernels.Ellipsoid"):
    """A kernel that is highest on the ellipsoid r² + z² = 1.

    κ = 1 / (1 + (f / thickness)²), where f = 0 is the surface's equation. The offset from the
    anchor is rotated and divided by `size`. Then z is its coordinate along `axis`, and r is its
    distance from that axis.

    Args:
        position: The function that reads the position, and its box.
        anchor: A fixed point, or a function of the state. The default is the middle of the box.
        size: One length, or one for each coordinate. The default is half of the box's sides.
        axis: The index of the coordinate along which the surface's axis z lies.
        rotation: The angles in radians from each coordinate toward the next, or just the first.
        thickness: The value of f at which κ is one half.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each position.
        seed: The seed of the noise.
        normalise: Whether to stretch κ to run from 0 to 1 over the box.

    Raises:
        InputError: If an argument is invalid, or does not fit the position's dimensions.

    Examples:
        >>> from reward_kernels.kernels import Position
        >>> Ellipsoid(Position.grid(5, 5, 5)).over([[2, 2, 0], [0, 0, 0]]).tolist()
        [1.0, 0.0]
    """

    min_dims = 1

    def equation(self, z: Numbers, rest: list[Numbers]) -> Numbers:
        return squared_length(rest) + z * z - 1


class Hyperboloid(Surface, stored_as="kernels.Hyperboloid"):
    """A kernel that is highest on the hyperboloid of one sheet r² − z² = 1.

    κ = 1 / (1 + (f / thickness)²), where f = 0 is the surface's equation. The offset from the
    anchor is rotated and divided by `size`. Then z is its coordinate along `axis`, and r is its
    distance from that axis.

    Args:
        position: The function that reads the position, and its box.
        anchor: A fixed point, or a function of the state. The default is the middle of the box.
        size: One length, or one for each coordinate. The default is half of the box's sides.
        axis: The index of the coordinate along which the surface's axis z lies.
        rotation: The angles in radians from each coordinate toward the next, or just the first.
        thickness: The value of f at which κ is one half.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each position.
        seed: The seed of the noise.
        normalise: Whether to stretch κ to run from 0 to 1 over the box.

    Raises:
        InputError: If an argument is invalid, or does not fit the position's dimensions.

    Examples:
        >>> from reward_kernels.kernels import Position
        >>> Hyperboloid(Position.grid(5, 5, 5)).over([[0, 0, 0]]).tolist()
        [1.0]
    """

    def equation(self, z: Numbers, rest: list[Numbers]) -> Numbers:
        return squared_length(rest) - z * z - 1


class EllipticParaboloid(Surface, stored_as="kernels.EllipticParaboloid"):
    """A kernel that is highest on the bowl z = r².

    κ = 1 / (1 + (f / thickness)²), where f = 0 is the surface's equation. The offset from the
    anchor is rotated and divided by `size`. Then z is its coordinate along `axis`, and r is its
    distance from that axis.

    Args:
        position: The function that reads the position, and its box.
        anchor: A fixed point, or a function of the state. The default is the middle of the box.
        size: One length, or one for each coordinate. The default is half of the box's sides.
        axis: The index of the coordinate along which the surface's axis z lies.
        rotation: The angles in radians from each coordinate toward the next, or just the first.
        thickness: The value of f at which κ is one half.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each position.
        seed: The seed of the noise.
        normalise: Whether to stretch κ to run from 0 to 1 over the box.

    Raises:
        InputError: If an argument is invalid, or does not fit the position's dimensions.

    Examples:
        >>> from reward_kernels.kernels import Position
        >>> EllipticParaboloid(Position.grid(5, 5, 5)).over([[4, 2, 0]]).tolist()
        [1.0]
    """

    def equation(self, z: Numbers, rest: list[Numbers]) -> Numbers:
        return squared_length(rest) - z


class HyperbolicParaboloid(Surface, stored_as="kernels.HyperbolicParaboloid"):
    """A kernel that is highest on the saddle z = x² − y².

    κ = 1 / (1 + (f / thickness)²), where f = 0 is the surface's equation. The offset from the
    anchor is rotated and divided by `size`. Then z is its coordinate along `axis`, and x and y are
    the others. It needs three dimensions, and further ones count as y does.

    Args:
        position: The function that reads the position, and its box.
        anchor: A fixed point, or a function of the state. The default is the middle of the box.
        size: One length, or one for each coordinate. The default is half of the box's sides.
        axis: The index of the coordinate along which the surface's axis z lies.
        rotation: The angles in radians from each coordinate toward the next, or just the first.
        thickness: The value of f at which κ is one half.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each position.
        seed: The seed of the noise.
        normalise: Whether to stretch κ to run from 0 to 1 over the box.

    Raises:
        InputError: If an argument is invalid, or does not fit the position's dimensions.

    Examples:
        >>> from reward_kernels.kernels import Position
        >>> HyperbolicParaboloid(Position.grid(5, 5, 5)).over([[0, 2, 0]]).tolist()
        [1.0]
    """

    min_dims = 3

    def equation(self, z: Numbers, rest: list[Numbers]) -> Numbers:
        return rest[0] * rest[0] - squared_length(rest[1:]) - z


class Torus(Surface, stored_as="kernels.Torus"):
    """A kernel that is highest on the torus √((r − 1)² + z²) = tube.

    κ = 1 / (1 + (f / thickness)²), where f = 0 is the surface's equation. The offset from the
    anchor is rotated and divided by `size`. Then z is its coordinate along `axis`, and r is its
    distance from that axis.

    Args:
        position: The function that reads the position, and its box.
        anchor: A fixed point, or a function of the state. The default is the middle of the box.
        size: One length, or one for each coordinate. The default is half of the box's sides.
        axis: The index of the coordinate along which the surface's axis z lies.
        rotation: The angles in radians from each coordinate toward the next, or just the first.
        thickness: The value of f at which κ is one half.
        tube: The radius of the tube, in units of `size`.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each position.
        seed: The seed of the noise.
        normalise: Whether to stretch κ to run from 0 to 1 over the box.

    Raises:
        InputError: If an argument is invalid, or does not fit the position's dimensions.

    Examples:
        >>> from reward_kernels.kernels import Position
        >>> Torus(Position.grid(5, 5, 5), tube=0.5, normalise=False).over([[2, 2, 1]]).tolist()
        [1.0]
    """

    tube: Tunable = 0.25

    def check(self) -> None:
        super().check()
        check_number("tube", self.tube, low=0)

    def ranges(self) -> dict[str, Any]:
        return {**super().ranges(), "tube": Range(0.0, 0.75)}

    def equation(self, z: Numbers, rest: list[Numbers]) -> Numbers:
        return np.hypot(root(squared_length(rest)) - 1, z) - self.tube


class GenusTwo(Torus, stored_as="kernels.GenusTwo"):
    """A kernel that is highest on a tube around a figure of eight, in three dimensions.

    The surface is √((4x²(1 − x²) − y²)² + z²) = tube.

    κ = 1 / (1 + (f / thickness)²), where f = 0 is the surface's equation. The offset from the
    anchor is rotated and divided by `size`. Then z is its coordinate along `axis`, and x and y are
    the others.

    Args:
        position: The function that reads the position, and its box.
        anchor: A fixed point, or a function of the state. The default is the middle of the box.
        size: One length, or one for each coordinate. The default is half of the box's sides.
        axis: The index of the coordinate along which the surface's axis z lies.
        rotation: The angles in radians from each coordinate toward the next, or just the first.
        thickness: The value of f at which κ is one half.
        tube: The radius of the tube, in units of `size`.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each position.
        seed: The seed of the noise.
        normalise: Whether to stretch κ to run from 0 to 1 over the box.

    Raises:
        InputError: If an argument is invalid, or does not fit the position's dimensions.

    Examples:
        >>> from reward_kernels.kernels import Position
        >>> eight = GenusTwo(Position.grid(5, 5, 5), tube=0.5, normalise=False)
        >>> eight.over([[3, 2, 2]]).tolist()
        [1.0]
    """

    min_dims = max_dims = 3

    def equation(self, z: Numbers, rest: list[Numbers]) -> Numbers:
        x, y = rest
        return np.hypot(4 * (x * x) * (1 - x * x) - y * y, z) - self.tube


class Diagonal(Surface, stored_as="kernels.Diagonal"):
    """A kernel that is highest on the diagonal plane x = y.

    κ = 1 / (1 + (f / thickness)²), where f = 0 is the surface's equation. The offset from the
    anchor is rotated and divided by `size`. Then z is its coordinate along `axis`, and x and y are
    the others. It needs three dimensions. With more, y is the mean of the rest.

    Args:
        position: The function that reads the position, and its box.
        anchor: A fixed point, or a function of the state. The default is the middle of the box.
        size: One length, or one for each coordinate. The default is half of the box's sides.
        axis: The index of the coordinate along which the surface's axis z lies.
        rotation: The angles in radians from each coordinate toward the next, or just the first.
        thickness: The value of f at which κ is one half.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each position.
        seed: The seed of the noise.
        normalise: Whether to stretch κ to run from 0 to 1 over the box.

    Raises:
        InputError: If an argument is invalid, or does not fit the position's dimensions.

    Examples:
        >>> from reward_kernels.kernels import Position
        >>> Diagonal(Position.grid(5, 5, 5)).over([[0, 4, 4], [0, 0, 4]]).tolist()
        [1.0, 0.0]
    """

    min_dims = 3

    def equation(self, z: Numbers, rest: list[Numbers]) -> Numbers:
        return rest[0] - total(rest[1:]) / (len(rest) - 1)
