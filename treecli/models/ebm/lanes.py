"""Vector instructions over eight classes at a time. Loops this short are not vectorised by the compiler."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from treecli.runtime.intrinsics import INT32, item_pointer

LANES = 8
SINGLES = ir.VectorType(ir.FloatType(), LANES)
DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
INDICES = ir.VectorType(INT32, LANES)
LEAST_SHARE = 1e-20  # keeps products clear of subnormal numbers, which are slow


def _address(context: Any, builder: Any, signature: Any, arguments: Any, first: int, vector: Any) -> Any:
    """Of the lanes that start in array `arguments[first]` at the flat index that follows it."""
    pair = types.void(*signature.args[first : first + 2])
    return builder.bitcast(item_pointer(context, builder, pair, arguments[first : first + 2]), vector.as_pointer())


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(INDICES, lanes))


def _repeat(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, value, INT32(0)), [0] * LANES)


@intrinsic
def multiply_lanes(_typing: Any, shares: Any, at: Any, factors: Any, factors_at: Any) -> Any:
    """Multiply eight shares by eight factors in place, and return their sum."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, source = (_address(context, builder, signature, arguments, first, SINGLES) for first in (0, 2))
        total = builder.fmul(builder.load(target, align=4), builder.load(source, align=4))
        builder.store(total, target, align=4)
        for stride in (4, 2, 1):
            total = builder.fadd(total, _shuffle(builder, total, [lane ^ stride for lane in range(LANES)]))
        return builder.extract_element(total, INT32(0))

    return types.float32(shares, at, factors, factors_at), generate


@intrinsic
def scale_lanes(_typing: Any, shares: Any, at: Any, scale: Any) -> Any:
    """Multiply eight shares by one number in place."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = _address(context, builder, signature, arguments, 0, SINGLES)
        scaled = builder.fmul(builder.load(target, align=4), _repeat(builder, arguments[2]))
        builder.store(builder.fadd(scaled, ir.Constant(SINGLES, [LEAST_SHARE] * LANES)), target, align=4)

    return types.void(shares, at, types.float32), generate


@intrinsic
def add_lanes(_typing: Any, shares: Any, at: Any, sums: Any, sums_at: Any, label: Any, weight: Any) -> Any:
    """Add eight classes' gradients to `sums`, and their hessians to the eight sums after those.

    `label` is the lane of the row's own class, if that is among them.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source = _address(context, builder, signature, arguments, 0, SINGLES)
        gradients = _address(context, builder, signature, arguments, 2, DOUBLES)
        share, weights = builder.fpext(builder.load(source, align=4), DOUBLES), _repeat(builder, arguments[5])
        is_own = builder.icmp_signed("==", _repeat(builder, arguments[4]), ir.Constant(INDICES, list(range(LANES))))
        expected = builder.fmul(share, weights)
        gradient = builder.fsub(builder.select(is_own, weights, ir.Constant(DOUBLES, None)), expected)
        hessian = builder.fsub(expected, builder.fmul(expected, share))
        for target, value in ((gradients, gradient), (builder.gep(gradients, [INT32(1)]), hessian)):
            builder.store(builder.fadd(builder.load(target, align=8), value), target, align=8)

    return types.void(shares, at, sums, sums_at, types.int32, types.float64), generate
