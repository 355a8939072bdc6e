"""Taking nested spaces apart, and flattening their values to rows of numbers."""

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import DTypeLike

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


def flatten(obs: Any, dtype: DTypeLike = np.float32) -> np.ndarray:
    """An observation's numbers in one new row: a dict's by sorted key, and a text as its checksum.

    A discrete value is one number, not a one-hot vector. Saved rewards refer to entries by their
    positions in this row, so the order must not change.

    >>> flatten({"where": (1, 2), "fuel": np.array([0.5])}).tolist()
    [0.5, 1.0, 2.0]
    """
    if type(obs) is not np.ndarray:
        if isinstance(obs, Mapping):
            obs = [obs[key] for key in sorted(obs)]
        if isinstance(obs, tuple | list) and obs:
            return np.concatenate([flatten(part, dtype) for part in obs])
        if isinstance(obs, str):
            obs = zlib.crc32(obs.encode()) % 2**24  # The most that a float32 holds exactly.
    return np.array(obs, dtype).ravel()


def flatten_batch(batch: Sequence[Any], dtype: DTypeLike = np.float32) -> np.ndarray:
    """`flatten` of each of one or more observations of the same space, as the rows of a matrix.

    >>> flatten_batch([(1, {"fuel": 0.5}), (2, {"fuel": 0.25})]).tolist()
    [[1.0, 0.5], [2.0, 0.25]]
    """
    first = batch[0]
    if isinstance(first, Mapping | tuple | list) and first:
        keys = sorted(first) if isinstance(first, Mapping) else range(len(first))
        return np.hstack([flatten_batch([obs[key] for obs in batch], dtype) for key in keys])
    if isinstance(first, str | Mapping):
        batch = [flatten(obs) for obs in batch]
    return np.array(batch, dtype).reshape(len(batch), -1)
