"""PPO's loss on a minibatch, and its gradient (Schulman et al. 2017, in SB3's form)."""

import math
from typing import NamedTuple

import numpy as np

from reward_kernels.learners.ppo.compiling import compiled, inner
from reward_kernels.learners.ppo.distributions import Distribution, evaluate
from reward_kernels.learners.ppo.inputs import InputTable
from reward_kernels.learners.ppo.network import (
    CHUNK,
    Perceptron,
    backward,
    forward,
    output_deltas,
    outputs,
    transpose_layers,
)
from reward_kernels.learners.ppo.policy import Decisions

# Smaller derivatives change no weight. Their products would be denormal, which is very slow.
NEGLIGIBLE = np.float32(1e-18)


class TrainingBatch(NamedTuple):
    """A finished rollout."""

    decisions: Decisions
    states: InputTable  # The critic's inputs.
    values: np.ndarray
    advantages: np.ndarray
    rows: np.ndarray  # The rows to train on. The others only provided a value.


class Parameters(NamedTuple):
    """A model's weight vector, and two more of the same layout."""

    weights: np.ndarray
    transposed: np.ndarray
    gradient: np.ndarray


@compiled
def policy_loss(
    actor: Perceptron,
    parameters: Parameters,
    distribution: Distribution,
    table: Decisions,
    advantages: np.ndarray,
    minibatch: np.ndarray,
    normalize_advantage: bool,
    clip_range: float,
    ent_coef: float,
) -> tuple[float, float]:
    """Add the gradient of −mean(min(ρ A, clip(ρ) A) + ent_coef × entropy), with ρ = π / π_old.

    Returns that loss, and the approximate KL divergence from the old policy.
    """
    weights, transposed, gradient = parameters
    size, slopes, width = len(minibatch), distribution.slopes, distribution.edges[-1]
    mean, std = 0.0, 1.0
    if normalize_advantage and size > 1:
        mean, std = _mean_and_std(advantages, minibatch)
    loss = kl = 0.0
    transpose_layers(actor, weights, transposed)
    for first in range(0, size, CHUNK):
        rows = minibatch[first : first + CHUNK]
        forward(actor, weights, table.observations, rows)
        logits, deltas = outputs(actor), output_deltas(actor)
        for i, row in enumerate(rows):
            mask, action = table.masks[row], table.actions[row]
            log_prob, entropy = evaluate(distribution, logits[i], weights, mask, action)
            advantage = (advantages[row] - mean) / std
            log_ratio = log_prob - table.log_probs[row]
            ratio = math.exp(log_ratio)
            unclipped = advantage * ratio
            clipped = advantage * min(max(ratio, 1 - clip_range), 1 + clip_range)
            loss -= min(unclipped, clipped) + ent_coef * entropy
            kl += ratio - 1 - log_ratio

            by_log_prob, by_entropy = 0.0 if clipped < unclipped else -unclipped, -ent_coef
            for j in range(slopes.shape[1]):
                delta = (by_log_prob * slopes[0, j] + by_entropy * slopes[1, j]) / size
                if j >= width:
                    gradient[j - width] += delta  # A log standard deviation.
                else:
                    deltas[i, j] = 0.0 if abs(delta) < NEGLIGIBLE else delta
        backward(actor, transposed, gradient, table.observations, rows)
    return loss / size, kl / size


@compiled
def value_loss(
    critic: Perceptron,
    parameters: Parameters,
    states: InputTable,
    old_values: np.ndarray,
    advantages: np.ndarray,
    minibatch: np.ndarray,
    clip_range_vf: float,
    vf_coef: float,
) -> float:
    """Add the gradient of vf_coef × mean((V_old + clip(V − V_old) − R)²), and return that loss.

    The return R is V_old + A. An infinite `clip_range_vf` clips nothing.
    """
    weights, transposed, gradient = parameters
    size, loss = len(minibatch), 0.0
    transpose_layers(critic, weights, transposed)
    for first in range(0, size, CHUNK):
        rows = minibatch[first : first + CHUNK]
        forward(critic, weights, states, rows)
        values, deltas = outputs(critic), output_deltas(critic)
        for i, row in enumerate(rows):
            change = values[i, 0] - old_values[row]
            error = min(max(change, -clip_range_vf), clip_range_vf) - advantages[row]
            loss += error * error
            flat = abs(change) > clip_range_vf or abs(error) < NEGLIGIBLE
            deltas[i, 0] = 0.0 if flat else 2 * vf_coef * error / size
        backward(critic, transposed, gradient, states, rows)
    return vf_coef * loss / size


@inner
def _mean_and_std(values: np.ndarray, rows: np.ndarray) -> tuple[float, float]:
    total = squares = 0.0
    for row in rows:
        total += values[row]
    mean = total / len(rows)
    for row in rows:
        squares += (values[row] - mean) * (values[row] - mean)
    return mean, math.sqrt(squares / (len(rows) - 1)) + 1e-8
