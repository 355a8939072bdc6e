"""A candidate term with its reason, in numbers that are short enough to read."""

from typing import Any, NamedTuple

from reward_kernels.core.parameters import Range
from reward_kernels.rewards.term import Term


class CandidateTerm(NamedTuple):
    """A term under its name, and a sentence that says what it is."""

    name: str
    term: Term
    why: str


def rounded(number: Any) -> float:
    """`number` to four significant digits."""
    return float(f"{number:.4g}") + 0.0


def sizes(unit: float, low: float, high: float) -> Range:
    """From `low` to `high` times `unit`, on a log scale."""
    return Range(rounded(low * unit), rounded(high * unit), log=True)


def span(unit: float, low: float, high: float) -> Range:
    """From `low` to `high` times `unit`, evenly. `unit` may be negative."""
    ends = rounded(low * unit), rounded(high * unit)
    return Range(min(ends), max(ends))
