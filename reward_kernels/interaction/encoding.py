"""Observations as the rows of numbers that a network reads, as SB3 preprocesses them."""

import functools
import itertools
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from reward_kernels.core.errors import InputError, describe
from reward_kernels.core.spaces import has_fixed_size, is_text

TEXT_WIDTH = 128
SMALLEST_CNN_INPUT = 36  # The shortest side of an image that SB3's convolutions take.


class Encoding:
    """Converts observations of one space to rows of float32, with their parts concatenated.

    A discrete value is one-hot, a Box is flattened, and a text is a hash of its words and of its
    pairs of words.

    Args:
        space: The observation space.
        scale_images: Whether to divide images by 255.
        one_hot: Unless 0, each entry of a Box is rounded, and is one-hot over this many classes.
            Other whole numbers wrap around.

    Attributes:
        parts: For each space that is no Tuple or Dict: its keys, itself, and its columns.
        width: The length of a row.
        is_identity: Whether an observation is its own row.

    Examples:
        >>> Encoding(spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 9)])).rows([(1, [5])]).tolist()
        [[0.0, 1.0, 5.0]]
    """

    def __init__(self, space: Any, scale_images: bool = True, one_hot: int = 0) -> None:
        self.space, self.width, self.one_hot = space, 0, one_hot
        self.parts: list[tuple[tuple[Any, ...], Any, slice]] = []
        self._writers = []
        for keys, leaf in _keyed_leaves(space):
            width, write = _writer(leaf, scale_images, one_hot)
            self.parts.append((keys, leaf, slice(self.width, self.width + width)))
            self._writers.append(write)
            self.width += width
        self._is_plain = self._writers == [_write_numbers] and not self.parts[0][0]
        self.is_identity = self._is_plain and len(space.shape) == 1

    def box_columns(self) -> np.ndarray:
        """Whether each column comes from a Box, which is what `VecNormalize` normalises."""
        found = np.zeros(self.width, bool)
        for _, space, columns in self.parts:
            found[columns] = isinstance(space, spaces.Box) and not self.one_hot
        return found

    def rows(self, observations: Any, batched: bool = False) -> np.ndarray:
        """A new matrix for a list of observations or, if `batched`, for a vector env's batch."""
        try:
            if self._is_plain:
                rows = np.array(observations, np.float32)
                is_flat = rows.shape[1:] == (self.width,)
                return rows if is_flat else rows.reshape(len(rows), self.width)
            return self._by_part(observations, batched)
        except (IndexError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"An observation does not fit the observation space {self.space}: {describe(error)}"
            ) from error

    def _by_part(self, observations: Any, batched: bool) -> np.ndarray:
        rows: Any = None
        for (keys, leaf, columns), write in zip(self.parts, self._writers, strict=True):
            values = observations
            for key in keys:
                values = values[key] if batched else [value[key] for value in values]
            if rows is None:
                rows = np.zeros((len(values), self.width), np.float32)
            write(leaf, values, rows[:, columns])
        return rows


def is_image(space: Any) -> bool:
    """Whether SB3 takes `space` for images: three axes of bytes from 0 to 255."""
    is_bytes = isinstance(space, spaces.Box) and len(space.shape) == 3 and space.dtype == np.uint8
    return is_bytes and not space.low.any() and bool((space.high == 255).all())


def _keyed_leaves(space: Any, keys: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        yield keys, space
        return
    for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
        yield from _keyed_leaves(part, (*keys, key))


def _writer(space: Any, scale_images: bool, one_hot: int) -> tuple[int, Any]:
    """How many columns a part takes, and the function that fills them."""
    if is_text(space):
        return TEXT_WIDTH, _write_texts
    if isinstance(space, spaces.Discrete):
        return int(space.n), _write_one_hot
    if isinstance(space, spaces.MultiDiscrete):
        return int(space.nvec.sum()), _write_several_hot
    if one_hot and isinstance(space, spaces.Box):
        return math.prod(space.shape) * one_hot, _write_each_hot
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        is_scaled = scale_images and is_image(space)
        return math.prod(space.shape), _write_images if is_scaled else _write_numbers
    if has_fixed_size(space):
        return spaces.flatdim(space), _write_flattened
    raise InputError(
        f"A network needs observations of a fixed size, or text, got {space}. Encode or remove "
        "that part with a wrapper, such as Gymnasium's FilterObservation."
    )


def _write_numbers(space: Any, values: Sequence[Any], out: np.ndarray) -> None:
    out[:] = np.asarray(values).reshape(out.shape)


def _write_images(space: Any, values: Sequence[Any], out: np.ndarray) -> None:
    _write_numbers(space, values, out)
    out /= 255


def _write_one_hot(space: Any, values: Sequence[Any], out: np.ndarray) -> None:
    start, count = int(space.start), out.shape[1]
    for row, value in enumerate(values):
        if not 0 <= (column := int(value) - start) < count:
            raise ValueError(f"{value} is not in {space}.")
        out[row, column] = 1


def _write_each_hot(space: Any, values: Sequence[Any], out: np.ndarray) -> None:
    entries = np.asarray(values).reshape(len(out), math.prod(space.shape))
    if entries.dtype.kind == "f":
        if not np.isfinite(entries).all():
            raise ValueError("It has a NaN or infinite entry.")
        entries = np.rint(entries)
    classes = out.shape[1] // entries.shape[1]
    columns = entries.astype(np.int64) % classes + np.arange(0, out.shape[1], classes)
    np.put_along_axis(out, columns, 1, axis=1)


def _write_several_hot(space: Any, values: Sequence[Any], out: np.ndarray) -> None:
    counts = space.nvec.ravel().astype(np.int64)
    chosen = np.asarray(values, np.int64).reshape(len(out), len(counts)) - space.start.ravel()
    if ((chosen < 0) | (chosen >= counts)).any():
        raise ValueError(f"One of {np.asarray(values).tolist()} is not in {space}.")
    out[np.arange(len(out))[:, None], chosen + (counts.cumsum() - counts)] = 1


def _write_flattened(space: Any, values: Sequence[Any], out: np.ndarray) -> None:
    out[:] = [spaces.flatten(space, value) for value in values]


def _write_texts(space: Any, values: Sequence[str], out: np.ndarray) -> None:
    out[:] = [_hashed(text) for text in values]


@functools.lru_cache(maxsize=4096)
def _hashed(text: str) -> np.ndarray:
    """A Bloom filter of the words, their pairs and the whole. Saved policies depend on it."""
    words, row = re.findall(r"\w+|\S", text), np.zeros(TEXT_WIDTH, np.float32)
    for token in (*words, *map(" ".join, itertools.pairwise(words)), text):
        checksum = zlib.crc32(token.encode())
        row[checksum % TEXT_WIDTH] = row[(checksum >> 16) % TEXT_WIDTH] = 1
    return row
