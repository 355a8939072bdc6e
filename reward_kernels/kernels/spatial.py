"""Kernels over positions: functions of the offset from an anchor, normalised over a box."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import field
from functools import cache, cached_property
from operator import sub
from typing import Any, ClassVar

import numpy as np

from reward_kernels.core.code import display_name
from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Range, Tunable, check_flag, check_number, extremes
from reward_kernels.core.values import FUNCTION
from reward_kernels.kernels.family import Family
from reward_kernels.kernels.function import Role
from reward_kernels.kernels.kernel import low_and_span
from reward_kernels.kernels.position import Position
from reward_kernels.kernels.sharing import Quantities, Quantity, SharingPlan
from reward_kernels.rewards.term import Function, Numbers


class DimensionError(InputError):
    """A function read more or fewer coordinates than its kernel has."""


class Spatial(Family, stored_as="kernels.Spatial"):
    """The base class of kernels over states: σ²κ + ξ. A new family only needs `formula`.

    Args:
        position: The function that reads the position, and its box.
        anchor: A fixed point, or a function of the state. The default is the middle of the box.
        stage: A function of the step. Where it is false, the kernel is 0.
        sigma: σ, whose square scales κ.
        noise: The upper bound of the uniform noise ξ, which is fixed for each position.
        seed: The seed of the noise.
        normalise: Whether to stretch κ to run from 0 to 1 over the box.

    Raises:
        InputError: If an argument is invalid, or does not fit the position's dimensions.

    Examples:
        >>> class Cone(Spatial):
        ...     def formula(self, offset):
        ...         return 1 - np.linalg.norm(offset, axis=1) / 4
        >>> Cone(Position.grid(5), anchor=[0]).over([0, 1, 4]).tolist()
        [1.0, 0.75, 0.0]
    """

    min_dims: ClassVar[int] = 1
    max_dims: ClassVar[int | None] = None

    position: Position
    anchor: Tunable = field(default=None, metadata=FUNCTION)
    normalise: bool = field(default=True, kw_only=True)

    def formula(self, offset: np.ndarray) -> np.ndarray:
        """Computes κ from the position minus the anchor.

        Args:
            offset: An array with a row for each point and a column for each coordinate.

        Returns:
            κ for each row, from 0 to 1.
        """
        return self._by_coordinate(list(offset.T))

    def _by_coordinate(self, offset: Sequence[Numbers]) -> Numbers:
        """`formula`, where each coordinate is an array or, far quicker on one point, a number.

        Both must round alike, which the functions of `arithmetic` ensure.
        """
        raise NotImplementedError

    def default_anchor(self) -> np.ndarray:
        """Returns the anchor that is used if none is given."""
        return self.position.middle

    @classmethod
    def fits(cls, dims: int) -> bool:
        """Checks whether the formula is defined in a number of dimensions.

        Args:
            dims: The number of coordinates.

        Returns:
            True if it is.
        """
        return cls.min_dims <= dims <= (cls.max_dims or dims)

    def check(self) -> None:
        super().check()
        check_flag("normalise", self.normalise)
        if not isinstance(self.position, Position):
            raise InputError(
                "position must say how to read a position and where it can lie, as "
                f"Position(fn, high=[7, 7]) and Position.grid(8, 8) do. Got {self.position!r}."
            )
        if not self.fits(self.position.dims):
            needs = f"{'exactly' if self.max_dims else 'at least'} {self.min_dims}"
            raise InputError(
                f"{type(self).__name__} needs {needs} dimensions, but the position has "
                f"{self.position.dims}."
            )
        for anchor in extremes(self.anchor):
            if anchor is not None and not callable(anchor):
                self._check_vector("anchor", anchor if isinstance(anchor, tuple) else (anchor,))

    def _check_vector(self, name: str, given: Tunable, **rules: Any) -> None:
        """Refuse anything but None, a number, or one number for each coordinate."""
        for option in extremes(given):
            if option is None:
                continue
            if isinstance(option, tuple) and len(option) != self.position.dims:
                raise InputError(
                    f"{name} {option} has {len(option)} dimensions, but the position has "
                    f"{self.position.dims}."
                )
            for number in option if isinstance(option, tuple) else (option,):
                check_number(name, number, **rules)

    def ranges(self) -> dict[str, Any]:
        low, high = self.position.corners
        anywhere = tuple(Range(*ends) for ends in zip(low.tolist(), high.tolist(), strict=True))
        return {"anchor": anywhere, **super().ranges()}

    def readers(self) -> Iterator[tuple[Role, Any, Any]]:
        yield "position", self.position.fn, self
        if callable(self.anchor):
            yield "anchor", self.anchor, self
        yield from super().readers()

    @cached_property
    def _side(self) -> float:
        """The box's longest side, of which default lengths are a fraction."""
        return float(self.position.sides.max())

    @cached_property
    def _fixed_anchor(self) -> np.ndarray:
        return self.default_anchor() if self.anchor is None else np.array(self.anchor, dtype=float)

    @cached_property
    def _extent(self) -> tuple[float, float]:
        """The formula's minimum and maximum over the offsets that can occur."""
        if callable(self.anchor):
            low, high = -self.position.sides, self.position.sides
        else:
            low, high = (corner - self._fixed_anchor for corner in self.position.corners)
        nearest, farthest = np.clip(0.0, low, high), np.where(high > -low, high, low)
        ray = np.linspace(nearest, farthest, 513)
        values = self.formula(np.vstack([ray, low + _probes(len(low)) * (high - low)]))
        return float(values.min()), float(values.max())

    def _point(self, plan: SharingPlan) -> Quantity:
        return self._coordinates(self.position.fn, plan)

    def _coordinates(self, reader: Function, plan: SharingPlan) -> Quantity:
        """The validated value of `reader`: a list of numbers or, in a batch, of arrays."""
        answer, dims = plan.answer(reader), self.position.dims

        def of_batch(reading: Quantities) -> list[np.ndarray]:
            return list(self._columns(reader, reading[answer]))

        def of_step(reading: Quantities) -> list[float]:
            given = reading[answer]
            return _flat(given, dims) or self._columns(reader, [given])[:, 0].tolist()

        return plan.share(("coordinates", answer, dims), of_batch if plan.is_batch else of_step)

    def _offset(self, plan: SharingPlan) -> Quantity:
        """Position minus anchor, for each coordinate."""
        point = self._point(plan)
        if callable(self.anchor):
            moving = self._coordinates(self.anchor, plan)
            return plan.share(
                ("offset", point, moving),
                lambda reading: list(map(sub, reading[point], reading[moving])),
            )
        fixed = tuple(np.ravel(self._fixed_anchor).tolist())
        return plan.share(
            ("offset", point, fixed), lambda reading: list(map(sub, reading[point], fixed))
        )

    def _columns(self, reader: Function, answers: Any) -> np.ndarray:
        """Each coordinate of the rows in `answers`, which must be finite and fit the box."""
        try:
            rows = np.asarray(answers, dtype=float)
        except (TypeError, ValueError):
            rows = np.array([np.nan])
        dims = self.position.dims
        if rows.size == len(rows) * dims and np.count_nonzero(np.isfinite(rows)) == rows.size:
            return np.ascontiguousarray(rows.reshape(-1, dims).T)
        name = display_name(reader)
        if not np.isfinite(rows).all():
            raise InputError(f"{name} must return finite coordinates, got {answers[0]!r}.")
        raise DimensionError(
            f"{name} returned {rows.size // len(rows)} coordinates, but this "
            f"{type(self).__name__} has {dims} dimensions, as its Position's high says."
        )

    def _kappa(self, plan: SharingPlan) -> Quantity:
        offset, is_batch = self._offset(plan), plan.is_batch
        low, span = low_and_span(*self._extent) if self.normalise else (0.0, 1.0)
        formula = self._by_coordinate if type(self).formula is Spatial.formula else self._by_row

        def kappa(reading: Quantities) -> Numbers:
            value = formula(reading[offset])
            value = ((value if is_batch else float(value)) - low) / span
            if is_batch:
                return np.minimum(np.maximum(value, 0.0), 1.0)
            return 0.0 if value < 0.0 else 1.0 if value > 1.0 else value

        return kappa

    def _by_row(self, offset: Sequence[Numbers]) -> Numbers:
        """A subclass's own `formula`, on the coordinates of one point or of a batch."""
        values = self.formula(np.column_stack(offset))
        return values[0] if type(offset[0]) is float else values

    def _kappa_bounds(self) -> tuple[float, float]:
        return 0.0, 1.0


def _flat(answer: Any, dims: int) -> list[float] | None:
    """`answer` as floats, if it is a flat list of `dims` finite numbers."""
    if type(answer) is np.ndarray:
        answer = answer.tolist()
    try:
        point = list(map(float, answer)) if type(answer) in (tuple, list) else [float(answer)]
    except (TypeError, ValueError):
        return None
    return point if len(point) == dims and math.isfinite(sum(point)) else None


@cache
def _probes(dims: int) -> np.ndarray:
    """Points of the unit cube: a lattice with its corners or, in many dimensions, a sample."""
    if dims <= 6:
        ticks = np.linspace(0, 1, (257, 33, 13, 7, 5, 3)[dims - 1])
        return np.stack(np.meshgrid(*[ticks] * dims), axis=-1).reshape(-1, dims)
    inside = np.random.default_rng(0).random((1024, dims))
    return np.vstack([inside, inside.round()])
