"""The random draws, the ε-greedy choice and the Q update that every path shares.

A forbidden action has a Q value of minus infinity, so masks need no code here.
"""

from typing import Any

import numpy as np

from reward_kernels.core.jit import jit

TIED = -1

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX_1, _MIX_2 = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_LOW_HALF, _HALF = np.uint64(2**32 - 1), np.uint64(32)
_ANY_ALLOWED = float(np.finfo(np.float64).min)


@jit(inline="always")
def draw(rng: Any) -> tuple[Any, Any]:
    """The next uint64 state and 64 random bits (SplitMix64; Steele, Lea and Flood 2014)."""
    rng += _GOLDEN
    bits = (rng ^ (rng >> np.uint64(30))) * _MIX_1
    bits = (bits ^ (bits >> np.uint64(27))) * _MIX_2
    return rng, bits ^ (bits >> np.uint64(31))


@jit(inline="always")
def skip(rng: Any, draws: int) -> Any:
    """The state after so many draws."""
    return rng + np.uint64(draws) * _GOLDEN


@jit()
def _streams(seed: Any, count: int) -> np.ndarray:
    states = np.empty(count, np.uint64)
    for i in range(count):
        seed, states[i] = draw(seed)
    return states


def streams(seed: int, count: int) -> np.ndarray:
    """Starting states for `count` unrelated streams of `draw`. The first is the learner's."""
    return _streams(np.uint64(seed % 2**64), count)


@jit(inline="always")
def odds(probability: float) -> Any:
    """A probability as the number that 32 random bits fall below that often."""
    return np.uint64(probability * 2.0**32)


@jit(inline="always")
def explores(bits: Any, explore: Any) -> Any:
    """Whether a draw falls within the `odds` of exploring."""
    return bits >> _HALF < explore


@jit(inline="always")
def survey(q: np.ndarray, row: Any, width: int) -> tuple[Any, int]:
    """The best of the first `width` values in a row, and its action or `TIED`."""
    best = q[row, 0]
    for action in range(1, width):
        best = max(best, q[row, action])
    greedy = ties = 0
    for action in range(width):
        is_best = q[row, action] == best
        ties += is_best
        greedy += action * is_best
    return best, greedy if ties == 1 else TIED


@jit(inline="always")
def choose(
    q: np.ndarray, row: Any, actions: int, best: Any, greedy: int, explore: Any, rng: Any
) -> tuple[Any, Any]:
    """The next `rng` and an ε-greedy action, with ties drawn at random.

    Args:
        actions: How many actions the agent has.
        best, greedy: The row's `survey`.
        explore: ``odds(epsilon)``.
    """
    rng, bits = draw(rng)
    exploring = explores(bits, explore)
    if not exploring and greedy != TIED:
        return rng, np.uint64(greedy)
    floor = _ANY_ALLOWED if exploring else best
    action = (bits & _LOW_HALF) * np.uint64(actions) >> _HALF
    while q[row, action] < floor:
        rng, bits = draw(rng)
        action = (bits & _LOW_HALF) * np.uint64(actions) >> _HALF
    return rng, action


@jit(inline="always")
def updated(value: Any, reward: Any, discount: Any, best_next: Any, alpha: Any) -> Any:
    """Q + α(r + γ max Q' − Q) (Watkins and Dayan 1992), where `discount` is 0 at termination."""
    return value + alpha * (reward + discount * best_next - value)
