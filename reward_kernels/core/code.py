"""Inspecting Python code: which package defines it, and which names it uses."""

import contextlib
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

PACKAGE = "reward_kernels"

_LIBRARY_FOLDERS = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
)


def is_users(module: ModuleType | None) -> bool:
    """Whether a module is the user's own: neither this package's, nor Python's, nor installed."""
    about = getattr(module, "__dict__", {})
    name, place = about.get("__name__", ""), about.get("__file__")
    if name == "__main__" and not place:
        return True
    place = place or next(iter(about.get("__path__") or ()), None)
    ours = name.partition(".")[0] == PACKAGE
    return isinstance(place, str) and not ours and not _is_library(place)


def is_users_name(module: str | None) -> bool:
    """`is_users` for a module's name. Code whose module is unknown must be the user's."""
    return module == "__main__" or module not in sys.modules or is_users(sys.modules[module])


def is_users_definition(item: Any) -> bool:
    """Whether a function or class is the user's own."""
    # A wrapper takes the `__module__` of what it wraps, but keeps its globals.
    return is_users_name(getattr(item, "__globals__", {}).get("__name__", item.__module__))


def is_ours(item: Any) -> bool:
    """Whether a function, a class or an object's class is defined in this package."""
    return package_of(item) == PACKAGE


def package_of(item: Any) -> str:
    """The top-level package that defines a function, a class or an object's class."""
    return (getattr(item, "__module__", None) or "").partition(".")[0]


def display_name(item: Any) -> str:
    """Returns the name that messages use for a function or a value."""
    return getattr(item, "__name__", None) or repr(item)


def nested(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of the functions within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def names_in(code: CodeType) -> list[str]:
    """The globals, modules and attributes that `code` and the functions within it name."""
    return list({name: None for one in nested(code) for name in one.co_names})


def filled_cells(fn: FunctionType) -> Iterator[tuple[str, CellType]]:
    """The variables that a function closes over, by name, if they have a value yet."""
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            _ = cell.cell_contents
            yield name, cell


@cache
def _is_library(place: str) -> bool:
    installed = {"site-packages", "dist-packages"}.intersection(Path(place).parts)
    return bool(installed) or any(map(Path(place).is_relative_to, _LIBRARY_FOLDERS))
