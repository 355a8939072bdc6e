"""The releases of the installed packages that a learner and an env are made of."""

import contextlib
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from types import FunctionType, ModuleType
from typing import Any


def versions_behind(parts: Iterable[Any]) -> dict[str, str]:
    """The packages that define these objects, classes or functions, and those that they import.

    >>> import gymnasium
    >>> versions_behind([gymnasium.make("Taxi-v4").unwrapped])["gymnasium"] == gymnasium.__version__
    True
    """
    names: set[str] = set()
    for part in parts:
        if isinstance(part, FunctionType):
            names.update(_used_by_function(part))
        else:
            for kind in (part if isinstance(part, type) else type(part)).__mro__:
                names.update(_used_by_module(kind.__module__))
    packages = sorted({name.partition(".")[0] for name in names} - sys.stdlib_module_names)
    return {name.replace("_", "-"): found for name in packages if (found := _release(name))}


def _used_by_function(function: FunctionType) -> Iterator[str]:
    """The modules of the globals that it names, and those that it imports itself."""
    yield function.__module__ or ""
    for name in function.__code__.co_names:
        if name in function.__globals__:
            yield _home(function.__globals__[name])
        elif name in sys.modules:
            yield name


@cache
def _used_by_module(name: str) -> list[str]:
    # A worker has no copy of the user's script, and must name the same packages.
    module = None if name == "__main__" else sys.modules.get(name)
    return [name, *map(_home, list(vars(module).values()) if module else ())]


def _home(item: Any) -> str:
    if isinstance(item, ModuleType):
        return item.__name__
    return (item.__module__ or "") if isinstance(item, type | FunctionType) else ""


@cache
def _release(package: str) -> str | None:
    """None for a user's own module, which no installer knows."""
    with contextlib.suppress(PackageNotFoundError, ValueError):
        return version(package)
    return None
