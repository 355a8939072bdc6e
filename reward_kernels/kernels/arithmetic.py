"""Operations that round a number exactly as they round each entry of an array.

A number's ``**``, `math.exp` and the built-in `sum` do not, so formulas use these.
"""

import math
from collections.abc import Iterable

import numpy as np

from reward_kernels.rewards.term import Numbers


def total(values: Iterable[Numbers]) -> Numbers:
    """The sum from left to right."""
    result = None
    for value in values:
        result = value if result is None else result + value
    return 0.0 if result is None else result


def squared_length(coordinates: Iterable[Numbers]) -> Numbers:
    """The sum of squares."""
    result = None
    for x in coordinates:
        result = x * x if result is None else result + x * x
    return 0.0 if result is None else result


def root(x: Numbers) -> Numbers:
    """The square root, which IEEE 754 rounds in one way only."""
    return math.sqrt(x) if type(x) is float else np.sqrt(x)


def power(x: Numbers, exponent: float) -> Numbers:
    """`x` to the power of `exponent`."""
    if exponent in (1, 2):
        return x * x if exponent == 2 else x
    if exponent == -1:
        return 1 / x
    return root(x) if exponent == 0.5 else np.power(x, exponent)
