"""Taking nested spaces apart."""

from typing import Any

from gymnasium import spaces


def leaves(space: Any) -> list[Any]:
    """The parts of a Tuple or Dict space, at any depth and in order; any other space, alone."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return [leaf for part in parts for leaf in leaves(part)]
    return [space]
