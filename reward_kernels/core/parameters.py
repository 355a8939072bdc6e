"""The parameters of a search space, and checks that apply to numbers and ranges alike."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import Any

from reward_kernels.core.errors import InputError

Label = str | int | float | bool | None


@dataclass(frozen=True)
class Range:
    """A searched number between `low` and `high`, inclusive.

    It can stand in place of any number in a reward, a kernel, a learner or an env's options.

    Args:
        low: The lowest value.
        high: The highest value.
        log: Whether to search on a log scale, as suits a learning rate or a length scale. Both ends
            must then be above 0, or both below.
        integer: Whether to search whole numbers only.

    Raises:
        InputError: If the range is empty, or is on a log scale and includes 0.

    Examples:
        >>> Range(1, 100, log=True).at(0.5)
        10.0
    """

    low: float
    high: float
    log: bool = False
    _: KW_ONLY
    integer: bool = False

    def __post_init__(self) -> None:
        for name in ("low", "high"):
            _check_one(f"Range {name}", getattr(self, name), integer=self.integer)
        check_flag("Range log", self.log)
        check_flag("Range integer", self.integer)
        if self.low >= self.high:
            raise InputError(f"{self} is empty: low must be less than high.")
        if self.log and self.low <= 0 <= self.high:
            raise InputError(
                f"{self} includes 0, which a log scale does not: low must be above 0, or high "
                "below it."
            )

    def for_optuna(self) -> "Range":
        """Returns this range, mirrored if it is a negative log range, which Optuna lacks."""
        is_mirrored = self.log and self.high < 0
        return replace(self, low=-self.high, high=-self.low) if is_mirrored else self

    def at(self, fraction: float) -> float:
        """Interpolates between `low` and `high`, on this range's scale.

        Args:
            fraction: The fraction of the way from `low` to `high`.

        Returns:
            The number at that fraction.
        """
        margin = 0.5 * self.integer
        low, high = self.low - margin, self.high + margin
        number = low * (high / low) ** fraction if self.log else low + fraction * (high - low)
        number = min(max(number, self.low), self.high)
        return round(number) if self.integer else float(number)

    def share(self, number: float) -> float:
        """Locates a number in the range. This is the inverse of `at`.

        Args:
            number: A number in the range.

        Returns:
            Its fraction of the way from `low` to `high`, on this range's scale.
        """
        margin = 0.5 * self.integer
        low, high = self.low - margin, self.high + margin
        if self.log:
            return math.log(number / low) / math.log(high / low)
        return (number - low) / (high - low)

    def __repr__(self) -> str:
        flags = "".join(f", {flag}=True" for flag in ("log", "integer") if getattr(self, flag))
        return f"Range({self.low!r}, {self.high!r}{flags})"


@dataclass(frozen=True, init=False)
class Choice:
    """A searched choice among several options: numbers, strings, kernels or anything else.

    A study records the option's label. Numbers and strings are their own labels, and other options
    are numbered.

    Args:
        options: A list of options, or a mapping from labels of your own to options.

    Attributes:
        labels: The label of each option.

    Raises:
        InputError: If there are no options, or one is listed twice.

    Examples:
        >>> Choice([64, 128]).labels
        (64, 128)
        >>> Choice({"small": [32], "large": [64, 64]})["large"]
        [64, 64]
    """

    options: tuple[Any, ...]
    labels: tuple[Label, ...]

    def __init__(self, options: Sequence[Any] | Mapping[Any, Any]) -> None:
        if isinstance(options, str) or not isinstance(options, Sequence | Mapping) or not options:
            raise InputError(f"Choice needs a list or a mapping of options, got {options!r}.")
        if isinstance(options, Mapping):
            labels, options = tuple(str(label) for label in options), tuple(options.values())
        else:
            labels = _default_labels(options)
        if len(set(labels)) < len(labels):
            raise InputError(f"Choice lists an option twice: {list(labels)}.")
        object.__setattr__(self, "options", tuple(options))
        object.__setattr__(self, "labels", labels)

    def __getitem__(self, label: Label) -> Any:
        return self.options[self.labels.index(label)]

    def __hash__(self) -> int:
        return hash(self.labels)

    @property
    def given(self) -> list[Any] | dict[Label, Any]:
        """The options as the constructor takes them."""
        if self.labels == _default_labels(self.options):
            return list(self.options)
        return dict(zip(self.labels, self.options, strict=True))

    def __repr__(self) -> str:
        return f"Choice({self.given!r})"


def _default_labels(options: Sequence[Any]) -> tuple[Any, ...]:
    plain = all(isinstance(option, Label) for option in options)
    return tuple(options if plain else range(len(options)))


Parameter = Range | Choice

# A field that takes a float, a Range or a Choice, and is a float by the time it is used.
Tunable = Any


def extremes(value: Tunable) -> list[Any]:
    """The values that bound `value`: a range's ends, a choice's options, or the value itself."""
    if isinstance(value, Range):
        return [value.low, value.high]
    if isinstance(value, Choice):
        return [end for option in value.options for end in extremes(option)]
    return [value]


def check_number(
    name: str,
    value: Tunable,
    *,
    low: float = -math.inf,
    high: float = math.inf,
    above: float = -math.inf,
    integer: bool = False,
    optional: bool = False,
) -> None:
    """Refuse a number, or a range or choice of numbers, that is not finite or not in bounds."""
    if integer and isinstance(value, Range) and not value.integer:
        raise InputError(f"{name} must be a whole number, so give {value!r} integer=True.")
    for number in extremes(value):
        if optional and number is None:
            continue
        _check_one(name, number, integer=integer)
        for broken, rule in (
            (number < low, f"at least {low:g}"),
            (number > high, f"at most {high:g}"),
            (number <= above, f"above {above:g}"),
        ):
            if broken:
                raise InputError(f"{name} must be {rule}, got {value!r}.")


def check_count(name: str, value: object, *, low: int = 1) -> None:
    """Refuse anything but a fixed whole number of at least `low`."""
    if isinstance(value, Parameter):
        raise InputError(f"{name} is never searched: give a whole number, not {value!r}.")
    check_number(name, value, low=low, integer=True)


def check_flag(name: str, value: object) -> None:
    """Refuse anything but True and False."""
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, got {value!r}.")


def check_function(name: str, value: object, *, optional: bool = False) -> None:
    """Refuse anything but a function, None if it is `optional`, or a choice of those."""
    if not all(callable(option) or (optional and option is None) for option in extremes(value)):
        raise InputError(f"{name} must be a function, got {value!r}.")


def _check_one(name: str, number: Any, *, integer: bool) -> None:
    kind = Integral if integer else Real
    if isinstance(number, bool) or not isinstance(number, kind) or not math.isfinite(number):
        wanted = "a whole number" if integer else "a finite number"
        raise InputError(f"{name} must be {wanted}, got {number!r}.")
