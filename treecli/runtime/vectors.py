"""Eight doubles as one value in kernels, for loops that the compiler does not vectorise by itself.

Vectors take + - * / and comparisons, with each other or with numbers; a comparison gives a mask, and masks
take &. LLVM maps them onto whatever registers the processor has, with the same results on all.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from treecli.runtime.intrinsics import INT32, item_pointer

WIDTH = 8
CACHE_LINE = 64
DOUBLES = ir.VectorType(ir.DoubleType(), WIDTH)

Vector = Any


def aligned_zeros(shape: tuple[int, ...], dtype: type = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector lies across two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + CACHE_LINE, dtype=np.uint8)
    return room[-room.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)


class VectorType(types.Type):
    pass


VECTOR, MASK = VectorType("vector"), VectorType("mask")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, DOUBLES if kind == VECTOR else ir.VectorType(ir.IntType(1), WIDTH))


def _assemble(builder: Any, items: list[Any]) -> Any:
    vector = ir.VectorType(items[0].type, WIDTH)(ir.Undefined)
    for lane, item in enumerate(items):
        vector = builder.insert_element(vector, item, INT32(lane))
    return vector


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if isinstance(kind, VectorType):
        return value
    undefined = DOUBLES(ir.Undefined)
    first = builder.insert_element(undefined, context.cast(builder, value, kind, types.float64), INT32(0))
    return builder.shuffle_vector(first, undefined, ir.VectorType(INT32, WIDTH)(None))


def _define(operation: Any, emit: Callable[[Any, Any, Any], Any], operand: VectorType, result: VectorType) -> None:
    @type_callable(operation)
    def infer(_context: Any) -> Any:
        return lambda left, right: result if operand in (left, right) else None

    @lower_builtin(operation, VectorType, VectorType)
    @lower_builtin(operation, VectorType, types.Number)
    @lower_builtin(operation, types.Number, VectorType)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *pair) for pair in pairs))


def _comparison(symbol: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, left, right: builder.fcmp_ordered(symbol, left, right)


for _name in ("add", "sub", "mul", "truediv"):
    _define(getattr(operator, _name), getattr(ir.IRBuilder, "f" + _name.removeprefix("true")), VECTOR, VECTOR)
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define(getattr(operator, _name), _comparison(_symbol), VECTOR, MASK)
_define(operator.and_, ir.IRBuilder.and_, MASK, MASK)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    first = item_pointer(context, builder, signature, [arguments[0], context.get_constant(signature.args[1], 0)])
    vectors = builder.bitcast(first, ir.VectorType(context.get_data_type(signature.args[0].dtype), WIDTH).as_pointer())
    return builder.gep(vectors, [context.cast(builder, arguments[1], signature.args[1], types.intp)])


@intrinsic
def splat(_typing: Any, number: Any) -> Any:
    """The number in every lane."""
    return VECTOR(number), lambda context, builder, _, arguments: _as_vector(context, builder, arguments[0], number)


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """Row `index` of a contiguous array [row, WIDTH] of doubles or unsigned numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        items = builder.load(_address(context, builder, signature, arguments), align=1)
        return items if array.dtype == types.float64 else builder.uitofp(items, DOUBLES)

    return VECTOR(array, index), generate


@intrinsic
def store(_typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """The inverse of `load`. Values must fit the array's type; fractions are dropped."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        items = arguments[2]
        if array.dtype != types.float64:
            items = builder.fptoui(items, ir.VectorType(context.get_data_type(array.dtype), WIDTH))
        builder.store(items, _address(context, builder, signature, arguments), align=1)

    return types.void(array, index, VECTOR), generate


@intrinsic
def gather(_typing: Any, array: Any, start: Any, offsets: Any) -> Any:
    """The items `start + offsets[lane]` of a contiguous array of unsigned numbers, taken as flat."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = item_pointer(context, builder, signature, arguments)
        steps = cgutils.unpack_tuple(builder, arguments[2], WIDTH)
        return builder.uitofp(_assemble(builder, [builder.load(builder.gep(first, [step])) for step in steps]), DOUBLES)

    return VECTOR(array, start, offsets), generate


@intrinsic
def where(_typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return builder.select(*(_as_vector(context, builder, *pair) for pair in pairs))

    return VECTOR(MASK, chosen, otherwise), generate


@intrinsic
def floor(_typing: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(DOUBLES, [DOUBLES])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.floor.v{WIDTH}f64"), arguments)

    return VECTOR(VECTOR), generate


@intrinsic
def lane_of(_typing: Any, vector: Any, lane: Any) -> Any:
    return types.float64(VECTOR, lane), lambda context, builder, _, arguments: builder.extract_element(*arguments)


@intrinsic
def largest(_typing: Any, vector: Any) -> Any:
    """The greatest lane of a vector without NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        best, distance = arguments[0], WIDTH // 2
        while distance:
            swap = ir.VectorType(INT32, WIDTH)([lane ^ distance for lane in range(WIDTH)])
            other = builder.shuffle_vector(best, best, swap)
            best, distance = builder.select(builder.fcmp_ordered(">", best, other), best, other), distance // 2
        return builder.extract_element(best, INT32(0))

    return types.float64(VECTOR), generate


@intrinsic
def mask_bits(_typing: Any, mask: Any) -> Any:
    """A bit for each lane, the first lane's lowest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(WIDTH)), ir.IntType(64))

    return types.uint64(MASK), generate
