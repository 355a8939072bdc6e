"""Numba's `njit`, with its machine code kept on disk wherever Numba finds a place to write."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba


def jit(**options: Any) -> Callable[[Any], Any]:
    """``njit(cache=True)``, which alone would fail where neither package nor home is writable."""

    def compiled(function: Any) -> Any:
        dispatcher = numba.njit(**options)(function)
        with contextlib.suppress(RuntimeError):
            dispatcher.enable_caching()
        return dispatcher

    return compiled
