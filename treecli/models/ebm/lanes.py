"""Vector instructions over eight classes at a time. Loops this short are not vectorised by the compiler."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from treecli.runtime.arrays import Floats, Floats32, Index
from treecli.runtime.intrinsics import INT32
from treecli.runtime.kernel import inline
from treecli.runtime.vector_type import VectorType, loader, repeat, storer
from treecli.runtime.vectors import total, where

LANES = 8
LEAST_SHARE = 1e-20  # keeps products clear of subnormal numbers, which are slow

_load, _load_doubles, _store = loader(LANES, 1), loader(LANES, 1, types.float64), storer(1)


@intrinsic
def _only_lane(_typing: Any, lane: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        every = ir.VectorType(INT32, LANES)(list(range(LANES)))
        return builder.icmp_signed("==", repeat(builder, arguments[0], LANES), every)

    return VectorType(types.boolean, LANES)(types.int32), generate


@inline
def multiply_lanes(shares: Floats32, at: Index, factors: Floats32, factors_at: Index) -> float:
    """Multiply eight shares by eight factors in place, and return their sum."""
    products = _load(shares, at) * _load(factors, factors_at)
    _store(shares, at, products)
    return total(products)


@inline
def scale_lanes(shares: Floats32, at: Index, scale: np.float32) -> None:
    """Multiply eight shares by one number in place."""
    _store(shares, at, _load(shares, at) * scale + LEAST_SHARE)


@inline
def add_lanes(shares: Floats32, at: Index, sums: Floats, sums_at: Index, label: Index, weight: float) -> None:
    """Add eight classes' gradients to `sums`, and their hessians to the eight sums after those.

    `label` is the lane of the row's own class, if that is among them.
    """
    share, hessians_at = _load_doubles(shares, at), np.int64(sums_at) + LANES
    expected = share * weight
    _store(sums, sums_at, _load(sums, sums_at) + (where(_only_lane(label), weight, 0.0) - expected))
    _store(sums, hessians_at, _load(sums, hessians_at) + (expected - expected * share))
