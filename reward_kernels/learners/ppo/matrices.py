"""Matrix products for small networks, in vector instructions that LLVM fits to the processor.

At these sizes BLAS spends much of its time on packing its operands, and its threads would compete
with a study's workers. Matrices are padded with zeros to whole tiles, so there are no edge cases.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from reward_kernels.learners.ppo.compiling import inner

TILE_ROWS, TILE_COLUMNS = 4, 16
_BLOCK = 8
_CACHE_LINE = 64

# An intrinsic is called without its first parameter, which Numba's annotations do not express.
intrinsic: Callable[[Any], Any] = extending.intrinsic


def aligned_zeros(*shape: int) -> np.ndarray:
    """A float32 array that begins on a cache line, so that no vector straddles two."""
    size = 4 * int(np.prod(shape))
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(np.float32).reshape(shape)


def padded_width(width: int) -> int:
    """A row length of whole tiles. At multiples of 128, rows would evict each other from cache."""
    width += -width % TILE_COLUMNS
    return width if width % 128 else width + TILE_COLUMNS


@inner
def multiply_add(
    out: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray, shape: tuple[int, int, int]
) -> None:
    """``out = a @ b + c``, where `c` is a matrix or one row.

    `shape` gives the rows, depth and columns in use. Rows and columns are rounded up to tiles.
    """
    rows, depth, columns = shape
    for column in range(0, columns, TILE_COLUMNS):
        for row in range(0, rows, TILE_ROWS):
            _multiply_tile(out, a, b, c, row, column, depth)


@inner
def add_rows(out: np.ndarray, a: np.ndarray) -> None:
    """``out += a.sum(axis=0)``, where the rows of `a` consist of whole tiles."""
    for column in range(0, len(out), TILE_COLUMNS):
        _add_tile_rows(out, a, column, len(a))


@inner
def transpose(out: np.ndarray, a: np.ndarray) -> None:
    """``out[:] = a.T``, where both sides of `a` are multiples of `TILE_COLUMNS`."""
    for row in range(0, a.shape[0], _BLOCK):
        for column in range(0, a.shape[1], _BLOCK):
            _transpose_block(out, a, row, column)


class _Matrix:
    """Emits the loads and stores of vectors that lie along a matrix's rows. A row broadcasts."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._context, self._builder, self._kind = context, builder, kind
        self._array = context.make_array(kind)(context, builder, value)

    def load(self, row: Any, below: int, column: Any, lanes: int) -> Any:
        return self._builder.load(self._pointer(row, below, column, lanes), align=4)

    def store(self, row: Any, below: int, column: Any, vector: Any) -> None:
        self._builder.store(vector, self._pointer(row, below, column, vector.type.count), align=4)

    def _pointer(self, row: Any, below: int, column: Any, lanes: int) -> Any:
        at = [self._builder.add(row, row.type(below)), column][-self._kind.ndim :]
        entry = cgutils.get_item_pointer(self._context, self._builder, self._kind, self._array, at)
        return self._builder.bitcast(entry, ir.VectorType(ir.FloatType(), lanes).as_pointer())


def _shuffled(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


@intrinsic
def as_matrix(typing: Any, memory: Any, height: Any, width: Any) -> Any:
    """``memory[: height * width].reshape(height, width)``, without a call into Numba's library."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.make_array(memory)(context, builder, values[0])
        matrix = context.make_array(signature.return_type)(context, builder)
        size = vector.itemsize
        strides = [builder.mul(values[2], size), size]
        context.populate_array(
            matrix,
            data=vector.data,
            shape=list(values[1:]),
            strides=strides,
            itemsize=size,
            meminfo=None,
        )
        return matrix._getvalue()

    return memory.copy(ndim=2)(memory, types.intp, types.intp), emit


@intrinsic
def _multiply_tile(
    typing: Any, out: Any, a: Any, b: Any, c: Any, row: Any, column: Any, depth: Any
) -> Any:
    """One tile of `multiply_add`, whose sums stay in registers for the whole depth."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, a, b, c = (_Matrix(context, builder, signature.args[i], values[i]) for i in range(4))
        row, column, depth = values[4:]
        sums = [
            cgutils.alloca_once_value(builder, c.load(row, i, column, TILE_COLUMNS))
            for i in range(TILE_ROWS)
        ]
        with cgutils.for_range(builder, depth) as loop:
            vector = b.load(loop.index, 0, column, TILE_COLUMNS)
            for i, total in enumerate(sums):
                entry = a.load(row, i, loop.index, 1)
                factor = _shuffled(builder, entry, entry, [0] * TILE_COLUMNS)
                product = builder.fmul(factor, vector, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for i, total in enumerate(sums):
            out.store(row, i, column, builder.load(total))

    return types.void(out, a, b, c, types.intp, types.intp, types.intp), emit


@intrinsic
def _add_tile_rows(typing: Any, out: Any, a: Any, column: Any, rows: Any) -> Any:
    """One tile's width of `add_rows`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, a = (_Matrix(context, builder, signature.args[i], values[i]) for i in range(2))
        column, rows = values[2:]
        total = cgutils.alloca_once_value(builder, out.load(rows, 0, column, TILE_COLUMNS))
        with cgutils.for_range(builder, rows) as loop:
            vector = a.load(loop.index, 0, column, TILE_COLUMNS)
            builder.store(builder.fadd(builder.load(total), vector), total)
        out.store(rows, 0, column, builder.load(total))

    return types.void(out, a, types.intp, types.intp), emit


@intrinsic
def _transpose_block(typing: Any, out: Any, a: Any, row: Any, column: Any) -> Any:
    """One 8×8 block of `transpose`: interleaving its two halves three times transposes it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, a = (_Matrix(context, builder, signature.args[i], values[i]) for i in range(2))
        row, column = values[2:]
        interleaved = [lane + side for lane in range(_BLOCK) for side in (0, _BLOCK)]
        vectors = [a.load(row, i, column, _BLOCK) for i in range(_BLOCK)]
        for _ in range(3):
            vectors = [
                _shuffled(builder, vectors[i], vectors[i + _BLOCK // 2], lanes)
                for i in range(_BLOCK // 2)
                for lanes in (interleaved[:_BLOCK], interleaved[_BLOCK:])
            ]
        for i, vector in enumerate(vectors):
            out.store(column, i, row, vector)

    return types.void(out, a, types.intp, types.intp), emit
