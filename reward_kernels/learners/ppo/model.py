"""SB3's MLP policy: an actor and a critic, their initialisation, and their arrays by name."""

import math
from collections.abc import Mapping

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from reward_kernels.core.errors import InputError, NotFiniteError
from reward_kernels.learners.ppo.compiling import checked, compiled
from reward_kernels.learners.ppo.distributions import GAUSSIAN, Distribution
from reward_kernels.learners.ppo.matrices import TILE_COLUMNS, aligned_zeros
from reward_kernels.learners.ppo.network import Perceptron
from reward_kernels.learners.ppo.normalization import Moments
from reward_kernels.learners.ppo.policy_options import MAX_WIDTH, PolicyOptions


class DivergenceError(NotFiniteError):
    """Training has made the loss, its gradient or the policy's output NaN or infinite."""

    @classmethod
    def of(cls, what: str) -> "DivergenceError":
        """The error for a quantity that is no longer finite."""
        return cls(
            f"PPO diverged: {what} is NaN or infinite. Lower the learning_rate, scale the rewards "
            "and observations down, or pass normalize=True."
        )


class ActorCritic:
    """All that a policy consists of: weights, and the statistics that normalise its inputs.

    Args:
        options: The networks' sizes, activation and initialisation.
        width: The length of a flat observation.
        action_space: A Discrete, MultiDiscrete, MultiBinary or Box space.
        rng: The source of the initial weights.
        masked: Whether actions are masked, as in MaskablePPO.
        normalize: Whether to normalise observations: one flag, or one for each entry.
        state_width: The length of the critic's own input. By default it reads the observation.
        normalize_states: Like `normalize`, for the critic's own input.

    Raises:
        InputError: An input is empty or wider than `MAX_WIDTH`, or the actions are not supported.
    """

    def __init__(
        self,
        options: PolicyOptions,
        width: int,
        action_space: spaces.Space,
        rng: np.random.Generator,
        *,
        masked: bool = False,
        normalize: ArrayLike = False,
        state_width: int | None = None,
        normalize_states: ArrayLike = False,
    ) -> None:
        check_width("observation", width)
        if state_width is not None:
            check_width("state", state_width)
        self.options, self.action_space = options, action_space
        self.width, self.state_width = width, state_width
        self.distribution = Distribution.of(action_space, masked)
        outputs = int(self.distribution.edges[-1])
        self.mask_width = outputs if masked else 0
        self.normalized, self.moments = np.full(width, normalize, bool), Moments.initial(width)
        self.normalized_states = np.full(state_width or 0, normalize_states, bool)
        self.state_moments = Moments.initial(state_width or 0)

        # The weight vector holds a Gaussian's log standard deviations, the actor, and the critic.
        stds = outputs if self.distribution.kind == GAUSSIAN else 0
        relu, start = options.activation == "relu", stds + -stds % TILE_COLUMNS
        self.actor = Perceptron.of([width, *options.pi, outputs], relu, start)
        self.critic = Perceptron.of([state_width or width, *options.vf, 1], relu, self.actor.end())
        self.weights = aligned_zeros(self.critic.end())
        self.weights[:stds] = options.log_std_init
        self._initialize(self.actor, 0.01, rng)
        self._initialize(self.critic, 1.0, rng)

    def parameters(self) -> dict[str, np.ndarray]:
        """Views of the weights, with the names and shapes of an SB3 policy's `state_dict`."""
        named = {}
        if self.distribution.kind == GAUSSIAN:
            named["log_std"] = self.weights[: self.distribution.edges[-1]]
        for network, body, head in (
            (self.actor, "mlp_extractor.policy_net", "action_net"),
            (self.critic, "mlp_extractor.value_net", "value_net"),
        ):
            names = [f"{body}.{2 * i}" for i in range(len(network.layers) - 1)] + [head]
            for name, (weight, bias) in zip(names, network.views(self.weights), strict=True):
                named[f"{name}.weight"], named[f"{name}.bias"] = weight, bias
        return named

    def arrays(self) -> dict[str, np.ndarray]:
        """The `parameters` and the running statistics: everything that training changes."""
        named = self.parameters()
        for name, moments in (("observations", self.moments), ("states", self.state_moments)):
            named |= {f"{name}.{field}": array for field, array in moments._asdict().items()}
        return named

    def _initialize(self, network: Perceptron, last_gain: float, rng: np.random.Generator) -> None:
        layers = network.views(self.weights)
        gains = [math.sqrt(2)] * (len(layers) - 1) + [last_gain]
        for (weight, bias), gain in zip(layers, gains, strict=True):
            if self.options.ortho_init:
                weight[:] = gain * _orthogonal(*weight.shape, rng=rng)
            else:
                bound = weight.shape[1] ** -0.5  # The default of `torch.nn.Linear`.
                weight[:] = rng.uniform(-bound, bound, weight.shape)
                bias[:] = rng.uniform(-bound, bound, bias.shape)


def check_width(name: str, entries: int) -> None:
    """Refuse an input that is empty or wider than `MAX_WIDTH`."""
    if not 0 < entries <= MAX_WIDTH:
        raise InputError(
            f"The flattened {name} has {entries:,} entries, and PPO takes from 1 to "
            f"{MAX_WIDTH:,}. For large images, use the SB3 learner, which has a CNN."
        )


def assign(targets: Mapping[str, np.ndarray], arrays: Mapping[str, ArrayLike]) -> None:
    """Copy `arrays` into a model's `parameters()` or `arrays()`, or change nothing and raise."""
    if odd := sorted(targets.keys() ^ arrays.keys()):
        raise InputError(f"These weights are of another network: {odd} are missing or extra.")
    sources = {
        name: checked(name, arrays[name], to.dtype, to.shape) for name, to in targets.items()
    }
    for name, source in sources.items():
        if not np.isfinite(source).all():
            raise NotFiniteError(f"The array {name} holds a NaN or an infinity.")
    for name, source in sources.items():
        targets[name][:] = source


def _orthogonal(rows: int, columns: int, *, rng: np.random.Generator) -> np.ndarray:
    """A uniformly random matrix with orthonormal rows or columns (Saxe et al. 2014)."""
    vectors = rng.standard_normal((min(rows, columns), max(rows, columns)))
    _orthonormalize(vectors)
    return vectors if rows <= columns else vectors.T


@compiled
def _orthonormalize(vectors: np.ndarray) -> None:
    """Modified Gram–Schmidt. LAPACK's QR would start threads, on which its rounding depends."""
    for i in range(len(vectors)):
        vector = vectors[i]
        for j in range(i + 1):
            other, overlap = vectors[j], 0.0
            for k in range(len(vector)):
                overlap += vector[k] * other[k]
            # The last round, against the vector itself, scales it to unit length.
            factor = overlap if j < i else 1 - 1 / math.sqrt(overlap)
            for k in range(len(vector)):
                vector[k] -= factor * other[k]
