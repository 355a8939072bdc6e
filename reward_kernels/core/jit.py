"""Numba's `njit`, with its machine code kept on disk wherever Numba finds a place to write."""

from collections.abc import Callable
from typing import Any

import numba


def jit(**options: Any) -> Callable[[Any], Any]:
    """``njit(cache=True)``, which alone would fail where neither package nor home is writable."""

    def compiled(function: Any) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:
            return numba.njit(**options)(function)

    return compiled
