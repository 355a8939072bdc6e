"""A table of network inputs: observations or states, checked, normalised and indexed."""

from typing import NamedTuple, Self

import numpy as np

from reward_kernels.core.errors import NotFiniteError
from reward_kernels.learners.ppo.compiling import compiled, inlined
from reward_kernels.learners.ppo.normalization import Moments, add_sample, scaled

# A row is sparse if at most one entry in this many is not zero. Denser rows are quicker as tiles.
_SPARSITY = 8


class InputTable(NamedTuple):
    """Rows as the network sees them, with the nonzero columns of the sparse ones."""

    rows: np.ndarray
    counts: np.ndarray  # How many entries of each row are not zero.
    columns: np.ndarray  # Their columns, where they all fit.
    normalized: np.ndarray  # Whether each column is normalised. Empty if none is.
    moments: Moments

    @classmethod
    def empty(cls, capacity: int, normalized: np.ndarray, moments: Moments) -> Self:
        """A table with room for `capacity` rows, which updates `moments` in place."""
        width = len(moments.mean)
        return cls(
            np.zeros((capacity, width), np.float32),
            np.zeros(capacity, np.int32),
            np.zeros((capacity, width // _SPARSITY), np.int32),
            normalized if normalized.any() else np.zeros(0, bool),
            moments,
        )


@compiled
def store(inputs: InputTable, start: int, batch: np.ndarray, learn: bool) -> bool:
    """Write `batch` from row `start`, after adding it to the statistics if `learn` is set.

    Returns False, having changed nothing, if an entry is not finite.
    """
    size, width = batch.shape
    finite = 0
    for i in range(size):
        for j in range(width):
            finite += abs(batch[i, j]) < np.inf
    if finite < batch.size:
        return False
    normalized, (mean, var, _) = inputs.normalized, inputs.moments
    if learn and len(normalized):
        for i in range(size):
            add_sample(inputs.moments, batch[i])
    for i in range(size):
        raw, row, columns = batch[i], inputs.rows[start + i], inputs.columns[start + i]
        if len(normalized):
            for j in range(width):
                value = scaled(raw[j] - mean[j], var[j])
                row[j] = value if normalized[j] else raw[j]
        else:
            for j in range(width):
                row[j] = raw[j]
        count = 0
        for j in range(width):
            count += row[j] != 0
        inputs.counts[start + i] = count
        if count <= len(columns):
            j = 0
            for found in range(count):
                while row[j] == 0:
                    j += 1
                columns[found] = j
                j += 1
    return True


@inlined
def are_sparse(inputs: InputTable, rows: np.ndarray) -> bool:
    """Whether `inputs.columns` lists every nonzero entry of these rows."""
    most = 0
    for row in rows:
        most = max(most, inputs.counts[row])
    return most <= inputs.columns.shape[1]


def not_finite(name: str, batch: np.ndarray) -> NotFiniteError:
    """The error for a batch that `store` refused."""
    row, column = np.argwhere(~np.isfinite(batch))[0]
    return NotFiniteError(
        f"The environment returned a NaN or infinite {name}: entry {column} of the flattened "
        f"{name} is {batch[row, column]} as a float32. PPO needs finite numbers."
    )
