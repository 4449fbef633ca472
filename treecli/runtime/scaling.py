"""Keeping squares of huge or tiny values within the range of a double."""

import math

import numpy as np

from treecli.runtime.arrays import Floats


def unit_of(values: Floats) -> float:
    """Dividing by this brings the values to about 1. It is a power of two, so no rounding changes."""
    return math.ldexp(0.5, math.frexp(np.abs(values).max())[1])
