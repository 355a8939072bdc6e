"""The critic's values for a whole rollout, and generalised advantage estimation."""

import numpy as np

from reward_kernels.learners.ppo.compiling import compiled
from reward_kernels.learners.ppo.inputs import InputTable
from reward_kernels.learners.ppo.network import CHUNK, Perceptron, forward, outputs
from reward_kernels.learners.ppo.trajectories import OPEN, TERMINAL


@compiled
def predict_values(
    critic: Perceptron,
    weights: np.ndarray,
    states: InputTable,
    rows: np.ndarray,
    values: np.ndarray,
) -> None:
    """Write the value of each of `rows` to `values`."""
    for first in range(0, len(rows), CHUNK):
        chunk = rows[first : first + CHUNK]
        forward(critic, weights, states, chunk)
        for i in range(len(chunk)):
            values[first + i] = outputs(critic)[i, 0]


@compiled
def estimate_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    next_rows: np.ndarray,
    gamma: float,
    gae_lambda: float,
    advantages: np.ndarray,
) -> None:
    """GAE (Schulman et al. 2016): A = r + γ V' − V + γ λ A', where ' marks the slot's next row.

    V' and A' are 0 after termination. An open row has A = 0, so the row before it bootstraps
    from its value alone, as it should at a time limit and at the rollout's end.
    """
    for row in range(len(values) - 1, -1, -1):
        after = next_rows[row]
        if after == OPEN:
            advantages[row] = 0.0
        else:
            future = 0.0 if after == TERMINAL else values[after] + gae_lambda * advantages[after]
            advantages[row] = rewards[row] + gamma * future - values[row]
