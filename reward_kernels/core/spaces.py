"""Taking nested spaces apart."""

import math
from typing import Any

from gymnasium import spaces

_NUMERIC = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary | spaces.Box


def leaves(space: Any) -> list[Any]:
    """The parts of a Tuple or Dict space, at any depth and in order; any other space, alone."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return [leaf for part in parts for leaf in leaves(part)]
    return [space]


def is_numeric(space: Any) -> bool:
    """Whether `space` holds a fixed count of numbers, and nothing else."""
    return all(isinstance(leaf, _NUMERIC) for leaf in leaves(space))


def has_fixed_size(space: Any) -> bool:
    """Whether Gymnasium can flatten `space` to an array."""
    try:
        return bool(space.is_np_flattenable)
    except NotImplementedError:  # A space of an env's own, such as MiniGrid's missions.
        return False


def is_text(space: Any) -> bool:
    """Whether `space` holds a string, as Gymnasium's `Text` and MiniGrid's missions do."""
    return getattr(getattr(space, "dtype", None), "kind", None) == "U"


def width(space: Any) -> int:
    """The length of the row that `flatten` makes from a value of a space of numbers and texts."""
    return sum(1 if is_text(leaf) else math.prod(leaf.shape) for leaf in leaves(space))
