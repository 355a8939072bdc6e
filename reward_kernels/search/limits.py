"""Constraints: conditions that a study's best candidate must be shown to meet."""

from collections.abc import Mapping
from typing import Any

from reward_kernels.core.errors import InputError, unknown
from reward_kernels.core.parameters import check_number
from reward_kernels.core.values import Value
from reward_kernels.search.objectives import as_objectives


class Limit(Value):
    """A bound on the mean of an objective over training runs, for `tune`'s `constraints`.

    Args:
        objective: The measure to bound: anything that `objectives` takes. Its direction is ignored.
        at_least: The lowest mean that is allowed.
        at_most: The highest mean that is allowed.

    Raises:
        InputError: If there is no bound, or no number lies within both.

    Examples:
        >>> print(Limit("final_length", at_most=20))
        final_length at most 20
    """

    objective: Any
    at_least: float | None = None
    at_most: float | None = None

    def check(self) -> None:
        if isinstance(self.objective, tuple):
            raise InputError(f"A Limit bounds one objective, got {self.objective!r}.")
        object.__setattr__(self, "objective", *as_objectives(self.objective))
        if self.parameters():
            raise InputError(f"A Limit is never searched, got {self!r}.")
        if not self.bounds:
            raise InputError(f"The Limit on {self.objective.label} needs at_least or at_most.")
        for sign, bound in self.bounds:
            check_number("at_most" if sign > 0 else "at_least", bound)
        if self.at_least is not None and self.at_most is not None and self.at_least > self.at_most:
            raise InputError(f"Nothing can meet the limit {self}.")

    @property
    def bounds(self) -> list[tuple[int, float]]:
        """Each bound with its sign: a value x breaks it where ``sign * (x - bound)`` is above 0."""
        both = (-1, self.at_least), (1, self.at_most)
        return [(sign, bound) for sign, bound in both if bound is not None]

    def __str__(self) -> str:
        words = (f"at {'most' if sign > 0 else 'least'} {bound:g}" for sign, bound in self.bounds)
        return f"{self.objective.label} {' and '.join(words)}"


def as_limits(given: Any) -> tuple[Limit, ...]:
    """Limits from one or several `Limit`s, or tables of their arguments."""
    return tuple(map(_as_limit, given if isinstance(given, tuple | list) else [given]))


def _as_limit(given: Any) -> Limit:
    if isinstance(given, Limit):
        return given
    if not isinstance(given, Mapping):
        raise InputError(f"A constraint is a Limit(objective, at_most=...), got {given!r}.")
    for key in given.keys() - Limit.__dataclass_fields__.keys():
        raise unknown("constraint key", key, Limit.__dataclass_fields__)
    return Limit(**{"objective": None, **given})
