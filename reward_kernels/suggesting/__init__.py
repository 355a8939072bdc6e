"""Proposing a reward from an env alone. These are the values that a suggested reward holds."""

from reward_kernels.suggesting.network import Network
from reward_kernels.suggesting.readers import Distance, GoalDistance, GridCell, Hops, Risk
from reward_kernels.suggesting.stored_readers import (
    Agreed,
    Entry,
    Failed,
    Quadratic,
    Region,
    Unmoved,
)
from reward_kernels.suggesting.suggestion import Suggestion

__all__ = [
    "Agreed",
    "Distance",
    "Entry",
    "Failed",
    "GoalDistance",
    "GridCell",
    "Hops",
    "Network",
    "Quadratic",
    "Region",
    "Risk",
    "Suggestion",
    "Unmoved",
]
