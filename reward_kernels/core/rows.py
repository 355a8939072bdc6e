"""Flattening observations and actions to rows of numbers."""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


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


def flatten_columns(batch: Any, dtype: DTypeLike = np.float32) -> np.ndarray:
    """`flatten` of each copy's observation in a vector env's batch, as the rows of a matrix.

    >>> flatten_columns({"where": np.array([1, 2]), "fuel": np.array([[0.5], [0.25]])}).tolist()
    [[0.5, 1.0], [0.25, 2.0]]
    """
    if isinstance(batch, np.ndarray) and batch.dtype.kind in "biuf":
        return batch.reshape(len(batch), -1).astype(dtype)
    if isinstance(batch, Mapping):
        batch = tuple(batch[key] for key in sorted(batch))
    elif isinstance(batch[0], str):  # Texts are batched as a tuple with one for each copy.
        return flatten_batch(batch, dtype)
    return np.concatenate([flatten_columns(part, dtype) for part in batch], axis=1)
