"""Plain data in a short form that is the same in every process."""

import functools
import hashlib
import math
from collections.abc import Mapping, Set
from enum import Enum
from pathlib import PurePath
from typing import Any

import numpy as np

from reward_kernels.core.parameters import Label

_LONGEST_SHOWN = 80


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
