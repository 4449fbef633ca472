"""Vectors as single values in kernels, for loops that the compiler does not vectorise by itself.

Vectors of floats take + - * / and < <= > >=, with each other or with numbers; unsigned ones take - & | == and >=.
A comparison gives a mask, and masks take &. LLVM cuts a vector into whatever registers the processor has, with the
same results on all.

`load`, `store`, `splat`, `gather` and `only_lane` deal in `WIDTH` lanes; `loader`, `storer` and `filler` make the
first three for other widths. `at_least` and `among` take 64 lanes, and the rest any power of two.
"""

import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from treecli.runtime.jit.intrinsics import INT32, item_pointer

WIDTH = 8
CACHE_LINE = 64
WORD = ir.IntType(64)

Vector = Any  # in a kernel's annotations
Emit = Callable[[Any, Any], Any]


def aligned_zeros(shape: tuple[int, ...], dtype: type = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector lies across two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.zeros(size + CACHE_LINE, dtype=np.uint8)
    return room[-room.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)


# The type


class VectorType(types.Type):
    def __init__(self, item: Any, width: int) -> None:
        self.item, self.width = item, width
        super().__init__(f"vector({width} x {item})")

    def of(self, item: Any) -> "VectorType":
        return VectorType(item, self.width)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.item).get_value_type(), kind.width))


DOUBLES = VectorType(types.float64, WIDTH)


# Pieces of generated code


def _pick(builder: Any, vector: Any, lanes: Iterable[int]) -> Any:
    chosen = list(lanes)
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(chosen))(chosen))


def _assemble(builder: Any, items: list[Any]) -> Any:
    vector = ir.VectorType(items[0].type, len(items))(ir.Undefined)
    for lane, item in enumerate(items):
        vector = builder.insert_element(vector, item, INT32(lane))
    return vector


def _repeat(builder: Any, item: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(item.type, width)(ir.Undefined), item, INT32(0))
    return _pick(builder, first, [0] * width)


def _fold(builder: Any, vector: Any, combine: Emit) -> Any:
    """One item from all, by combining the lower half with the upper again and again."""
    while half := vector.type.count // 2:
        vector = combine(_pick(builder, vector, range(half)), _pick(builder, vector, range(half, 2 * half)))
    return builder.extract_element(vector, INT32(0))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, wanted: VectorType) -> Any:
    """A vector as it is, or a number in every lane."""
    if isinstance(kind, VectorType):
        return value
    return _repeat(builder, context.cast(builder, value, kind, wanted.item), wanted.width)


def _vector_among(*kinds: Any) -> VectorType | None:
    """The one type of vector among these types, if there is just one."""
    found = {kind for kind in kinds if isinstance(kind, VectorType)}
    return found.pop() if len(found) == 1 else None


def _converted(context: Any, builder: Any, vector: Any, kind: VectorType, wanted: VectorType) -> Any:
    """Between doubles and unsigned numbers, or from singles to doubles."""
    if kind == wanted:
        return vector
    if isinstance(kind.item, types.Integer):
        return builder.uitofp(vector, context.get_value_type(wanted))
    convert = builder.fptoui if isinstance(wanted.item, types.Integer) else builder.fpext
    return convert(vector, context.get_value_type(wanted))


# Operators


def _define(operation: Any, emit: Callable[..., Any], *leading: str) -> None:
    """Give vectors an operator. `leading` holds a comparison's symbol, and then the result is a mask."""

    @type_callable(operation)
    def infer(_context: Any) -> Any:
        def result(left: Any, right: Any) -> VectorType | None:
            kind = _vector_among(left, right)
            return kind.of(types.boolean) if kind and leading else kind

        return result

    @lower_builtin(operation, VectorType, VectorType)
    @lower_builtin(operation, VectorType, types.Number)
    @lower_builtin(operation, types.Number, VectorType)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = next(kind for kind in signature.args if isinstance(kind, VectorType))
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *leading, *(_as_vector(context, builder, value, given, kind) for value, given in pairs))


def _by_item(floats: Callable[..., Any], unsigned: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *given: (unsigned if isinstance(given[-1].type.element, ir.IntType) else floats)(*given)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, _by_item(ir.IRBuilder.fsub, ir.IRBuilder.sub))
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.eq, ir.IRBuilder.icmp_unsigned, "==")
_define(operator.lt, ir.IRBuilder.fcmp_ordered, "<")
_define(operator.le, ir.IRBuilder.fcmp_ordered, "<=")
_define(operator.gt, ir.IRBuilder.fcmp_ordered, ">")
_define(operator.ge, _by_item(ir.IRBuilder.fcmp_ordered, ir.IRBuilder.icmp_unsigned), ">=")


# Loading and storing


def _address(context: Any, builder: Any, signature: Any, arguments: Any, step: int) -> Any:
    first = item_pointer(context, builder, signature, [arguments[0], context.get_constant(signature.args[1], 0)])
    steps = builder.bitcast(first, ir.ArrayType(context.get_data_type(signature.args[0].dtype), step).as_pointer())
    return builder.gep(steps, [context.cast(builder, arguments[1], signature.args[1], types.intp)])


def loader(width: int, step: int, as_doubles: bool = False) -> Any:
    """An intrinsic `load(array, index)`: `width` items of a contiguous array from item `step` × `index` on."""

    @intrinsic
    def load(_typing: Any, array: Any, index: Any) -> Any:
        stored, wanted = VectorType(array.dtype, width), VectorType(types.float64 if as_doubles else array.dtype, width)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _address(context, builder, signature, arguments, step)
            items = builder.load(builder.bitcast(address, context.get_value_type(stored).as_pointer()), align=1)
            return _converted(context, builder, items, stored, wanted)

        return wanted(array, index), generate

    return load


def storer(step: int) -> Any:
    """An intrinsic `store(array, index, vector)`. Values must fit the array's type; fractions are dropped."""

    @intrinsic
    def store(_typing: Any, array: Any, index: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            items = _converted(context, builder, arguments[2], vector, vector.of(array.dtype))
            address = _address(context, builder, signature, arguments, step)
            builder.store(items, builder.bitcast(address, items.type.as_pointer()), align=1)

        return types.void(array, index, vector), generate

    return store


def filler(width: int, as_doubles: bool = False) -> Any:
    """An intrinsic that puts a number in every lane."""

    @intrinsic
    def fill(_typing: Any, number: Any) -> Any:
        kind = VectorType(types.float64 if as_doubles else number, width)
        return kind(kind.item), lambda _context, builder, _, arguments: _repeat(builder, arguments[0], width)

    return fill


# A row of a contiguous array [row, WIDTH] of doubles or unsigned numbers.
load, store = loader(WIDTH, WIDTH, as_doubles=True), storer(WIDTH)
splat = filler(WIDTH, as_doubles=True)


@intrinsic
def gather(_typing: Any, array: Any, start: Any, offsets: Any) -> Any:
    """The items `start + offsets[lane]` of a contiguous array of unsigned numbers, taken as flat."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = item_pointer(context, builder, signature, arguments)
        steps = cgutils.unpack_tuple(builder, arguments[2], WIDTH)
        items = [builder.load(builder.gep(first, [step])) for step in steps]
        return builder.uitofp(_assemble(builder, items), context.get_value_type(DOUBLES))

    return DOUBLES(array, start, offsets), generate


@intrinsic
def add_pair(_typing: Any, cells: Any, index: Any, first: Any, second: Any) -> Any:
    """Add to the 64-bit integer `cells[index]` and the one after it, with one instruction."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        addend = _assemble(builder, list(arguments[2:]))
        address = builder.bitcast(item_pointer(context, builder, signature, arguments), addend.type.as_pointer())
        builder.store(builder.add(builder.load(address, align=8), addend), address, align=8)

    return types.void(cells, index, types.int64, types.int64), generate


# Arithmetic on lanes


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
    return vector.item(vector), lambda context, builder, _, arguments: _fold(builder, arguments[0], builder.fadd)


@intrinsic
def largest(_typing: Any, vector: Any) -> Any:
    """The greatest lane of a vector without NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _fold(builder, arguments[0], lambda a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))

    return vector.item(vector), generate


# Masks


@intrinsic
def where(_typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """`mask` is a comparison's result, or a word with a bit for each lane."""
    kind = _vector_among(chosen, otherwise) or mask.of(types.float64)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.bitcast(arguments[0], context.get_value_type(kind.of(types.boolean)))
        pairs = zip(arguments[1:], signature.args[1:], strict=True)
        return builder.select(flags, *(_as_vector(context, builder, value, given, kind) for value, given in pairs))

    return kind(mask, chosen, otherwise), generate


@intrinsic
def mask_bits(_typing: Any, mask: Any) -> Any:
    """A bit for each lane, the first lane's lowest."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(mask.width)), WORD)

    return types.uint64(mask), generate


@intrinsic
def only_lane(_typing: Any, lane: Any) -> Any:
    """A mask of eight lanes with just this one set; none if there is no such lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        every = ir.VectorType(INT32, WIDTH)(list(range(WIDTH)))
        return builder.icmp_signed("==", _repeat(builder, arguments[0], WIDTH), every)

    return VectorType(types.boolean, WIDTH)(types.int32), generate


@intrinsic
def at_least(_typing: Any, codes: Any, least: Any) -> Any:
    """A bit for each of 64 unsigned codes that is `least` or more."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        passes = builder.icmp_unsigned(">=", arguments[0], _repeat(builder, arguments[1], codes.width))
        return builder.bitcast(passes, WORD)

    return types.uint64(codes, codes.item), generate


@intrinsic
def among(_typing: Any, codes: Any, subset: Any) -> Any:
    """A bit for each of 64 codes, all under 64, whose own bit in `subset` is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shifts = builder.zext(arguments[0], ir.VectorType(WORD, codes.width))
        shifted = builder.lshr(_repeat(builder, arguments[1], codes.width), shifts)
        return builder.bitcast(builder.trunc(shifted, ir.VectorType(ir.IntType(1), codes.width)), WORD)

    return types.uint64(codes, types.uint64), generate
