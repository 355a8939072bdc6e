"""What users' functions and objects are made of: their code, and the values that they read.

Comments, docstrings, layout and the folder in which a file lies do not count. Nor does what the
code itself writes to, such as a cache or a counter.
"""

import ast
import contextlib
import dis
import functools
import hashlib
import inspect
import math
import sys
import textwrap
from collections.abc import Iterator, Mapping, Set
from enum import Enum
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from reward_kernels.params import Label
from reward_kernels.search.workers.parcel import is_users
from reward_kernels.values import Value

_STORES = ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR")
_MUTATORS = {"add", "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update"}
_CONSTRUCTORS = ("__init__", "__post_init__")
_LONGEST_SHOWN = 80


class Ingredients:
    """Follows objects through the user's own code, and lists what it meets."""

    def __init__(self) -> None:
        self._seen: dict[int, Any] = {}
        self._code: dict[str, str] = {}
        self._values: dict[tuple[str, str], Any] = {}
        self._written: set[str] = set()

    def add(self, item: Any, where: str) -> None:
        """Take in one setting of the study. A library's function counts too, but no deeper."""
        if isinstance(item, FunctionType) and not str(item.__module__).startswith(
            "reward_kernels."
        ):
            self._function(item, where)
        else:
            self._follow(item, where)

    def found(self) -> dict[str, Any]:
        """A digest for each piece of code, and each value as `shown`, under names for people."""
        return self._code | {
            f"{name} in {where}": value
            for (where, name), value in self._values.items()
            if name not in self._written
        }

    def _follow(self, item: Any, where: str) -> None:
        if is_data(item) or id(item) in self._seen:
            return
        self._seen[id(item)] = item
        if isinstance(item, functools.partial):
            self.add(item.func, where)
            self._read({**dict(enumerate(item.args)), **item.keywords}, where)
        elif isinstance(item, MethodType):
            self._follow(item.__func__, where)
            self._follow(item.__self__, where)
        elif isinstance(item, property):
            self._follow(item.fget, where)
        elif isinstance(item, Mapping | tuple | list):
            self._read(item if isinstance(item, Mapping) else dict(enumerate(item)), where)
        elif isinstance(item, FunctionType) and _is_users(item):
            self._function(item, where)
        elif isinstance(item, type) and _is_users(item):
            for base in filter(_is_users, item.__mro__):
                self._read(_members(base), f"{where}, class {base.__name__}")
        elif isinstance(item, Value) or _is_users(type(item)):
            self._follow(type(item), where)
            held = item.given() if isinstance(item, Value) else getattr(item, "__dict__", {})
            self._read(held, where)
        # Caches, Numba and decorators keep the function that they wrap.
        if wrapped := getattr(item, "__dict__", {}).get("__wrapped__"):
            self._follow(wrapped, f"{where} > wrapped")

    def _read(self, values: Mapping[Any, Any], where: str) -> None:
        for name, value in list(values.items()):
            if is_data(value):
                self._values[where, str(name)] = shown(value)
            self._follow(value, f"{where} > {name}")

    def _function(self, fn: FunctionType, where: str) -> None:
        kind, text = _text(fn)
        self._code[f"the {kind} of {where}"] = digest(text)
        codes = list(_nested(fn.__code__))
        steps = [step for code in codes for step in dis.get_instructions(code)]
        if fn.__name__ not in _CONSTRUCTORS:
            self._written.update(_written(steps))
        loaded = [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
        read = {name: fn.__globals__[name] for name in loaded if name in fn.__globals__}
        for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):
                read[name] = cell.cell_contents
        for module in [value for value in read.values() if isinstance(value, ModuleType)]:
            names = [name for code in codes for name in code.co_names if is_users(module)]
            read |= {name: vars(module)[name] for name in names if name in vars(module)}
        defaults = {f"default {i}": value for i, value in enumerate(fn.__defaults__ or (), 1)}
        self._read({**read, **defaults, **(fn.__kwdefaults__ or {})}, where)


def is_data(item: Any) -> bool:
    """Whether `item` is made of numbers, text and paths alone."""
    if isinstance(item, Mapping):
        return is_data(list(item.items()))
    if isinstance(item, tuple | list | Set):
        return all(map(is_data, item))
    if isinstance(item, np.ndarray):
        return item.dtype != object
    return isinstance(item, Label | bytes | complex | range | np.generic | PurePath | Enum)


def shown(item: Any) -> Label:
    """`item` as a fingerprint holds it: short data as it is, long data as a digest, else a name."""
    if isinstance(item, Label) and not isinstance(item, str | Enum):
        return item if item is None or math.isfinite(item) else str(item)
    if is_data(item):
        text = portable(item) if isinstance(item, str) else repr(_canonical(item))
        return text if len(text) <= _LONGEST_SHOWN else f"data {digest(item)}"
    item = item.func if isinstance(item, functools.partial) else item
    return getattr(item, "__name__", None) or type(item).__name__


def portable(text: str | PurePath) -> str:
    """`text`, or if it is an absolute path, its last part: a study may be moved."""
    path = PurePath(text)
    return path.name if path.is_absolute() and "\n" not in str(text) else str(text)


def digest(item: Any) -> str:
    """A short hash of data."""
    return hashlib.sha256(repr(_canonical(item)).encode()).hexdigest()[:12]


def _canonical(item: Any) -> Any:
    """Data whose `repr` is whole, and the same in every process."""
    if isinstance(item, np.ndarray) and item.size > 16:
        return item.shape, hashlib.sha256(item.tobytes()).hexdigest()
    if isinstance(item, np.ndarray | np.generic):
        return item.tolist()
    if isinstance(item, Mapping):
        return {str(key): _canonical(part) for key, part in item.items()}
    if isinstance(item, Set):
        return sorted(map(_canonical, item), key=repr)
    if isinstance(item, tuple | list):
        return [_canonical(part) for part in item]
    return portable(item) if isinstance(item, str | PurePath) else item


def _is_users(item: Any) -> bool:
    """Whether a function or class is the user's own, as one whose module is unknown must be."""
    module = sys.modules.get(item.__module__)
    return is_users(module) if module else True


def _members(cls: type) -> dict[str, Any]:
    """A class's methods and constants, without what Python itself put there."""
    members = {name: getattr(value, "__func__", value) for name, value in vars(cls).items()}
    return {
        name: value
        for name, value in members.items()
        if not name.startswith(("__", "_abc_")) or name in ("__call__", *_CONSTRUCTORS)
    }


def _text(fn: FunctionType) -> tuple[str, Any]:
    """A function's source in a normal form or, where that cannot be had, its bytecode."""
    try:
        node = ast.parse(textwrap.dedent(inspect.getsource(fn.__code__))).body[0]
    except (OSError, SyntaxError, IndexError):
        node = None
    if isinstance(node, ast.FunctionDef) and node.name == fn.__code__.co_name:
        for inner in ast.walk(node):
            if isinstance(inner, ast.FunctionDef) and ast.get_docstring(inner) is not None:
                del inner.body[0]
        return "code", ast.unparse(node)
    steps = [step for code in _nested(fn.__code__) for step in dis.get_instructions(code)]
    return f"{sys.implementation.cache_tag} code", [
        (step.opname, step.argval if is_data(step.argval) else None) for step in steps
    ]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _written(steps: list[dis.Instruction]) -> Iterator[str]:
    """The names of what instructions assign to, index into to assign, or call `append` on."""
    # An expression such as `self.counts[key]` starts where the names that lead to it start.
    names: dict[Any, list[str]] = {}
    for step in steps:
        leading = names.setdefault(step.positions and step.positions[::2], [])
        calls = step.opname in ("LOAD_METHOD", "LOAD_ATTR") and step.argval in _MUTATORS
        if calls or step.opname == "STORE_SUBSCR":
            yield from leading
        elif step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR"):
            leading.append(step.argval)
        elif step.opname in _STORES:
            yield step.argval
