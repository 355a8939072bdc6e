"""What a process has done to its modules since it imported them: globals set, classes patched.

Each attribute is pickled by itself, and a worker takes it only where its own differs. What cannot
be pickled stays behind, and the replay of recorded episodes tells whether that matters.
"""

import contextlib
import importlib
import io
import os
import pickle
import sys
import warnings
from collections.abc import Iterator
from enum import Enum
from functools import reduce
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import gymnasium as gym
from pettingzoo import AECEnv, ParallelEnv

from reward_kernels.core.code import is_users, is_users_definition
from reward_kernels.core.values import Value
from reward_kernels.search.evidence.digests import is_data

# Pickled attributes, by the names that lead to them from their module.
State = dict[tuple[str, ...], bytes]

_FUNCTION_PARTS = ("__code__", "__defaults__", "__kwdefaults__")


def capture() -> dict[str, State]:
    """The state of the user's modules, and of installed ones that define envs or terms."""
    names = {kind.__module__ for kind in _descendants(gym.Env, ParallelEnv, AECEnv, Value)}
    states: dict[str, State] = {}
    with warnings.catch_warnings(action="ignore"):
        for name, module in sys.modules.copy().items():
            own = is_users(module)
            if (own or name in names) and not name.startswith("__") and module.__name__ == name:
                state = states[name] = {}
                for path, value in _attributes(module, module, ()):
                    with contextlib.suppress(Exception):
                        if own or _is_users_change(path, value):
                            state[path] = _pickled(value)
    return states


def restore(module: ModuleType, state: State) -> None:
    """Give a module that has just been imported the attributes that `capture` found."""
    for (*owners, name), pickled in state.items():
        with contextlib.suppress(Exception):
            owner = reduce(getattr, owners, module)
            own = getattr(owner, name) if name in _FUNCTION_PARTS else vars(owner).get(name, ...)
            with contextlib.suppress(Exception):
                if _pickled(own) == pickled:
                    continue
            value = pickle.loads(pickled)
            # On another machine, a path made from `__file__` is right as it is there.
            if not (_exists(own) and isinstance(value, str | PurePath) and _is_foreign(value)):
                setattr(owner, name, value)


def _descendants(*kinds: type) -> Iterator[type]:
    for kind in kinds:
        yield kind
        yield from _descendants(*type.__subclasses__(kind))


def _attributes(
    owner: Any, module: ModuleType, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The attributes of a module, and of the classes and functions that it defines."""
    for name, value in list(vars(owner).items()):
        here, kind = (*path, name), type(value)
        if name.startswith("__") and name.endswith("__") and kind is not FunctionType:
            continue
        if issubclass(kind, type) and _is_named(value, module, here):
            if not issubclass(value, Enum):
                yield from _attributes(value, module, here)
        elif kind is FunctionType and _is_defined_at(value, module, here):
            yield from (((*here, part), getattr(value, part)) for part in _FUNCTION_PARTS)
        elif not (kind.__module__.startswith("numba.") and _is_named(value, module, here)):
            yield here, value


def _is_named(value: Any, module: ModuleType, path: tuple[str, ...]) -> bool:
    name = getattr(value, "__qualname__", None)
    return value.__module__ == module.__name__ and name == ".".join(path)


def _is_defined_at(fn: FunctionType, module: ModuleType, path: tuple[str, ...]) -> bool:
    return fn.__globals__ is vars(module) and fn.__code__.co_qualname == ".".join(path)


def _is_users_change(path: tuple[str, ...], value: Any) -> bool:
    """Whether an installed module's attribute is plain data, or code of the user's."""
    if path[-1] in _FUNCTION_PARTS:
        return False
    value = getattr(value, "fget", getattr(value, "__func__", value))
    return is_users_definition(value) if isinstance(value, FunctionType | type) else is_data(value)


def _exists(value: Any) -> bool:
    return isinstance(value, str | PurePath) and os.path.exists(value)  # noqa: PTH110


def _is_foreign(path: str | PurePath) -> bool:
    return PurePath(path).is_absolute() and not _exists(path)


def _pickled(value: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):
    """Sends lambdas and wrappers by value, but lets them keep their module's own globals."""

    def reducer_override(self, item: Any) -> Any:
        if type(item) is not FunctionType or not is_users_definition(item):
            return super().reducer_override(item)
        home = item.__globals__.get("__name__", "")
        if (
            home == "__main__"
            or getattr(sys.modules.get(home), "__dict__", 0) is not item.__globals__
        ):
            # Under the name of what it wraps, a patch would be sent as a reference to that.
            return super().reducer_override(item if item.__module__ == home else _renamed(item))
        with contextlib.suppress(AttributeError):
            path = item.__code__.co_qualname.split(".")
            if reduce(getattr, path, sys.modules[home]) is item:
                return _imported, (home, path)
        parts = ("__defaults__", "__kwdefaults__", "__dict__", "__name__", "__qualname__")
        cells = [cell.cell_contents for cell in item.__closure__ or ()]
        state = {part: getattr(item, part) for part in parts}, cells
        return _empty_function, (home, item.__code__), state, None, None, _fill_function


def _renamed(fn: FunctionType) -> FunctionType:
    copy = FunctionType(fn.__code__, fn.__globals__, fn.__name__, fn.__defaults__, fn.__closure__)
    copy.__kwdefaults__ = fn.__kwdefaults__
    return copy


def _imported(module: str, path: list[str]) -> Any:
    return reduce(getattr, path, importlib.import_module(module))


def _empty_function(module: str, code: CodeType) -> FunctionType:
    cells = tuple(CellType() for _ in code.co_freevars)
    return FunctionType(code, vars(importlib.import_module(module)), closure=cells)


def _fill_function(fn: FunctionType, state: tuple[dict[str, Any], list[Any]]) -> None:
    parts, contents = state
    for name, part in parts.items():
        setattr(fn, name, part)
    for cell, content in zip(fn.__closure__ or (), contents, strict=True):
        cell.cell_contents = content
