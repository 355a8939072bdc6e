"""A multilayer perceptron: its forward and backward passes over a chunk of rows.

All networks of a model keep their weights in one vector, so that clipping and Adam are one loop
each. A layer is a padded matrix with a row per input, followed by a row of biases. The padding
has no gradient, so it stays zero.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from reward_kernels.learners.ppo.compiling import inner, inner_view
from reward_kernels.learners.ppo.inputs import Inputs, are_sparse
from reward_kernels.learners.ppo.matrices import (
    TILE_COLUMNS,
    TILE_ROWS,
    add_product,
    aligned_zeros,
    transpose,
)

# Batches pass through in chunks of this many rows, whose activations stay in the cache.
CHUNK = 64

# The columns of `Network.layers`. HEIGHT and WIDTH are INPUTS and OUTPUTS with their padding.
START, INPUTS, OUTPUTS, HEIGHT, WIDTH = range(5)

# tanh(x) = x P(x²) / Q(x²): a minimax fit on [-9, 9], beyond which tanh is ±1 in float32.
_P = tuple(np.float32([0.133839804, 0.0034989962, 2.06612647e-05, 1.3419825e-08]))
_Q = tuple(np.float32([0.467173019, 0.0258902068, 0.000329103858, 7.8047306e-07]))
_ZERO, _ONE, _SATURATED = np.float32([0, 1, 9])


class Network(NamedTuple):
    """Where each layer lies in the weight vector, and the work space of one chunk."""

    layers: np.ndarray
    relu: bool
    batch: np.ndarray  # The chunk's inputs, unless they are sparse.
    activations: np.ndarray  # Each layer's outputs.
    deltas: np.ndarray  # The loss's derivatives by each layer's outputs, before the activation.

    @classmethod
    def of(cls, sizes: Sequence[int], relu: bool, start: int) -> Self:
        """A network of these sizes, from input to output, whose weights begin at `start`."""
        layers: list[tuple[int, ...]] = []
        for inputs, outputs in pairwise(sizes):
            height = inputs + -inputs % (TILE_COLUMNS if layers else TILE_ROWS)
            width = outputs + -outputs % TILE_COLUMNS
            layers.append((start, inputs, outputs, height, width))
            start += (height + 1) * width
        table = np.array(layers, np.int64)
        space = len(table), CHUNK * table[:, WIDTH].max()
        batch = aligned_zeros(CHUNK, table[0, HEIGHT])
        return cls(table, relu, batch, aligned_zeros(*space), aligned_zeros(*space))

    def end(self) -> int:
        """The position after this network's last weight."""
        start, _, _, height, width = self.layers[-1].tolist()
        return start + (height + 1) * width

    def views(self, weights: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each layer's weight and bias in the shapes of `torch.nn.Linear`, as views."""
        views = []
        for start, inputs, outputs, height, width in self.layers:
            block = weights[start : start + (height + 1) * width].reshape(-1, width)
            views.append((block[:inputs, :outputs].T, block[height, :outputs]))
        return views


@inner_view
def forward(network: Network, weights: np.ndarray, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    """The padded outputs for at most `CHUNK` rows of `inputs`, valid until the next pass."""
    layers, size = network.layers, len(rows)
    below = network.batch
    sparse = are_sparse(inputs, rows)
    if not sparse:
        for i in range(size):
            _copy(below[i], inputs.rows[rows[i]])
    for index in range(len(layers)):
        layer = layers[index]
        matrix, bias = _parameters(weights, layer)
        out = _chunk(network.activations[index], size, layer[WIDTH])
        for i in range(len(out)):
            _copy(out[i], bias)
        if index == 0 and sparse:
            for i, row in enumerate(rows):
                for column in inputs.columns[row, : inputs.counts[row]]:
                    _add_scaled(out[i], inputs.rows[row, column], matrix[column])
        else:
            add_product(out, below, matrix, layer[INPUTS])
        if index < len(layers) - 1:
            _activate(network.activations[index, : size * layer[WIDTH]], network.relu)
        below = out
    return below


@inner_view
def output_deltas(network: Network, size: int) -> np.ndarray:
    """A matrix of zeros, to be filled with the loss's derivatives by the outputs."""
    return _cleared_chunk(network.deltas[-1], size, network.layers[-1, WIDTH])


@inner
def transpose_layers(network: Network, weights: np.ndarray, transposed: np.ndarray) -> None:
    """Prepare `transposed` for `backward`, after the weights have changed."""
    for index in range(1, len(network.layers)):
        layer = network.layers[index]
        transpose(
            _matrix(transposed[layer[START] :], layer[WIDTH], layer[HEIGHT]),
            _parameters(weights, layer)[0],
        )


@inner
def backward(
    network: Network, transposed: np.ndarray, gradient: np.ndarray, inputs: Inputs, rows: np.ndarray
) -> None:
    """Backpropagate `output_deltas` through the last forward pass, and add to `gradient`."""
    size = len(rows)
    for index in range(len(network.layers) - 1, -1, -1):
        layer = network.layers[index]
        height, width = layer[HEIGHT], layer[WIDTH]
        matrix, bias = _parameters(gradient, layer)
        delta = _chunk(network.deltas[index], size, width)
        for i in range(size):
            _add_scaled(bias, _ONE, delta[i])
        if index > 0:
            activations, deltas = network.activations[index - 1], network.deltas[index - 1]
            add_product(matrix, _chunk(activations, size, height).T, delta, size)
            flipped = _matrix(transposed[layer[START] :], width, height)
            add_product(_cleared_chunk(deltas, size, height), delta, flipped, layer[OUTPUTS])
            _apply_slopes(deltas[: size * height], activations, network.relu)
        elif are_sparse(inputs, rows):
            for i, row in enumerate(rows):
                for column in inputs.columns[row, : inputs.counts[row]]:
                    _add_scaled(matrix[column], inputs.rows[row, column], delta[i])
        else:
            add_product(matrix, network.batch.T, delta, size)


@inner
def _activate(values: np.ndarray, relu: bool) -> None:
    if relu:
        for i in range(len(values)):
            values[i] = max(values[i], _ZERO)
        return
    # The C library's tanh does not vectorise, and would take longer than the matrix products.
    for i in range(len(values)):
        x = min(max(values[i], -_SATURATED), _SATURATED)
        s = x * x
        p = _ONE + s * (_P[0] + s * (_P[1] + s * (_P[2] + s * _P[3])))
        q = _ONE + s * (_Q[0] + s * (_Q[1] + s * (_Q[2] + s * _Q[3])))
        values[i] = min(max(x * p / q, -_ONE), _ONE)


@inner
def _apply_slopes(deltas: np.ndarray, activations: np.ndarray, relu: bool) -> None:
    for i in range(len(deltas)):
        y = activations[i]
        deltas[i] *= np.float32(y > 0) if relu else _ONE - y * y


@inner
def _parameters(vector: np.ndarray, layer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    block = _matrix(vector[layer[START] :], layer[HEIGHT] + 1, layer[WIDTH])
    return block[:-1], block[-1]


@inner_view
def _chunk(memory: np.ndarray, size: int, width: int) -> np.ndarray:
    return _matrix(memory, size + -size % TILE_ROWS, width)


@inner_view
def _cleared_chunk(memory: np.ndarray, size: int, width: int) -> np.ndarray:
    chunk = _chunk(memory, size, width)
    for i in range(chunk.size):
        memory[i] = 0
    return chunk


@inner_view
def _matrix(memory: np.ndarray, height: int, width: int) -> np.ndarray:
    return memory[: height * width].reshape(height, width)


@inner
def _copy(out: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(values)):
        out[i] = values[i]


@inner
def _add_scaled(out: np.ndarray, factor: float, values: np.ndarray) -> None:
    for i in range(len(values)):
        out[i] += factor * values[i]
