"""Telling the user's own code from that of Python, of this package and of installed ones."""

import site
import sys
import sysconfig
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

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
    ours = name.partition(".")[0] == "reward_kernels"
    return isinstance(place, str) and not ours and not _is_library(place)


def is_users_definition(item: Any) -> bool:
    """Whether a function or class is the user's own, as one whose module is unknown must be."""
    # A wrapper takes the `__module__` of what it wraps, but keeps its globals.
    name = getattr(item, "__globals__", {}).get("__name__", item.__module__)
    return name == "__main__" or name not in sys.modules or is_users(sys.modules[name])


@cache
def _is_library(place: str) -> bool:
    parts = Path(place).parts
    return "site-packages" in parts or any(map(Path(place).is_relative_to, _LIBRARY_FOLDERS))
