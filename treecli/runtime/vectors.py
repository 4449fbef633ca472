"""Vectors as single values in kernels, for loops that the compiler does not vectorise by itself.

`load`, `store`, `splat` and `gather` deal in eight doubles; the rest take vectors of any width.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from treecli.runtime.intrinsics import item_pointer
from treecli.runtime.vector_type import VectorType, as_vector, assemble, filler, fold, loader, storer, vector_among

WIDTH = 8
CACHE_LINE = 64
DOUBLES = VectorType(types.float64, WIDTH)

Vector = Any

# A row of a contiguous array [row, WIDTH] of doubles or unsigned numbers.
load, store = loader(WIDTH, WIDTH, types.float64), storer(WIDTH)
splat = filler(WIDTH, types.float64)


def aligned_zeros(shape: tuple[int, ...], dtype: type = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector lies across two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + CACHE_LINE, dtype=np.uint8)
    return room[-room.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)


@intrinsic
def gather(_typing: Any, array: Any, start: Any, offsets: Any) -> Any:
    """The items `start + offsets[lane]` of a contiguous array of unsigned numbers, taken as flat."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = item_pointer(context, builder, signature, arguments)
        steps = cgutils.unpack_tuple(builder, arguments[2], WIDTH)
        items = [builder.load(builder.gep(first, [step])) for step in steps]
        return builder.uitofp(assemble(builder, items), context.get_value_type(DOUBLES))

    return DOUBLES(array, start, offsets), generate


@intrinsic
def where(_typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """`mask` is a comparison's result, or a word with a bit for each lane."""
    kind = vector_among(chosen, otherwise) or mask.of(types.float64)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.bitcast(arguments[0], context.get_value_type(kind.of(types.boolean)))
        pairs = zip(arguments[1:], signature.args[1:], strict=True)
        return builder.select(flags, *(as_vector(context, builder, value, given, kind) for value, given in pairs))

    return kind(mask, chosen, otherwise), generate


@intrinsic
def floor(_typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, name = arguments[0].type, f"llvm.floor.v{vector.width}f{vector.item.bitwidth}"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind]), name)
        return builder.call(function, arguments)

    return vector(vector), generate


@intrinsic
def lane_of(_typing: Any, vector: Any, lane: Any) -> Any:
    return vector.item(vector, lane), lambda context, builder, _, arguments: builder.extract_element(*arguments)


@intrinsic
def total(_typing: Any, vector: Any) -> Any:
    """The sum of the lanes, added pairwise."""
    return vector.item(vector), lambda context, builder, _, arguments: fold(builder, arguments[0], builder.fadd)


@intrinsic
def largest(_typing: Any, vector: Any) -> Any:
    """The greatest lane of a vector without NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return fold(builder, arguments[0], lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))

    return vector.item(vector), generate


@intrinsic
def mask_bits(_typing: Any, mask: Any) -> Any:
    """A bit for each lane, the first lane's lowest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(mask.width)), ir.IntType(64))

    return types.uint64(mask), generate
