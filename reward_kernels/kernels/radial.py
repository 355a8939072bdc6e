"""Kernels of the distance d from an anchor. The first four are those of Duvenaud (2014)."""

from collections.abc import Sequence
from dataclasses import field
from functools import cached_property
from typing import Any

import numpy as np

from reward_kernels.core.parameters import Choice, Range, Tunable, check_number
from reward_kernels.kernels.arithmetic import power, root, squared_length, total
from reward_kernels.kernels.spatial import Spatial
from reward_kernels.rewards.term import Numbers


class Radial(Spatial, stored_as="kernels.Radial"):
    """A function of the distance from the anchor, which by default is the middle of the box.

    Args:
        length_scale: l, by default half of the box's longest side.
        norm: 2 measures straight distance, and 1 Manhattan distance.
    """

    length_scale: Tunable = None
    norm: Tunable = field(default=2, kw_only=True)

    def check(self) -> None:
        super().check()
        check_number("length_scale", self.length_scale, above=0, optional=True)
        check_number("norm", self.norm, low=1)

    def ranges(self) -> dict[str, Any]:
        lengths = Range(self._side / 8, self._side * 2, log=True)
        return {**super().ranges(), "length_scale": lengths, "norm": Choice([2, 1])}

    @cached_property
    def _length(self) -> float:
        return float(self.length_scale or self._side / 2)

    def _by_coordinate(self, offset: Sequence[Numbers]) -> Numbers:
        if (norm := self.norm) == 2:
            distance = root(squared_length(offset))
        else:
            distance = power(total([power(abs(x), norm) for x in offset]), 1 / norm)
        return self.profile(distance, self._length)

    def profile(self, distance: np.ndarray, length: float) -> np.ndarray:
        """Computes κ from the distance to the anchor.

        Args:
            distance: The distance d, as a number or an array.
            length: The length scale l.

        Returns:
            κ at each distance.
        """
        raise NotImplementedError


class SquaredExponential(Radial, stored_as="kernels.SquaredExponential"):
    """A Gaussian hill: κ = exp(−d² / 2l²), where d is the distance from the anchor.

    Args:
        position: The function that reads the position, and its box.
        anchor: A fixed point, or a function of the state. The default is the middle of the box.
        length_scale: l. The default is half of the box's longest side.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each position.
        seed: The seed of the noise.
        normalise: Whether to stretch κ to run from 0 to 1 over the box.
        norm: 2 for Euclidean distance, or 1 for Manhattan distance.

    Raises:
        InputError: If an argument is invalid, or does not fit the position's dimensions.

    Examples:
        >>> from reward_kernels.kernels import Position
        >>> hill = SquaredExponential(Position.grid(8, 8), anchor=[7, 7], length_scale=4)
        >>> hill.over([[0, 0], [4, 4], [7, 7]]).round(2).tolist()
        [0.0, 0.55, 1.0]
    """

    def profile(self, distance: np.ndarray, length: float) -> np.ndarray:
        return _bell(distance / length)


class RationalQuadratic(Radial, stored_as="kernels.RationalQuadratic"):
    """A hill with a long tail: κ = (1 + d² / 2αl²)^−α, at distance d from the anchor.

    Args:
        position: The function that reads the position, and its box.
        anchor: A fixed point, or a function of the state. The default is the middle of the box.
        length_scale: l. The default is half of the box's longest side.
        alpha: α, which must be positive. A smaller value gives a longer tail.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each position.
        seed: The seed of the noise.
        normalise: Whether to stretch κ to run from 0 to 1 over the box.
        norm: 2 for Euclidean distance, or 1 for Manhattan distance.

    Raises:
        InputError: If an argument is invalid, or does not fit the position's dimensions.

    Examples:
        >>> from reward_kernels.kernels import Position
        >>> hill = RationalQuadratic(Position.grid(9), [0], 1, alpha=1, normalise=False)
        >>> hill.over([0, 2, 4]).round(2).tolist()
        [1.0, 0.33, 0.11]
    """

    alpha: Tunable = 1.0

    def check(self) -> None:
        super().check()
        check_number("alpha", self.alpha, above=0)

    def ranges(self) -> dict[str, Any]:
        return {**super().ranges(), "alpha": Range(0.1, 10.0, log=True)}

    def profile(self, distance: np.ndarray, length: float) -> np.ndarray:
        return power(1 + power(distance / length, 2) / (2 * self.alpha), -self.alpha)


class InverseRadial(Radial, stored_as="kernels.InverseRadial"):
    """A peak that is steepest at the anchor: κ = 1 / (1 + d / l), at distance d from it.

    Args:
        position: The function that reads the position, and its box.
        anchor: A fixed point, or a function of the state. The default is the middle of the box.
        length_scale: l. The default is half of the box's longest side.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each position.
        seed: The seed of the noise.
        normalise: Whether to stretch κ to run from 0 to 1 over the box.
        norm: 2 for Euclidean distance, or 1 for Manhattan distance.

    Raises:
        InputError: If an argument is invalid, or does not fit the position's dimensions.

    Examples:
        >>> from reward_kernels.kernels import Position
        >>> InverseRadial(Position.grid(9), [0], 1, normalise=False).over([0, 1, 3]).tolist()
        [1.0, 0.5, 0.25]
    """

    def profile(self, distance: np.ndarray, length: float) -> np.ndarray:
        return 1 / (1 + distance / length)


class Periodic(Radial, stored_as="kernels.Periodic"):
    """Rings around the anchor: κ = exp(−2 sin²(πd / p) / l²), at distance d from it.

    Args:
        position: The function that reads the position, and its box.
        anchor: A fixed point, or a function of the state. The default is the middle of the box.
        length_scale: l, which has no unit here and defaults to 1. Less gives thinner rings.
        period: p. The default is half of the box's longest side.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each position.
        seed: The seed of the noise.
        normalise: Whether to stretch κ to run from 0 to 1 over the box.
        norm: 2 for Euclidean distance, or 1 for Manhattan distance.

    Raises:
        InputError: If an argument is invalid, or does not fit the position's dimensions.

    Examples:
        >>> from reward_kernels.kernels import Position
        >>> Periodic(Position.grid(9), anchor=[0], period=4).over([0, 2, 4]).round(2).tolist()
        [1.0, 0.0, 1.0]
    """

    period: Tunable = None

    def check(self) -> None:
        super().check()
        check_number("period", self.period, above=0, optional=True)

    def ranges(self) -> dict[str, Any]:
        periods = Range(self._side / 4, self._side * 4, log=True)
        return {**super().ranges(), "length_scale": Range(0.3, 3.0, log=True), "period": periods}

    def profile(self, distance: np.ndarray, length: float) -> np.ndarray:
        return self._rings(distance, self.length_scale or 1.0)

    def _rings(self, distance: np.ndarray, width: float) -> np.ndarray:
        sine = np.sin(np.pi * distance / (self.period or self._side / 2))
        return _bell(2 * sine / width)


class LocallyPeriodic(Periodic, stored_as="kernels.LocallyPeriodic"):
    """Rings that fade with distance d: κ = exp(−2 sin²(πd / p) / l²) exp(−d² / 2l²).

    Args:
        position: The function that reads the position, and its box.
        anchor: A fixed point, or a function of the state. The default is the middle of the box.
        length_scale: l. The default is half of the box's longest side.
        period: p. The default is half of the box's longest side.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each position.
        seed: The seed of the noise.
        normalise: Whether to stretch κ to run from 0 to 1 over the box.
        norm: 2 for Euclidean distance, or 1 for Manhattan distance.

    Raises:
        InputError: If an argument is invalid, or does not fit the position's dimensions.

    Examples:
        >>> from reward_kernels.kernels import Position
        >>> fading = LocallyPeriodic(Position.grid(9), [0], 2, period=2, normalise=False)
        >>> fading.over([0, 1, 2]).round(2).tolist()
        [1.0, 0.54, 0.61]
    """

    def ranges(self) -> dict[str, Any]:
        return {**super().ranges(), "length_scale": Radial.ranges(self)["length_scale"]}

    def profile(self, distance: np.ndarray, length: float) -> np.ndarray:
        return self._rings(distance, length) * _bell(distance / length)


def _bell(x: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * (x * x))
