"""How PPO's numerical functions are compiled, and how Python calls them cheaply."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from reward_kernels.core.errors import InputError
from reward_kernels.core.jit import jit

# These functions allocate nothing, so they need no reference counts (`_nrt`). The arithmetic may
# be fused and reordered, which lets loops vectorise, but NaN and infinity keep their meaning.
_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
    "no_cfunc_wrapper": True,
}

# Python can call a `compiled` function, and a `counted` one, which also counts references. Only
# compiled code can call the other kinds. Every caller optimises its own copy of all that it calls,
# so a function that only forwards to a large one costs as much to compile as the large one.
compiled = jit(**_OPTIONS)
counted = jit(**_OPTIONS | {"_nrt": True})
inner = jit(no_cpython_wrapper=True, **_OPTIONS)
inlined = jit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
# Numba lets a function return an array only if it counts references. The arrays that our functions
# pass to it have no owner, so there is nothing to count.
inlined_view = jit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS | {"_nrt": True})


def direct(function: Any) -> Callable[..., Any]:
    """Call a compiled function without Numba's dispatch, which would cost more than a step.

    Every call must have the argument types of the first, so pass outside data through `checked`.
    """
    entry_point = None

    def call(*arguments: Any) -> Any:
        nonlocal entry_point
        if entry_point is None:
            entry_point = function.compile(tuple(map(_type_of, arguments)))
        return entry_point(*arguments)

    return call


def _type_of(argument: Any) -> Any:
    """Numba's type for `argument`. A read-only array must not cause a second compilation."""
    kind = numba.typeof(argument)
    return kind.copy(readonly=False) if isinstance(argument, np.ndarray) else kind


def checked(name: str, data: ArrayLike, dtype: DTypeLike, shape: tuple[int, ...]) -> np.ndarray:
    """`data` as a contiguous array. Compiled code checks no bounds, so the shape must be exact."""
    array = np.ascontiguousarray(data, dtype)
    if array.shape != shape:
        raise InputError(f"PPO needs {name} of shape {shape}, got {array.shape}.")
    return array
