"""Choosing actions for a batch of flat observations."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from reward_kernels.core.errors import InputError
from reward_kernels.learners.ppo.compiling import checked, compiled, direct
from reward_kernels.learners.ppo.distributions import GAUSSIAN, Distribution, evaluate, sample
from reward_kernels.learners.ppo.inputs import InputTable, not_finite, store
from reward_kernels.learners.ppo.model import ActorCritic, DivergenceError
from reward_kernels.learners.ppo.network import CHUNK, Perceptron, forward, outputs

OK, BAD_OBSERVATION, BAD_OUTPUT = range(3)
_NO_MASKS = np.zeros((0, 0), bool)


class Decisions(NamedTuple):
    """A table with a row for each observation, and the action chosen for it."""

    observations: InputTable
    masks: np.ndarray  # It has no columns if the model is not masked.
    noise: np.ndarray  # The random numbers for each action, drawn in advance.
    actions: np.ndarray  # As sampled.
    env_actions: np.ndarray  # Clipped to a Box's bounds, or counted from a discrete space's start.
    log_probs: np.ndarray
    rows: np.ndarray  # 0, 1, 2, ...

    @classmethod
    def empty(cls, model: ActorCritic, capacity: int) -> Self:
        """A table with room for `capacity` rows."""
        shape = capacity, len(model.distribution.edges) - 1
        return cls(
            InputTable.empty(capacity, model.normalized, model.moments),
            np.zeros((capacity, model.mask_width), bool),
            np.zeros(shape),
            np.zeros(shape, np.float32),
            np.zeros(shape),
            np.zeros(capacity),
            np.arange(capacity, dtype=np.int64),
        )


@compiled
def decide(
    actor: Perceptron,
    weights: np.ndarray,
    distribution: Distribution,
    table: Decisions,
    start: int,
    observations: np.ndarray,
    masks: np.ndarray,
    learn: bool,
    deterministic: bool,
) -> int:
    """Normalise a batch, choose its actions, and write both from row `start`. Return a status."""
    if not store(table.observations, start, observations, learn):
        return BAD_OBSERVATION
    for i in range(len(observations)):
        for j in range(table.masks.shape[1]):
            table.masks[start + i, j] = masks[i, j] if len(masks) else True
    stop, bounds = start + len(observations), distribution.bounds
    for first in range(start, stop, CHUNK):
        rows = table.rows[first : min(first + CHUNK, stop)]
        forward(actor, weights, table.observations, rows)
        logits = outputs(actor)
        for i, row in enumerate(rows):
            mask, action = table.masks[row], table.actions[row]
            sample(distribution, logits[i], weights, mask, table.noise[row], deterministic, action)
            table.log_probs[row] = evaluate(distribution, logits[i], weights, mask, action)[0]
            if not math.isfinite(table.log_probs[row]):
                return BAD_OUTPUT
            for j in range(len(action)):
                if distribution.kind == GAUSSIAN:
                    table.env_actions[row, j] = min(max(action[j], bounds[0, j]), bounds[1, j])
                else:
                    table.env_actions[row, j] = bounds[0, j] + action[j]
    return OK


_decide = direct(decide)


class Actor:
    """Acts with a model's current weights and statistics, and changes neither.

    Args:
        model: The model. Pass a `copy.deepcopy` of one that is still training.
        rng: The source of sampled actions.
    """

    def __init__(self, model: ActorCritic, rng: np.random.Generator) -> None:
        self.model, self.rng = model, rng
        self.table = Decisions.empty(model, 1)
        self._action_shape = model.action_space.shape or ()
        self._action_dtype: Any = model.action_space.dtype

    def predict(
        self, observations: Any, masks: ArrayLike | None = None, deterministic: bool = False
    ) -> np.ndarray:
        """A new array with an action of the action space for each row of `observations`."""
        model, size = self.model, len(observations)
        observations = checked("observations", observations, np.float32, (size, model.width))
        if size > len(self.table.rows):
            self.table = Decisions.empty(model, size)
        if not deterministic:
            self.draw_noise(0, size)
        status = _decide(
            model.actor,
            model.weights,
            model.distribution,
            self.table,
            0,
            observations,
            self.checked_masks(masks, size),
            False,
            bool(deterministic),
        )
        return self.actions(status, observations, 0)

    def draw_noise(self, start: int, stop: int | None = None) -> None:
        """Draw the random numbers for some rows of the table."""
        gaussian = self.model.distribution.kind == GAUSSIAN
        (self.rng.standard_normal if gaussian else self.rng.random)(
            out=self.table.noise[start:stop]
        )

    def checked_masks(self, masks: ArrayLike | None, size: int) -> np.ndarray:
        """`masks` as `decide` takes them. None allows every action."""
        width = self.model.mask_width
        if masks is None:
            return _NO_MASKS
        if not width:
            raise InputError("This policy was built without action masks, but was given one.")
        return checked("action masks", masks, bool, (size, width))

    def actions(self, status: int, observations: np.ndarray, start: int) -> np.ndarray:
        """The actions that `decide` wrote from row `start`, or the error that it reported."""
        if status == BAD_OBSERVATION:
            raise not_finite("observation", observations)
        if status == BAD_OUTPUT:
            raise DivergenceError.of("the policy's output")
        rows, shape = slice(start, start + len(observations)), self._action_shape
        if not shape:
            return self.table.env_actions[rows, 0].astype(self._action_dtype)
        chosen = self.table.env_actions[rows].astype(self._action_dtype)
        return chosen if len(shape) == 1 else chosen.reshape(-1, *shape)
