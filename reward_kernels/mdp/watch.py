"""Noticing that a call changed something that it can reach, and undoing the change."""

import array
import functools
import gc
import io
import logging
import operator
import pickle
import random
import sys
import types
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import Enum
from numbers import Number
from pathlib import PurePath
from typing import Any

import numpy as np

from reward_kernels.core.code import (
    PACKAGE,
    filled_cells,
    is_ours,
    is_users_name,
    names_in,
    package_of,
)
from reward_kernels.core.values import FrozenMap, Value

_PLAIN = frozenset({int, float, bool, str, bytes, type(None), np.float64, np.int64, np.bool_})
# These never change, or only take output.
_INERT = (
    Number,
    str,
    np.generic,
    np.dtype,
    range,
    slice,
    Enum,
    PurePath,
    logging.Logger,
    io.IOBase,
)
_CONTAINERS = (dict, list, set, deque)
_WRAPPED = ("__self__", "__func__", "__wrapped__", "func", "args", "keywords", "fget", "pyfunc")
_EMPTY = object()
_SMALL_CACHE, _UNCHANGING = 8, _PLAIN | {object}


class Watch:
    """A record of the data that some functions or objects can reach.

    It follows containers, attributes, closures, defaults and the globals that a function names. It
    does not follow the code of installed libraries, unless one of `roots` comes from there.

    Args:
        roots: The functions or objects.
        our_code: Also follow the code of this package.

    Attributes:
        foreign: Whether there is anything besides this package's own immutable values.
        iterates: Whether there is an iterator, whose position can be neither read nor restored.
        opaque: Whether there is another object whose contents cannot be read.
        reached: Everything that was found, by id.
        size: Roughly how many entries `changed` compares.

    >>> seen = set()
    >>> watch = Watch([seen.add])
    >>> seen.add(3)
    >>> watch.changed()
    True
    >>> watch.restore()
    >>> seen
    set()
    """

    def __init__(self, roots: Iterable[Any], *, our_code: bool = False) -> None:
        self.foreign = self.iterates = self.opaque = False
        self.reached: dict[int, Any] = {}
        self.size = 0
        self._followed = {PACKAGE} if our_code else set()
        self._containers: list[Any] = []
        self._contents: list[Any] = []
        self._readers: list[Callable[[], Any]] = []
        self._writers: list[Callable[[Any], Any]] = []
        self._values: list[Any] = []
        self._pending: list[Any] = []
        # For each `functools.cache`, whether it has gained something that can change.
        self._caches: dict[Any, bool] = {}
        for root in roots:
            self._follow(root)
            self._pending.append(root)
        self._visit_pending()

    def _visit_pending(self) -> None:
        while self._pending:
            item = self._pending.pop()
            if type(item) not in _PLAIN and id(item) not in self.reached:
                self.reached[id(item)] = item
                self._visit(item)

    def changed(self) -> bool:
        """Whether anything differs from the record."""
        for cache in list(self._caches):
            self._visit_cached(cache)
            self._caches[cache] |= any(id(one) not in self.reached for one in self._pending)
            self._visit_pending()
        return not (
            _equal(self._contents, self._containers)
            and _equal(self._values, list(map(operator.call, self._readers)))
        )

    def restore(self) -> None:
        """Put back, in place, whatever differs from the record."""
        for cache in filter(self._caches.get, self._caches):
            cache.cache_clear()
        for container, contents in zip(self._containers, self._contents, strict=True):
            if not _equal(contents, container):
                container.clear()
                if isinstance(container, dict):
                    for key, value in contents.items():
                        container[key] = value
                else:
                    (container.update if isinstance(container, set) else container.extend)(contents)
        for read, write, value in zip(self._readers, self._writers, self._values, strict=True):
            if not _equal([value], [read()]):
                write(value)

    def _follow(self, code: Any) -> None:
        """Follow the package of a user's own function, even if it is installed."""
        if not is_ours(code):
            self._followed.add(package_of(code))
            self._followed -= {"builtins", "functools", "numpy", "numba"}

    def _visit(self, item: Any) -> None:
        if type(item) in (tuple, frozenset, FrozenMap):
            self._pending += item.values() if isinstance(item, dict) else item
        elif isinstance(item, Value) and is_ours(item):
            for part in item.arguments().values():
                if callable(part):
                    self._follow(part)
                self._pending.append(part)
        elif not isinstance(item, _INERT):
            self.foreign = True
            self._visit_foreign(item)

    def _visit_foreign(self, item: Any) -> None:
        if type(item) in _CONTAINERS:
            self._container(item)
        elif isinstance(item, np.ndarray):
            self._array(item)
        elif isinstance(item, types.FunctionType):
            self._function(item)
        elif isinstance(item, type):
            self._class(item)
        elif isinstance(item, np.random.Generator):
            self._pending.append(item.bit_generator)
        elif isinstance(item, np.random.BitGenerator):
            self._state(lambda: item.state, functools.partial(setattr, item, "state"))
        elif isinstance(item, np.random.RandomState):
            self._state(lambda: item.get_state(legacy=False), item.set_state)
        elif isinstance(item, random.Random):
            if not isinstance(item, random.SystemRandom):
                self._state(item.getstate, item.setstate)
        elif isinstance(item, bytearray | array.array):
            self._keep(lambda: item[:], functools.partial(item.__setitem__, slice(None)))
        elif not isinstance(item, types.ModuleType):
            self._instance(item)

    def _container(self, item: Any) -> None:
        contents = next(kind for kind in _CONTAINERS if isinstance(item, kind))(item)
        self._containers.append(item)
        self._contents.append(contents)
        self._pending += contents.values() if isinstance(contents, dict) else contents
        self.size += len(contents)

    def _array(self, item: np.ndarray) -> None:
        write = functools.partial(setattr, item := np.asarray(item), "flat")
        if item.dtype.hasobject:
            self._keep(lambda: list(item.flat), write)
            self._pending += item.flat
        elif item.flags.writeable:
            self._keep(item.tobytes, lambda data: write(np.frombuffer(data, item.dtype)))
            self.size += item.nbytes // 256

    def _function(self, fn: types.FunctionType) -> None:
        if not self._follows(fn.__globals__.get("__name__")):
            # A library's decorator keeps the user's function in its closure.
            self._pending += filter(callable, (cell.cell_contents for _, cell in filled_cells(fn)))
            return
        self._pending += fn.__defaults__, fn.__kwdefaults__, vars(fn)
        names = names_in(fn.__code__)
        found = [self._attribute(cell, "cell_contents") for _, cell in filled_cells(fn)]
        found += self._entries(fn.__globals__, names)
        # A module that the function imports itself is not among its globals.
        found += map(sys.modules.get, names)
        modules = set()
        while found:
            module = found.pop()
            if isinstance(module, types.ModuleType) and module not in modules:
                modules.add(module)
                if self._follows(module.__name__):
                    found += self._entries(vars(module), names)
                else:
                    # The functions of `random` and `numpy.random` are methods of one generator.
                    members = list(map(vars(module).get, names))
                    self._pending += [one for one in members if type(one) in _METHODS]
                    found += members

    def _class(self, kind: type) -> None:
        self._pending += kind.__bases__
        if self._follows(kind.__module__):
            self._keep(lambda: _members(kind), functools.partial(_set_members, kind))
            self._pending += _members(kind).values()

    def _instance(self, item: Any) -> None:
        kind: Any = type(item)
        self._pending.append(kind)
        if not self._follows(kind.__module__):
            if isinstance(item, functools.partial):
                self._follow(item.func)
            if hasattr(item, "cache_clear"):
                self._caches[item] = False
                self._visit_cached(item)
            if callable(item) or isinstance(item, _DESCRIPTORS):
                self._pending += [getattr(item, name, None) for name in _WRAPPED]
                return
            self.iterates |= isinstance(item, Iterator)
            self.opaque |= not (getattr(item, "__dict__", None) or isinstance(item, _OPEN))
        if isinstance(item, _CONTAINERS):
            self._container(item)
        elif isinstance(item, tuple):
            self._pending += item
        slots, caches = _layout(kind)
        for name in slots:
            self._attribute(item, name)
        if type(held := getattr(item, "__dict__", None)) is dict:
            if caches:  # A cached property adds an entry, and that is no change.
                self._entries(held, list(held))
            else:
                self._pending.append(held)

    def _visit_cached(self, cache: Any) -> None:
        """Watch the results of a small cache, which may hand out one container to be filled."""
        if 0 < cache.cache_info().currsize <= _SMALL_CACHE:
            # An unbounded cache refers to a dict of its results, and a bounded one to each.
            held = [one for one in gc.get_referents(cache) if one is not vars(cache)]
            if cache.cache_info().maxsize is None:
                held = [result for one in held if type(one) is dict for result in one.values()]
            else:
                held.remove(next(one for one in reversed(held) if type(one) is dict))
            self._pending += [
                one for one in held if not (type(one) in _UNCHANGING or callable(one))
            ]

    def _entries(self, namespace: dict[str, Any], names: Collection[str]) -> list[Any]:
        def write(values: list[Any]) -> None:
            for name, value in zip(names, values, strict=True):
                if value is _EMPTY:
                    namespace.pop(name, None)
                else:
                    namespace[name] = value

        values = self._keep(lambda: [namespace.get(name, _EMPTY) for name in names], write)
        self._pending += [value for value in values if value is not _EMPTY]
        return list(values)

    def _attribute(self, item: Any, name: str) -> Any:
        def write(value: Any) -> None:
            delattr(item, name) if value is _EMPTY else setattr(item, name, value)

        if (value := self._keep(lambda: getattr(item, name, _EMPTY), write)) is not _EMPTY:
            self._pending.append(value)
        return value

    def _state(self, read: Callable[[], Any], write: Callable[[Any], Any]) -> None:
        self._keep(lambda: pickle.dumps(read()), lambda data: write(pickle.loads(data)))
        self.size += 100

    def _keep(self, read: Callable[[], Any], write: Callable[[Any], Any]) -> Any:
        self._readers.append(read)
        self._writers.append(write)
        self._values.append(read())
        self.size += 4
        return self._values[-1]

    def _follows(self, module: str | None) -> bool:
        return (module or "").partition(".")[0] in self._followed or is_users_name(module)


_METHODS = {type(random.random), type(random.uniform), type(np.random.random)}
_DESCRIPTORS = (property, classmethod, functools.cached_property, types.MemberDescriptorType)
_OPEN = (*_CONTAINERS, tuple, types.SimpleNamespace)


def _equal(recorded: Any, present: Any) -> bool:
    try:
        return bool(recorded == present)
    except Exception:  # An array, say, took the place of another, and has no one truth value.
        return False


def _members(kind: type) -> dict[str, Any]:
    """A class's methods and data, without what Python itself keeps there."""
    return {name: one for name, one in vars(kind).items() if name[0] != "_" or _kept(name, one)}


def _kept(name: str, member: Any) -> bool:
    return isinstance(member, types.FunctionType) or not name.startswith(("__", "_abc_"))


def _set_members(kind: type, members: dict[str, Any]) -> None:
    for name in _members(kind).keys() - members.keys():
        delattr(kind, name)
    for name, member in members.items():
        setattr(kind, name, member)


@functools.lru_cache(maxsize=256)
def _layout(kind: type) -> tuple[list[str], bool]:
    """The slots of a class's instances, and whether it has a cached property."""
    slotted = [base for base in kind.__mro__ if "__slots__" in vars(base)]
    members = [item for base in slotted for item in vars(base).items()]
    slots = [name for name, one in members if isinstance(one, types.MemberDescriptorType)]
    every = (one for base in kind.__mro__ for one in vars(base).values())
    return slots, any(isinstance(one, functools.cached_property) for one in every)
