"""Processor instructions that numba has no word for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

BYTE_POINTER = ir.IntType(8).as_pointer()
INT32 = ir.IntType(32)


def item_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of item `arguments[1]` of the contiguous array `arguments[0]`, taken as flat."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [context.cast(builder, arguments[1], signature.args[1], types.intp)])


@intrinsic
def prefetch(_typing: Any, array: Any, flat_index: Any) -> Any:
    """Start loading an item into the cache. An index out of bounds is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.bitcast(item_pointer(context, builder, signature, arguments), BYTE_POINTER)
        kind = ir.FunctionType(ir.VoidType(), [BYTE_POINTER, INT32, INT32, INT32])
        # With typed pointers, as in LLVM 14, the name ends in "p0i8"; LLVM corrects the ending as it parses.
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        read, keep_close, data = INT32(0), INT32(3), INT32(1)
        builder.call(function, [address, read, keep_close, data])

    return types.void(array, flat_index), generate


@intrinsic
def lowest_set_bit(_typing: Any, word: Any) -> Any:
    """The position of the lowest 1 in a 64-bit word that is not zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.uint64), generate


@intrinsic
def count_bits(_typing: Any, word: Any) -> Any:
    """The number of 1s in a 64-bit word."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


@intrinsic
def multiply_add(_typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend`, rounded only once."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), generate
