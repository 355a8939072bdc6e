"""Numba's `njit`, with a disk cache that notices changes to the code that a function calls.

Numba discards cached code only when the function's own file changes, although the machine code
also holds the functions and the constants that it uses from other files. Here the cache's key
includes those too.
"""

import contextlib
import enum
import hashlib
import inspect
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import is_jitted

from reward_kernels.core.code import names_in

_CONSTANTS = int, float, complex, str, bytes, enum.Enum, np.generic, np.dtype, numba.types.Type


def jit(**options: Any) -> Callable[[Any], Any]:
    """``njit(**options)``, cached on disk wherever Numba finds a place to write."""

    def compiled(function: Any) -> Any:
        dispatcher = numba.njit(**options)(function)
        # Numba raises this where neither the package nor the home folder is writable.
        with contextlib.suppress(RuntimeError):
            dispatcher._cache = _DependencyCache(function, options)
        return dispatcher

    return compiled


class _DependencyCache(FunctionCache):
    """The cache that ``cache=True`` installs, with a longer key."""

    def __init__(self, function: FunctionType, options: dict[str, Any]) -> None:
        super().__init__(function)
        self._options = options

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except (AttributeError, ImportError):  # The index names a class that has since moved.
            return self.flush()

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        package = self._py_func.__module__.partition(".")[0]
        parts = _contents((self._py_func, self._options, sig), package, set())
        digest = hashlib.sha256(repr(list(parts)).encode()).hexdigest()
        return *super()._index_key(sig, codegen), digest


def _contents(value: Any, package: str, seen: set[Any]) -> Iterator[Any]:
    """What compiled code takes from `value`, in a form that is the same in every process.

    It reads the loaded objects and not their files, which may have been edited since the import.
    Plain functions, such as intrinsics, are followed only within `package`. The implementation
    of an ``@overload`` is not reachable from its stub, so write a `jit` function instead.
    """
    if is_jitted(value):
        yield from _contents(value.targetoptions, package, seen)
        yield from _function_contents(value.py_func, package, seen)
    elif isinstance(value, numba.types.BaseTuple):
        parts = [getattr(value, name, ()) for name in ("fields", "types")]
        yield from _contents(parts, package, seen)
    elif isinstance(value, numba.types.Dispatcher):
        yield from _contents(value.dispatcher, package, seen)
    elif isinstance(value, _CONSTANTS):
        yield repr(value)
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, tuple | list | dict):
        yield len(value), getattr(value, "_fields", ())
        for item in value.items() if isinstance(value, dict) else value:
            yield from _contents(item, package, seen)
    elif isinstance(value, frozenset | set):
        yield sorted(map(repr, value))
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames
        yield from _contents(value.co_consts, package, seen)
    elif isinstance(value, type):
        yield value.__qualname__, getattr(value, "_fields", ())
        for name in ("_field_defaults", "_member_map_"):
            yield from _contents(getattr(value, name, ()), package, seen)
    elif isinstance(function := inspect.unwrap(value), FunctionType) and _is_in(
        function.__module__, package
    ):
        yield from _function_contents(function, package, seen)
    else:
        yield getattr(value, "__name__", type(value).__name__)


def _function_contents(function: Any, package: str, seen: set[Any]) -> Iterator[Any]:
    """A function's code and defaults, and the contents of every name that it reads."""
    yield function.__qualname__
    if function in seen:
        return
    seen.add(function)
    names = sorted(names_in(function.__code__))
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    values += [function.__globals__[name] for name in names if name in function.__globals__]
    for value in values:  # The list grows by what may be read from a module, as in `rule.update`.
        if isinstance(value, ModuleType) and _is_in(value.__name__, package):
            attributes = [vars(value)[name] for name in names if name in vars(value)]
            values += [one for one in attributes if not any(one is known for known in values)]
    yield from _contents((function.__code__, function.__defaults__, values), package, seen)


def _is_in(module: str | None, package: str) -> bool:
    return (module or "").partition(".")[0] == package
