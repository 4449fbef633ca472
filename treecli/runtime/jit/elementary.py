"""exp and log as plain arithmetic, good to about 1e-13, so that loops that call them vectorise."""

import math

import numpy as np

from treecli.runtime.jit import inline

LN_2 = math.log(2)
MANTISSA_BITS = 52
EXPONENT_BIAS = 1023
SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@inline
def bits_of(value: float) -> np.int64:
    """Among numbers that are not negative, the larger has the larger bits; and integer maxima vectorise."""
    return np.float64(value).view(np.int64)


@inline
def from_bits(bits: np.int64 | int) -> float:
    return np.int64(bits).view(np.float64)


@inline
def exp(x: float) -> float:
    """e to the power of `x`, which is first clipped to ±700."""
    x = -700.0 if x < -700.0 else 700.0 if x > 700.0 else x
    doublings = np.floor(x * (1 / LN_2) + 0.5)
    r = x - doublings * LN_2
    high = 1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r * (1 / 3628800))))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * high)))))
    return series * from_bits((np.int64(np.int32(doublings)) + EXPONENT_BIAS) << MANTISSA_BITS)


@inline
def log(x: float) -> float:
    """The natural logarithm of a positive, normal number."""
    doublings = (bits_of(x) - SQRT_HALF_BITS) >> MANTISSA_BITS
    near_one = from_bits(bits_of(x) - (doublings << MANTISSA_BITS))
    s = (near_one - 1) / (near_one + 1)
    z = s * s
    series = 2 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9 + z * (2 / 11 + z * (2 / 13 + z * (2 / 15)))))))
    return float(np.int32(doublings)) * LN_2 + s * series
