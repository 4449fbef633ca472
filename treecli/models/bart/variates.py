"""Random variates. A probit sweep needs a normal for every row, so they come from Marsaglia and Tsang's ziggurat."""

import math

import numpy as np

from treecli.runtime.arrays import Floats, Words
from treecli.runtime.kernel import helper, inline
from treecli.runtime.random import as_uniform, next_bits, uniform

# The bell exp(-x²/2) is covered by a stack of layers of one area. The lowest includes the tail.
LAYERS = 256
TAIL_START = 3.6541528853610088
LAYER_AREA = 0.004928673233974655
PLAIN_REJECTION_BOUND = 0.7  # below this, a quarter or more of all normals will do


def _layer_widths() -> Floats:
    widths = [LAYER_AREA / math.exp(-(TAIL_START**2) / 2), TAIL_START]
    while len(widths) < LAYERS:
        widths.append(math.sqrt(-2 * math.log(LAYER_AREA / widths[-1] + math.exp(-(widths[-1] ** 2) / 2))))
    return np.array([*widths, 0.0])


WIDTHS = _layer_widths()
HEIGHTS = np.exp(-(WIDTHS**2) / 2)


@helper
def _tail_above(bound: float, random: Words) -> float:
    """Robert's rejection from an exponential."""
    rate = (bound + math.sqrt(bound * bound + 4)) / 2
    while True:
        deviate = bound - math.log(uniform(random)) / rate
        if uniform(random) < math.exp(-((deviate - rate) ** 2) / 2):
            return deviate


@inline
def normal(random: Words) -> float:
    while True:
        bits = next_bits(random)
        layer = np.int64(bits & np.uint64(LAYERS - 1))
        deviate = (2 * as_uniform(bits) - 1) * WIDTHS[layer]
        if abs(deviate) < WIDTHS[layer + 1]:
            return deviate
        if layer == 0:
            return math.copysign(_tail_above(TAIL_START, random), deviate)
        if HEIGHTS[layer] + uniform(random) * (HEIGHTS[layer + 1] - HEIGHTS[layer]) < math.exp(-deviate * deviate / 2):
            return deviate


@inline
def normal_above(bound: float, random: Words) -> float:
    """A standard normal variate, given that it exceeds `bound`."""
    while bound < PLAIN_REJECTION_BOUND:
        deviate = normal(random)
        if deviate > bound:
            return deviate
    return _tail_above(bound, random)


@helper
def chi_squared(df: float, random: Words) -> float:
    """Marsaglia and Tsang's gamma variate, which needs a shape of 1 or more; smaller ones are scaled down."""
    shape, scale = df / 2, 2.0
    if shape < 1:
        shape, scale = shape + 1, 2 * uniform(random) ** (1 / shape)
    centre = shape - 1 / 3
    while True:
        deviate = normal(random)
        cube = (1 + deviate / math.sqrt(9 * centre)) ** 3
        if cube > 0 and math.log(uniform(random)) < deviate**2 / 2 + centre * (1 - cube + math.log(cube)):
            return scale * centre * cube
