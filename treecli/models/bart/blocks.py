"""Blocks of 64 rows as vector registers, and the words whose bits stand for those rows.

Block `word` of a contiguous array is its items 64 × `word` onward.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from treecli.runtime.vector_type import filler, loader, repeat, storer

WIDTH = 64

WORD = ir.IntType(WIDTH)
FLAGS = ir.VectorType(ir.IntType(1), WIDTH)

load, store, filled = loader(WIDTH, WIDTH), storer(WIDTH), filler(WIDTH)


def word_count(rows: int) -> int:
    return -(-rows // WIDTH)


@intrinsic
def at_least(_typing: Any, codes: Any, least: Any) -> Any:
    """A bit for each code that is `least` or more."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.icmp_unsigned(">=", arguments[0], repeat(builder, arguments[1], WIDTH)), WORD)

    return types.uint64(codes, codes.item), generate


@intrinsic
def among(_typing: Any, codes: Any, subset: Any) -> Any:
    """A bit for each code, all under 64, whose own bit in `subset` is set."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        shifts = builder.zext(arguments[0], ir.VectorType(WORD, WIDTH))
        return builder.bitcast(builder.trunc(builder.lshr(repeat(builder, arguments[1], WIDTH), shifts), FLAGS), WORD)

    return types.uint64(codes, types.uint64), generate
