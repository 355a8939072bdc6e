"""The action distributions of SB3's PPO and of MaskablePPO, with their derivatives."""

import math
from typing import NamedTuple, Self

import numpy as np
from gymnasium import spaces

from reward_kernels.core.errors import InputError
from reward_kernels.learners.ppo.compiling import inlined

CATEGORICAL, BERNOULLI, GAUSSIAN = range(3)
_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class Distribution(NamedTuple):
    """A product of independent distributions of one kind, one for each entry of the action.

    Its parameters are the actor's outputs, followed by a Gaussian's log standard deviations.
    """

    kind: int
    edges: np.ndarray  # Entry i of the action has the outputs from edges[i] to edges[i + 1].
    bounds: np.ndarray  # The lowest and the highest value of each entry.
    slopes: np.ndarray  # The derivatives of log probability and entropy by each parameter.

    @classmethod
    def of(cls, space: spaces.Space, masked: bool) -> Self:
        """The distribution that SB3 uses for `space`, or MaskablePPO if it is `masked`."""
        match space:
            case spaces.Discrete() | spaces.MultiDiscrete():
                sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
                low = np.ravel(space.start)
                kind, bounds = CATEGORICAL, [low, low + (sizes - 1)]
            case spaces.MultiBinary():
                # A mask can forbid either value, so MaskablePPO gives each of them an output.
                ones = np.ones(math.prod(space.shape), int)
                kind, sizes = (CATEGORICAL, 2 * ones) if masked else (BERNOULLI, ones)
                bounds = [0 * ones, ones]
            case spaces.Box() if not masked:
                kind, sizes = GAUSSIAN, np.ones(space.low.size, int)
                bounds = [space.low.ravel(), space.high.ravel()]
            case spaces.Box():
                raise InputError(f"Action masks need discrete actions, got {space}.")
            case _:
                raise InputError(
                    f"PPO needs Discrete, MultiDiscrete, MultiBinary or Box actions, got {space}."
                )
        edges = np.cumsum([0, *sizes.tolist()], dtype=np.int64)
        parameters = edges[-1] * (2 if kind == GAUSSIAN else 1)
        return cls(kind, edges, np.array(bounds, np.float64), np.zeros((2, parameters)))


@inlined
def evaluate(
    distribution: Distribution,
    outputs: np.ndarray,
    log_std: np.ndarray,
    mask: np.ndarray,
    action: np.ndarray,
) -> tuple[float, float]:
    """The log probability of `action` and the entropy. It also sets `distribution.slopes`.

    An empty `mask` allows every action.
    """
    kind, edges, _, slopes = distribution
    log_prob = entropy = 0.0
    for i in range(len(action)):
        if kind == GAUSSIAN:
            precision = math.exp(-log_std[i])
            z = (np.float64(action[i]) - outputs[i]) * precision
            log_prob -= 0.5 * z * z + log_std[i] + _LOG_SQRT_2PI
            entropy += 0.5 + log_std[i] + _LOG_SQRT_2PI
            slopes[0, i], slopes[1, i] = z * precision, 0.0
            slopes[0, len(action) + i], slopes[1, len(action) + i] = z * z - 1, 1.0
        elif kind == BERNOULLI:
            logit = np.float64(outputs[i])
            softplus = max(logit, 0.0) + math.log1p(math.exp(-abs(logit)))
            p = math.exp(logit - softplus)
            log_prob += action[i] * logit - softplus
            entropy += softplus - p * logit
            slopes[0, i], slopes[1, i] = action[i] - p, -logit * p * (1 - p)
        else:
            first, last = edges[i], edges[i + 1]
            best, total = _exponentiate(slopes[0], outputs, mask, first, last)
            if total == 0:
                for j in range(first, last):
                    slopes[1, j] = 0.0
                continue
            log_total, own_entropy = outputs[best] + math.log(total), 0.0
            for j in range(first, last):
                p = slopes[0, j] / total
                slopes[0, j], slopes[1, j] = -p, -p * (outputs[j] - log_total)
                own_entropy += slopes[1, j]
            for j in range(first, last):
                slopes[1, j] += slopes[0, j] * own_entropy
            chosen = first + int(action[i])
            slopes[0, chosen] += 1
            log_prob += outputs[chosen] - log_total
            entropy += own_entropy
    return log_prob, entropy


@inlined
def sample(
    distribution: Distribution,
    outputs: np.ndarray,
    log_std: np.ndarray,
    mask: np.ndarray,
    noise: np.ndarray,
    deterministic: bool,
    action: np.ndarray,
) -> None:
    """Write a sample, or the mode, to `action`. `noise` is normal for a Gaussian, else uniform.

    Where the mask allows nothing, the choice is uniform and has no gradient, as in MaskablePPO.
    """
    kind, edges, _, slopes = distribution
    for i in range(len(action)):
        if kind == GAUSSIAN:
            action[i] = outputs[i] + (0.0 if deterministic else math.exp(log_std[i]) * noise[i])
        elif kind == BERNOULLI:
            p = 1 / (1 + math.exp(-np.float64(outputs[i])))
            action[i] = p > (0.5 if deterministic else noise[i])
        else:
            first, last, odds = edges[i], edges[i + 1], slopes[0]
            chosen, total = _exponentiate(odds, outputs, mask, first, last)
            if not deterministic and total == 0:
                chosen = first + int(noise[i] * (last - first))
            elif not deterministic:
                left = noise[i] * total
                for j in range(first, last):
                    left -= odds[j]
                    if left < 0:
                        chosen = j
                        break
            action[i] = chosen - first


@inlined
def _exponentiate(
    odds: np.ndarray, logits: np.ndarray, mask: np.ndarray, first: int, last: int
) -> tuple[int, float]:
    """Set each action's odds against the best allowed one. Return that action and their sum."""
    best, highest, total = first, -np.inf, 0.0
    for j in range(first, last):
        if (len(mask) == 0 or mask[j]) and logits[j] > highest:
            best, highest = j, logits[j]
    for j in range(first, last):
        odds[j] = math.exp(logits[j] - highest) if len(mask) == 0 or mask[j] else 0.0
        total += odds[j]
    return best, total
