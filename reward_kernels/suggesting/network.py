"""A small network of an observation, as a value that holds its weights, and how one is fitted."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.core.parameters import check_count
from reward_kernels.core.rows import flatten, flatten_columns
from reward_kernels.core.values import Value
from reward_kernels.rewards.steps import State

_HIDDEN = (32, 32)
_UPDATES, _BATCH, _LEARNING_RATE, _WEIGHT_DECAY = 1500, 128, 3e-3, 0.1
_CHECK_EVERY, _MOST_CHECKED = 50, 4000


class Network(Value, stored_as="suggesting.Network"):
    """A function of a state: a ReLU network of some entries of the observation, from 0 to 1.

    Args:
        entries: Which entries of the flattened observation it reads.
        layers: Each layer's matrix, row by row, as numbers between spaces. A layer has a row for
            each of its inputs and then one of biases. The last has one column.

    Raises:
        InputError: If the layers do not fit together.

    Examples:
        >>> near = Network([0, 1], ["1 -1  -1 1  0 0", "-0.5 -0.5 1"])  # 1 − |a − b| / 2
        >>> near(State((3, 2), {}))
        0.5
    """

    reads = State
    batched = True

    entries: tuple[int, ...]
    layers: tuple[str, ...]

    def check(self) -> None:
        if not isinstance(self.entries, tuple):
            raise InputError(f"entries must be a list of whole numbers, got {self.entries!r}.")
        for entry in self.entries:
            check_count("An entry", entry, low=0)
        try:
            is_whole = self._matrices[-1].shape[1] == 1
        except (AttributeError, IndexError, TypeError, ValueError):
            is_whole = False
        if not is_whole:
            raise InputError(
                f"layers must be texts of numbers that lead from {len(self.entries)} entries to 1."
            )

    @cached_property
    def _matrices(self) -> list[np.ndarray]:
        matrices, inputs = [], len(self.entries)
        for text in self.layers:
            matrices.append(np.array(text.split(), float).reshape(inputs + 1, -1))
            inputs = matrices[-1].shape[1]
        return matrices

    @cached_property
    def _entries(self) -> np.ndarray:
        return np.array(self.entries, np.intp)

    def __call__(self, state: State) -> Any:
        rows = (flatten_columns if state.is_batch else flatten)(state.obs, float)
        try:
            inputs = rows.take(self._entries, axis=-1)
        except IndexError:
            raise InputError(
                f"its network reads entry {max(self.entries)} of the observation, which has only "
                f"{rows.shape[-1]} entries. Fit it to the observations of the env that is shaped."
            ) from None
        output = _activations(self._matrices, inputs)[-1]
        return output[:, 0].clip(0, 1) if state.is_batch else min(max(output.item(), 0.0), 1.0)

    def __repr__(self) -> str:
        sizes = ", ".join(str(matrix.shape[1]) for matrix in self._matrices)
        return f"Network(<{len(self.entries)} entries; layers of {sizes}>)"


def fitted(
    entries: Sequence[int],
    x: np.ndarray,
    y: np.ndarray,
    emphasis: np.ndarray,
    held: np.ndarray,
    seed: int,
) -> tuple[Network, float]:
    """A network for `y`, by least squares with AdamW, and the variance that it explains.

    Args:
        entries: Which entry each column of `x` is.
        y: A target from 0 to 1 for each row.
        emphasis: How much each row counts.
        held: The rows that are not fitted. They choose when to stop, and measure the fit.
    """
    rng, varied = np.random.default_rng(seed), np.flatnonzero(np.ptp(x, axis=0))
    centre, scale = x[:, varied].mean(axis=0, dtype=float), x[:, varied].std(axis=0, dtype=float)
    # An entry that hardly ever changes is not blown up.
    scale = np.maximum(scale, np.ptp(x[:, varied], axis=0) / 6)
    z, y = ((x[:, varied] - centre) / scale).astype(np.float32), y.astype(np.float32)

    def drawn(rows: np.ndarray, size: Any) -> np.ndarray:
        return rng.choice(np.flatnonzero(rows), size, p=emphasis[rows] / emphasis[rows].sum())

    checked, batches = drawn(held, _MOST_CHECKED), drawn(~held, (_UPDATES, _BATCH))
    matrices = [
        (rng.normal(size=(inputs + 1, outputs)) / np.sqrt(3 * inputs + 3)).astype(np.float32)
        for inputs, outputs in itertools.pairwise((len(varied), *_HIDDEN, 1))
    ]
    moments = [np.zeros((2, *matrix.shape), np.float32) for matrix in matrices]
    least, best = np.inf, matrices
    for update, rows in enumerate(batches, start=1):
        gradients = _gradients(matrices, z[rows], y[rows])
        for matrix, (mean, square), gradient in zip(matrices, moments, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            step = mean / (1 - 0.9**update) / (np.sqrt(square / (1 - 0.999**update)) + 1e-8)
            matrix -= _LEARNING_RATE * (step + _WEIGHT_DECAY * matrix)
        if not update % _CHECK_EVERY:
            error = np.mean((_activations(matrices, z[checked])[-1][:, 0] - y[checked]) ** 2)
            if error < least:
                least, best = error, [matrix.astype(float) for matrix in matrices]
    # The first layer takes in the standardisation, so that it reads the entries as they are.
    best[0][:-1] /= scale[:, None]
    best[0][:-1] = np.vectorize(_short, otypes=[float])(best[0][:-1])
    best[0][-1] -= centre @ best[0][:-1]
    layers = [" ".join(f"{number:.7g}" for number in matrix.flat) for matrix in best]
    network = Network(tuple(entries[column] for column in varied.tolist()), tuple(layers))
    return network, float(1 - least / spread) if (spread := y[checked].var()) else 0.0


def _short(number: float) -> float:
    return float(f"{number:.3g}")


def _activations(matrices: Sequence[np.ndarray], x: np.ndarray) -> list[np.ndarray]:
    """The input of each layer, and then the output."""
    values = [x]
    for matrix in matrices[:-1]:
        values.append(np.maximum(values[-1] @ matrix[:-1] + matrix[-1], 0))
    return [*values, values[-1] @ matrices[-1][:-1] + matrices[-1][-1]]


def _gradients(matrices: Sequence[np.ndarray], x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    """Those of half the mean squared error, by backpropagation."""
    *inputs, output = _activations(matrices, x)
    error, gradients = (output - y[:, None]) / len(y), []
    for matrix, values in zip(reversed(matrices), reversed(inputs), strict=True):
        gradients.append(np.vstack([values.T @ error, error.sum(axis=0)]))
        error = (error @ matrix[:-1].T) * (values > 0)
    return gradients[::-1]
