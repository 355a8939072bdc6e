"""Two machine instructions that Numba's public functions lack."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_INT32 = ir.IntType(32)


def _prefetch(context: Any, array: Any, row: Any) -> Any:
    """Start loading the first entry of ``array[row]`` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        given = context.make_array(array)(context, builder, arguments[0])
        start = builder.bitcast(given.data, ir.IntType(8).as_pointer())
        stride = builder.extract_value(given.strides, 0)
        address = builder.gep(start, [builder.mul(arguments[1], stride)])
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        instruction = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(instruction, [address, _INT32(0), _INT32(3), _INT32(1)])  # Read, keep, data.

    return types.void(array, types.intp), emit


def _lowest_bit(context: Any, mask: Any) -> Any:
    """The place of the lowest bit that is set in a uint64."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.uint64), emit


prefetch: Any = intrinsic(_prefetch)
lowest_bit: Any = intrinsic(_lowest_bit)
