"""The base class of kernels, and the sums and products that its operators build."""

import operator
from collections.abc import Hashable, Iterator, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from reward_kernels.core import files, serialization
from reward_kernels.core.code import display_name
from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import Parameter, Tunable, check_number, extremes
from reward_kernels.core.values import check_concrete
from reward_kernels.kernels.function import KernelFunction, Role
from reward_kernels.kernels.sharing import Quantities, Quantity, SharingPlan
from reward_kernels.rewards.term import Function, Numbers

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1


class Kernel(KernelFunction):
    """The base class of governance kernels (Rana, Oesterle and Brinkmann 2024).

    A kernel is a function with a shape, such as a hill or a slope, for use as a term's `fn`.
    Kernels over states suit `Potential` and `Bonus`, and kernels over the joint action suit
    `Feature`. They combine with ``+`` and ``*``, with each other and with numbers.

    Args:
        stage: A function of the step. Where it is false, the kernel is 0.

    Examples:
        >>> from reward_kernels.kernels import Linear, Position
        >>> kernel = 2 * Linear(Position.grid(5)) + 1
        >>> kernel.over([0, 2, 4]).tolist()
        [1.0, 2.0, 3.0]
    """

    def over(
        self,
        points: ArrayLike,
        *,
        held: Mapping[Function, Any] | None = None,
        agent: Hashable = None,
    ) -> np.ndarray:
        """Evaluates the kernel at many positions, or at points of the joint-action axis.

        Args:
            points: The positions, one per row, or the points of the axis.
            held: Fixed values for the functions that the kernel reads. By default every stage is
                on, and an anchor that follows the state lies in the middle of the box.
            agent: The agent whose kernel to take from a `PerAgent`. The default is the first.

        Returns:
            An array with one value for each point.

        Raises:
            InputError: If the kernel is a search space, or the points have the wrong dimensions.
        """
        check_concrete(self)
        rows = np.asarray(points, dtype=float)
        readers = list(self.readers())
        answers: dict[Function, Any] = {}
        for role, reader, owner in readers:
            if role == "anchor":
                answers[reader] = owner.position.middle
            elif role == "stage":
                answers[reader] = True
            elif role == "agent":
                chosen = next(iter(owner.kernels)) if agent is None else str(agent)
                answers[reader] = chosen == reader.name
        answers.update(held or {})

        def read(fn: Function) -> np.ndarray:
            return np.repeat([answers[fn]], len(rows), axis=0) if fn in answers else rows

        return self.combine(read)

    def when(self, stage: Function) -> "Kernel":
        """Restricts the kernel to a stage of the task.

        Args:
            stage: A function of the step. A stage that the kernel already has must hold too.

        Returns:
            A kernel that equals this one where `stage` is true, and is 0 elsewhere.
        """
        return self.replace(stage=stage) if self.stage is None else Sum((self,), stage=stage)

    def normalised(self) -> "Kernel":
        """Returns this kernel, shifted and scaled so that its `bounds` are 0 and 1."""
        return Normalised(self)

    def space(self, *names: str) -> Self:
        """Builds a search space from the ranges that the kernel declares.

        Args:
            *names: The parameters to search. The default is each shape parameter that was left at
                its default. ``"sigma"`` and ``"noise"`` are searched only if named.

        Returns:
            A kernel in which those parameters are ranges or choices.

        Raises:
            InputError: If a name is not a parameter of the kernel.
        """
        raise NotImplementedError

    def plot(
        self, *, held: Mapping[Function, Any] | None = None, agent: Hashable = None
    ) -> "Figure":
        """Draws the kernel as a curve, a heat map, or slices of a volume.

        Args:
            held: Fixed values for the functions that the kernel reads, as in `over`.
            agent: The agent whose kernel to draw from a `PerAgent`. The default is the first.

        Returns:
            The Matplotlib figure.

        Raises:
            InputError: If the kernel is a search space.
        """
        from reward_kernels.kernels.plotting import plot

        check_concrete(self)
        return plot(self, held, agent)

    def save(self, path: files.StrPath) -> None:
        """Writes this kernel as JSON. Your own functions are saved by import path.

        Args:
            path: The file to write.
        """
        files.write_json(path, {"format": FORMAT, "kernel": serialization.encode(self)})

    @staticmethod
    def load(path: files.StrPath, *, functions: Mapping[str, Function] | None = None) -> "Kernel":
        """Reads a saved kernel. This imports the functions that the file names.

        Args:
            path: A file that `save` wrote.
            functions: Readers to use in place of the saved ones, by path, as in `Reward.load`.

        Returns:
            The kernel.

        Raises:
            InputError: If the file holds no kernel, or a reader cannot be imported.
        """
        kernel = serialization.decode(files.read_json(path, FORMAT).get("kernel"), functions)
        if not isinstance(kernel, Kernel):
            raise InputError(f"{path} holds no kernel. Read a saved reward with Reward.load.")
        return kernel

    def arguments(self) -> dict[str, Any]:
        declared = self.__dataclass_fields__
        return dict(sorted(super().arguments().items(), key=lambda item: declared[item[0]].kw_only))

    def __add__(self, other: "Kernel | float | Parameter") -> "Kernel":
        return Sum.of(self, other)

    def __radd__(self, other: "Kernel | float | Parameter") -> "Kernel":
        return self if other == 0 else Sum.of(other, self)

    def __mul__(self, other: "Kernel | float | Parameter") -> "Kernel":
        return Product.of(self, other)

    def __rmul__(self, other: "Kernel | float | Parameter") -> "Kernel":
        return Product.of(other, self)


class Composite(Kernel, stored_as="kernels.Composite"):
    """Kernels and numbers joined by one operator."""

    symbol: ClassVar[str]
    join: ClassVar[Any]

    parts: tuple[Any, ...]

    @classmethod
    def of(cls, *parts: object) -> Kernel:
        """Joins kernels and numbers, flattening those that this operator already joins.

        Args:
            *parts: The kernels and numbers.

        Returns:
            The joined kernel, or `NotImplemented` if a part is of another type.
        """
        if not all(isinstance(part, Kernel | Real | Parameter) for part in parts):
            return NotImplemented
        groups = [p.parts if type(p) is cls and p.stage is None else (p,) for p in parts]
        return cls(tuple(part for group in groups for part in group))

    def check(self) -> None:
        super().check()
        parts = self.parts if isinstance(self.parts, tuple) else ()
        options = [option for part in parts for option in extremes(part)]
        for option in options:
            if not isinstance(option, Kernel):
                check_number("A part that is not a kernel", option)
        if not any(isinstance(option, Kernel) for option in options):
            raise InputError(f"parts must be a list with a kernel in it, got {self.parts!r}.")
        check_alike(options)

    def space(self, *names: str) -> Self:
        spaces = [p.space(*names) if isinstance(p, Kernel) else p for p in self.parts]
        return self.replace(parts=spaces)

    @property
    def _inner(self) -> list[Kernel]:
        return [one for part in self.parts for one in extremes(part) if isinstance(one, Kernel)]

    def _value(self, plan: SharingPlan) -> Quantity:
        join = self.join
        first, *rest = (self._value_of(part, plan) for part in self.parts)

        def value(reading: Quantities) -> Numbers:
            result = first(reading)
            for part in rest:
                result = join(result, part(reading))
            return result

        return value

    def _bounds(self) -> tuple[float, float]:
        first, *rest = (part.bounds if callable(part) else (part, part) for part in self.parts)
        for other in rest:
            ends = [self.join(a, b) for a in first for b in other]
            first = min(ends), max(ends)
        return float(first[0]), float(first[1])

    def __repr__(self) -> str:
        shown = [f"({p!r})" if type(p) is Sum and p.stage is None else repr(p) for p in self.parts]
        text = f" {self.symbol} ".join(shown)
        if self.stage is None:
            return text
        return f"({text}).when({display_name(self.stage)})"


class Sum(Composite, stored_as="kernels.Sum"):
    """A sum of kernels and numbers, which the ``+`` operator builds.

    Args:
        parts: The kernels and numbers to add.
        stage: A function of the step. Where it is false, the kernel is 0.

    Raises:
        InputError: If no part is a kernel, or kernels over states and over actions are mixed.

    Examples:
        >>> from reward_kernels.kernels import JointLinear, JointPeriodic
        >>> both = JointLinear() + 0.5 * JointPeriodic()
        >>> both, both.bounds
        (JointLinear() + 0.5 * JointPeriodic(), (0.0, 1.5))
    """

    symbol = "+"
    join = operator.add


class Product(Composite, stored_as="kernels.Product"):
    """A product of kernels and numbers, which the ``*`` operator builds.

    Args:
        parts: The kernels and numbers to multiply.
        stage: A function of the step. Where it is false, the kernel is 0.

    Raises:
        InputError: If no part is a kernel, or kernels over states and over actions are mixed.

    Examples:
        >>> from reward_kernels.kernels import JointLinear
        >>> (JointLinear() * JointLinear()).over([0.5]).tolist()
        [0.25]
    """

    symbol = "*"
    join = operator.mul


class Normalised(Kernel, stored_as="kernels.Normalised"):
    """A kernel rescaled so that its bounds are 0 and 1, which `Kernel.normalised` builds.

    Args:
        kernel: The kernel to rescale.
        stage: A function of the step. Where it is false, the kernel is 0.

    Raises:
        InputError: If `kernel` is not a kernel.

    Examples:
        >>> from reward_kernels.kernels import JointLinear
        >>> (4 * JointLinear() + 1).normalised().over([0, 0.5, 1]).tolist()
        [0.0, 0.5, 1.0]
    """

    kernel: Kernel

    def check(self) -> None:
        super().check()
        check_kernel("kernel", self.kernel)

    def space(self, *names: str) -> Self:
        return self.replace(kernel=self.kernel.space(*names))

    @property
    def _inner(self) -> list[Kernel]:
        return extremes(self.kernel)

    def _value(self, plan: SharingPlan) -> Quantity:
        inner, (low, span) = self._value_of(self.kernel, plan), low_and_span(*self.kernel.bounds)
        return lambda reading: (inner(reading) - low) / span

    def _bounds(self) -> tuple[float, float]:
        return 0.0, 1.0


def low_and_span(low: float, high: float) -> tuple[float, float]:
    """What to subtract and divide by to map `low` to 0 and `high` to 1. A constant becomes 0."""
    return low, high - low or 1.0


def readers_of(part: Tunable) -> Iterator[tuple[Role, Any, Any]]:
    """The readers of a kernel, of each kernel in a choice, or none for a number."""
    for option in extremes(part):
        if isinstance(option, Kernel):
            yield from option.readers()


def check_kernel(name: str, given: Tunable) -> None:
    """Refuse anything but a kernel or a choice of kernels."""
    if not all(isinstance(option, Kernel) for option in extremes(given)):
        raise InputError(f"{name} must be a kernel, got {given!r}.")


def check_alike(parts: list[Any]) -> None:
    """Refuse to mix kernels over states with kernels over the joint action."""
    if {"position", "joint"} <= {role for part in parts for role, _, _ in readers_of(part)}:
        raise InputError(
            "A kernel over states cannot be joined with one over the joint action. Use the first "
            "in a Potential and the second in a Feature of the same Reward."
        )
