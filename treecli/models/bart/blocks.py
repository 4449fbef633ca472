"""Blocks of 64 rows as vector registers, and the words whose bits stand for those rows.

Block `word` of a contiguous array is its items 64 × `word` onward. LLVM cuts a block into whatever registers
the processor has, so this is portable, and sums come out the same everywhere.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from treecli.runtime.intrinsics import INT32

WIDTH = 64

WORD = ir.IntType(WIDTH)
FLAGS = ir.VectorType(ir.IntType(1), WIDTH)


def word_count(rows: int) -> int:
    return -(-rows // WIDTH)


class Block(types.Type):
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"Block({item})")


@register_model(Block)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, block: Block) -> None:
        super().__init__(manager, block, ir.VectorType(manager.lookup(block.item).get_value_type(), WIDTH))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    blocks = builder.bitcast(array.data, context.get_value_type(Block(signature.args[0].dtype)).as_pointer())
    return builder.gep(blocks, [context.cast(builder, arguments[1], signature.args[1], types.intp)])


def _pick(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes)))


def _repeat(builder: Any, item: Any) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(item.type, WIDTH), ir.Undefined), item, INT32(0))
    return _pick(builder, single, [0] * WIDTH)


@intrinsic
def load(_typing: Any, array: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=1)

    return Block(array.dtype)(array, word), generate


@intrinsic
def store(_typing: Any, array: Any, word: Any, block: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=1)

    return types.void(array, word, Block(array.dtype)), generate


@intrinsic
def filled(_typing: Any, item: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, arguments[0])

    return Block(item)(item), generate


@intrinsic
def plus(_typing: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(*arguments)

    return first(first, first), generate


@intrinsic
def times(_typing: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fmul(*arguments)

    return first(first, first), generate


@intrinsic
def where(_typing: Any, bits: Any, if_set: Any, if_clear: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.bitcast(arguments[0], FLAGS), arguments[1], arguments[2])

    return if_set(types.uint64, if_set, if_set), generate


@intrinsic
def total(_typing: Any, block: Any) -> Any:
    """The sum of a block's items, added pairwise."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[0]
        while half := vector.type.count // 2:
            low, high = _pick(builder, vector, range(half)), _pick(builder, vector, range(half, 2 * half))
            vector = builder.fadd(low, high)
        return context.cast(builder, builder.extract_element(vector, INT32(0)), block.item, types.float64)

    return types.float64(block), generate


@intrinsic
def at_least(_typing: Any, codes: Any, least: Any) -> Any:
    """A bit for each code that is `least` or more."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.icmp_unsigned(">=", arguments[0], _repeat(builder, arguments[1])), WORD)

    return types.uint64(codes, codes.item), generate


@intrinsic
def among(_typing: Any, codes: Any, subset: Any) -> Any:
    """A bit for each code, all under 64, whose own bit in `subset` is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shifts = builder.zext(arguments[0], ir.VectorType(WORD, WIDTH))
        return builder.bitcast(builder.trunc(builder.lshr(_repeat(builder, arguments[1]), shifts), FLAGS), WORD)

    return types.uint64(codes, types.uint64), generate


@intrinsic
def count_bits(_typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate
