"""A multilayer perceptron: its forward and backward passes over a chunk of rows.

All networks of a model keep their weights in one vector, so that clipping and Adam are one loop
each. A layer is a padded matrix with a row per input, followed by a row of biases. The padding
has no gradient, so it stays zero.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from reward_kernels.learners.ppo.compiling import inlined, inlined_view, inner
from reward_kernels.learners.ppo.inputs import InputTable, are_sparse
from reward_kernels.learners.ppo.matrices import (
    TILE_ROWS,
    add_rows,
    aligned_zeros,
    as_matrix,
    multiply_add,
    padded_width,
    transpose,
)

# Batches pass through in chunks of this many rows, whose activations stay in the cache.
CHUNK = 64

# The columns of `Perceptron.layers`. HEIGHT and WIDTH are INPUTS and OUTPUTS with their padding.
START, INPUTS, OUTPUTS, HEIGHT, WIDTH = range(5)

# tanh(x) = x P(x²) / Q(x²): a minimax fit on [-9, 9], beyond which tanh is ±1 in float32.
_P = tuple(np.array([0.133839804, 0.0034989962, 2.06612647e-05, 1.3419825e-08], np.float32))
_Q = tuple(np.array([0.467173019, 0.0258902068, 0.000329103858, 7.8047306e-07], np.float32))
_ZERO, _ONE, _SATURATED = np.array([0, 1, 9], np.float32)


class Perceptron(NamedTuple):
    """Where each layer lies in the weight vector, and the work space of one chunk."""

    layers: np.ndarray
    relu: bool
    batch: np.ndarray  # The chunk's inputs, unless they are sparse.
    activations: np.ndarray  # Each layer's outputs.
    deltas: np.ndarray  # The loss's derivatives by each layer's outputs, before the activation.
    zeros: np.ndarray  # A row of the widest layer.

    @classmethod
    def of(cls, sizes: Sequence[int], relu: bool, start: int) -> Self:
        """A network of these sizes, from input to output, whose weights begin at `start`."""
        layers: list[tuple[int, ...]] = []
        for inputs, outputs in pairwise(sizes):
            height = padded_width(inputs) if layers else inputs + -inputs % TILE_ROWS
            width = padded_width(outputs)
            layers.append((start, inputs, outputs, height, width))
            start += (height + 1) * width
        table = np.array(layers, np.int64)
        widest = table[:, WIDTH].max()
        activations, deltas = aligned_zeros(2, len(table), CHUNK * widest)
        batch = aligned_zeros(CHUNK, table[0, HEIGHT])
        return cls(table, relu, batch, activations, deltas, aligned_zeros(widest))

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


@inner
def forward(network: Perceptron, weights: np.ndarray, inputs: InputTable, rows: np.ndarray) -> None:
    """Compute `outputs` for at most `CHUNK` rows of `inputs`."""
    size, below = len(rows), network.batch
    for index in range(len(network.layers)):
        layer = network.layers[index]
        matrix, bias = _parameters(weights, layer)
        out = as_matrix(network.activations[index], CHUNK, layer[WIDTH])
        if index == 0 and are_sparse(inputs, rows):
            for i, row in enumerate(rows):
                _copy(out[i], bias)
                for column in inputs.columns[row, : inputs.counts[row]]:
                    _add_scaled(out[i], inputs.rows[row, column], matrix[column])
        else:
            if index == 0:
                for i, row in enumerate(rows):
                    _copy(below[i], inputs.rows[row])
            multiply_add(out, below, matrix, bias, (size, layer[INPUTS], layer[OUTPUTS]))
        if index < len(network.layers) - 1:
            _activate(network.activations[index, : size * layer[WIDTH]], network.relu)
        below = out


@inlined_view
def outputs(network: Perceptron) -> np.ndarray:
    """The padded result of the last forward pass."""
    return as_matrix(network.activations[-1], CHUNK, network.layers[-1, WIDTH])


@inlined_view
def output_deltas(network: Perceptron) -> np.ndarray:
    """Where `backward` reads the loss's derivatives by the outputs. Leave the padding zero."""
    return as_matrix(network.deltas[-1], CHUNK, network.layers[-1, WIDTH])


@inner
def transpose_layers(network: Perceptron, weights: np.ndarray, transposed: np.ndarray) -> None:
    """Prepare `transposed` for `backward`, after the weights have changed."""
    for index in range(1, len(network.layers)):
        layer = network.layers[index]
        flipped = as_matrix(transposed[layer[START] :], layer[WIDTH], layer[HEIGHT])
        transpose(flipped, _parameters(weights, layer)[0])


@inner
def backward(
    network: Perceptron,
    transposed: np.ndarray,
    gradient: np.ndarray,
    inputs: InputTable,
    rows: np.ndarray,
) -> None:
    """Backpropagate `output_deltas` through the last forward pass, and add to `gradient`."""
    size = len(rows)
    for index in range(len(network.layers) - 1, -1, -1):
        layer = network.layers[index]
        fan_in, fan_out, height, width = layer[INPUTS], layer[OUTPUTS], layer[HEIGHT], layer[WIDTH]
        matrix, bias = _parameters(gradient, layer)
        delta = as_matrix(network.deltas[index], CHUNK, width)
        add_rows(bias, delta[:size])
        if index > 0:
            activations, deltas = network.activations[index - 1], network.deltas[index - 1]
            below = as_matrix(activations, CHUNK, height)
            multiply_add(matrix, below.T, delta, matrix, (fan_in, size, fan_out))
            flipped = as_matrix(transposed[layer[START] :], width, height)
            delta_below = as_matrix(deltas, CHUNK, height)
            multiply_add(delta_below, delta, flipped, network.zeros, (size, fan_out, fan_in))
            _apply_slopes(deltas[: size * height], activations, network.relu)
        elif are_sparse(inputs, rows):
            for i, row in enumerate(rows):
                for column in inputs.columns[row, : inputs.counts[row]]:
                    _add_scaled(matrix[column], inputs.rows[row, column], delta[i])
        else:
            multiply_add(matrix, network.batch.T, delta, matrix, (fan_in, size, fan_out))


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


@inlined
def _parameters(vector: np.ndarray, layer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    block = as_matrix(vector[layer[START] :], layer[HEIGHT] + 1, layer[WIDTH])
    return block[:-1], block[-1]


@inlined
def _copy(out: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(values)):
        out[i] = values[i]


@inlined
def _add_scaled(out: np.ndarray, factor: float, values: np.ndarray) -> None:
    for i in range(len(values)):
        out[i] += factor * values[i]
