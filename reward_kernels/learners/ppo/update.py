"""PPO's update: epochs of minibatches, each with a clipped gradient and a step of Adam."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from reward_kernels.core.errors import InputError
from reward_kernels.learners.ppo.compiling import compiled, direct
from reward_kernels.learners.ppo.loss import (
    NEGLIGIBLE,
    Parameters,
    TrainingBatch,
    policy_loss,
    value_loss,
)
from reward_kernels.learners.ppo.matrices import aligned_zeros
from reward_kernels.learners.ppo.model import ActorCritic, DivergenceError

if TYPE_CHECKING:
    from reward_kernels.learners.ppo.learner import PPO

_ZERO, _SMALLEST_MOMENT = np.array([0, 1e-30], np.float32)


class Optimizer:
    """Trains a model on its rollouts, and keeps Adam's state between them.

    Args:
        learner: The hyperparameters.
        model: The model, whose weights change in place.
        rng: The source of the minibatches' order.
    """

    def __init__(self, learner: "PPO", model: ActorCritic, rng: np.random.Generator) -> None:
        self.learner, self.model, self.rng = learner, model, rng
        transposed, gradient, self._mean, self._square = aligned_zeros(4, len(model.weights))
        self._parameters = Parameters(model.weights, transposed, gradient)
        self.steps = 0

    def update(self, batch: TrainingBatch, remaining: float) -> None:
        """Train on `batch`. Schedules are read at `remaining`, which falls from 1 to 0.

        Raises:
            DivergenceError: The loss or its gradient is not finite.
            InputError: A schedule returned a negative or non-finite number.
        """
        learner, model, parameters = self.learner, self.model, self._parameters
        learning_rate = _scheduled("learning_rate", learner.learning_rate, remaining)
        clip_range = _scheduled("clip_range", learner.clip_range, remaining)
        clip_range_vf = _scheduled("clip_range_vf", learner.clip_range_vf, remaining)
        max_kl = math.inf if learner.target_kl is None else 1.5 * learner.target_kl

        for _ in range(learner.n_epochs):
            order = batch.rows[self.rng.permutation(len(batch.rows))]
            for start in range(0, len(order), learner.batch_size):
                minibatch = order[start : start + learner.batch_size]
                loss, kl = _policy_loss(
                    model.actor,
                    parameters,
                    model.distribution,
                    batch.decisions,
                    batch.advantages,
                    minibatch,
                    learner.normalize_advantage,
                    clip_range,
                    float(learner.ent_coef),
                )
                if kl > max_kl:
                    parameters.gradient.fill(0)
                    return
                loss += _value_loss(
                    model.critic,
                    parameters,
                    batch.states,
                    batch.values,
                    batch.advantages,
                    minibatch,
                    clip_range_vf,
                    float(learner.vf_coef),
                )
                if not math.isfinite(loss):
                    raise DivergenceError.of("the loss")
                self._step(learning_rate)

    def _step(self, learning_rate: float) -> None:
        weights, _, gradient = self._parameters
        norm = _norm(gradient)
        if not math.isfinite(norm):
            raise DivergenceError.of("the norm of the loss's gradient")
        self.steps += 1
        options = self.model.options
        beta1, beta2 = options.betas
        correction = math.sqrt(1 - beta2**self.steps)
        _adam(
            weights,
            gradient,
            self._mean,
            self._square,
            min(self.learner.max_grad_norm / (norm + 1e-6), 1.0),
            options.weight_decay,
            1 - beta1,
            1 - beta2,
            learning_rate * correction / (1 - beta1**self.steps),
            options.eps * correction,
        )


def _scheduled(name: str, schedule: Any, remaining: float) -> float:
    """A constant's or a schedule's present value. None is no limit."""
    if schedule is None:
        return math.inf
    value = float(schedule(remaining) if callable(schedule) else schedule)
    if not 0 <= value < math.inf:
        raise InputError(
            f"{name} must be finite and at least 0, but its schedule returned {value} "
            f"with {remaining:g} of training remaining."
        )
    return value


@direct
@compiled
def _norm(gradient: np.ndarray) -> float:
    total = _ZERO
    for i in range(len(gradient)):
        g = _ZERO if abs(gradient[i]) < NEGLIGIBLE else gradient[i]
        total += g * g
    return math.sqrt(total)


@direct
@compiled
def _adam(
    weights: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    clip_factor: float,
    weight_decay: float,
    mean_rate: float,
    square_rate: float,
    step_size: float,
    eps: float,
) -> None:
    """Take a step of Adam (Kingma and Ba 2015), and clear the gradient.

    Moments that decay towards zero are flushed before they become denormal.
    """
    for i in range(len(weights)):
        g = np.float32(clip_factor) * gradient[i] + np.float32(weight_decay) * weights[i]
        g = _ZERO if abs(g) < NEGLIGIBLE else g
        m = mean[i] + np.float32(mean_rate) * (g - mean[i])
        v = square[i] + np.float32(square_rate) * (g * g - square[i])
        weights[i] -= np.float32(step_size) * m / (np.sqrt(v) + np.float32(eps))
        mean[i] = _ZERO if abs(m) < NEGLIGIBLE else m
        square[i] = _ZERO if v < _SMALLEST_MOMENT else v
        gradient[i] = 0


_policy_loss, _value_loss = direct(policy_loss), direct(value_loss)
