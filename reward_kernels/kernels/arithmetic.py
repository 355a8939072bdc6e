"""Operations that round a number exactly as they round each entry of an array.

A number's ``**``, `math.exp` and the built-in `sum` do not, so formulas use these.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np


def total(values: Iterable[Any]) -> Any:
    """The sum from left to right."""
    result = None
    for value in values:
        result = value if result is None else result + value
    return 0.0 if result is None else result


def squared_length(coordinates: Iterable[Any]) -> Any:
    """The sum of squares."""
    result = None
    for x in coordinates:
        result = x * x if result is None else result + x * x
    return 0.0 if result is None else result


def root(x: Any) -> Any:
    """The square root, which IEEE 754 rounds in one way only."""
    return math.sqrt(x) if type(x) is float else np.sqrt(x)


def power(x: Any, exponent: float) -> Any:
    """`x` to the power of `exponent`."""
    if exponent in (1, 2):
        return x * x if exponent == 2 else x
    if exponent == -1:
        return 1 / x
    return root(x) if exponent == 0.5 else np.power(x, exponent)
