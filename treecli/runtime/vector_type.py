"""The numba type of a vector of any item and width, its operators, and the makings of intrinsics on it.

Vectors of floats take + - * / and comparisons, with each other or with numbers; a comparison gives a mask, and
masks take &. LLVM cuts a vector into whatever registers the processor has, with the same results on all.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from treecli.runtime.intrinsics import INT32, item_pointer

Emit = Callable[[Any, Any], Any]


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


def pick(builder: Any, vector: Any, lanes: Iterable[int]) -> Any:
    chosen = list(lanes)
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(chosen))(chosen))


def assemble(builder: Any, items: list[Any]) -> Any:
    vector = ir.VectorType(items[0].type, len(items))(ir.Undefined)
    for lane, item in enumerate(items):
        vector = builder.insert_element(vector, item, INT32(lane))
    return vector


def repeat(builder: Any, item: Any, width: int) -> Any:
    first = builder.insert_element(ir.VectorType(item.type, width)(ir.Undefined), item, INT32(0))
    return pick(builder, first, [0] * width)


def fold(builder: Any, vector: Any, combine: Emit) -> Any:
    """One item from all, by combining the lower half with the upper again and again."""
    while half := vector.type.count // 2:
        vector = combine(pick(builder, vector, range(half)), pick(builder, vector, range(half, 2 * half)))
    return builder.extract_element(vector, INT32(0))


def as_vector(context: Any, builder: Any, value: Any, kind: Any, wanted: VectorType) -> Any:
    """A vector as it is, or a number in every lane."""
    if isinstance(kind, VectorType):
        return value
    return repeat(builder, context.cast(builder, value, kind, wanted.item), wanted.width)


def vector_among(*kinds: Any) -> VectorType | None:
    """The one type of vector among these types, if there is just one."""
    found = {kind for kind in kinds if isinstance(kind, VectorType)}
    return found.pop() if len(found) == 1 else None


def _define(operation: Any, emit: Callable[..., Any], *leading: str) -> None:
    """`leading` holds a comparison's symbol."""

    @type_callable(operation)
    def infer(_context: Any) -> Any:
        def result(left: Any, right: Any) -> VectorType | None:
            kind = vector_among(left, right)
            return kind.of(types.boolean) if kind and leading else kind

        return result

    @lower_builtin(operation, VectorType, VectorType)
    @lower_builtin(operation, VectorType, types.Number)
    @lower_builtin(operation, types.Number, VectorType)
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = next(kind for kind in signature.args if isinstance(kind, VectorType))
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *leading, *(as_vector(context, builder, value, given, kind) for value, given in pairs))


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.lt, ir.IRBuilder.fcmp_ordered, "<")
_define(operator.le, ir.IRBuilder.fcmp_ordered, "<=")
_define(operator.gt, ir.IRBuilder.fcmp_ordered, ">")
_define(operator.ge, ir.IRBuilder.fcmp_ordered, ">=")


def _converted(context: Any, builder: Any, vector: Any, kind: VectorType, wanted: VectorType) -> Any:
    """Between doubles and unsigned numbers, or from singles to doubles."""
    if kind == wanted:
        return vector
    if isinstance(kind.item, types.Integer):
        return builder.uitofp(vector, context.get_value_type(wanted))
    convert = builder.fptoui if isinstance(wanted.item, types.Integer) else builder.fpext
    return convert(vector, context.get_value_type(wanted))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, step: int) -> Any:
    first = item_pointer(context, builder, signature, [arguments[0], context.get_constant(signature.args[1], 0)])
    steps = builder.bitcast(first, ir.ArrayType(context.get_data_type(signature.args[0].dtype), step).as_pointer())
    return builder.gep(steps, [context.cast(builder, arguments[1], signature.args[1], types.intp)])


def loader(width: int, step: int, item: Any = None) -> Any:
    """An intrinsic `load(array, index)`: `width` items of a contiguous array from item `step` × `index` on.

    They are converted to `item`, if that is given.
    """

    @intrinsic
    def load(_typing: Any, array: Any, index: Any) -> Any:
        stored, wanted = VectorType(array.dtype, width), VectorType(item or array.dtype, width)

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


def filler(width: int, item: Any = None) -> Any:
    """An intrinsic that puts a number in every lane, as an `item` if that is given."""

    @intrinsic
    def fill(_typing: Any, number: Any) -> Any:
        kind = VectorType(item or number, width)
        return kind(kind.item), lambda _context, builder, _, arguments: repeat(builder, arguments[0], width)

    return fill
