"""Proposing a reward from an env alone. These are the values that a suggested reward holds."""

from reward_kernels.suggesting.readers import (
    Agreed,
    Distance,
    Entry,
    Failed,
    Hops,
    Quadratic,
    Region,
    Risk,
    Unmoved,
)
from reward_kernels.suggesting.suggestion import Suggestion

__all__ = [
    "Agreed",
    "Distance",
    "Entry",
    "Failed",
    "Hops",
    "Quadratic",
    "Region",
    "Risk",
    "Suggestion",
    "Unmoved",
]
