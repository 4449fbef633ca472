"""Predictive limits. A new observation follows a mixture with a normal for each draw; solving for its quantiles,
rather than adding random noise to the draws, gives a row the same limits whatever file it comes in."""

import math
from statistics import NormalDist

import numpy as np

from treecli.runtime.arrays import Floats
from treecli.runtime.kernel import inline, kernel

TOLERANCE = 1e-3  # for the last Newton step, in σ; the error left is about its square
MOST_STEPS = 100


@inline
def _quantile(means: Floats, sigma: Floats, tail: float, guess: float, reach: float) -> float:
    """Newton's method within ±`reach`, bisecting whenever a step would leave the bracket."""
    low, high = -reach, reach
    for _ in range(MOST_STEPS):
        excess, density = -tail * len(means), 0.0
        for draw in range(len(means)):
            distance = (means[draw] - guess) / (sigma[draw] * math.sqrt(2))
            excess += math.erfc(distance) / 2
            density += math.exp(-distance * distance) / sigma[draw]
        step = -excess * math.sqrt(2 * math.pi) / density
        if abs(step) < TOLERANCE:
            return guess + step
        low, high = (low, guess) if excess > 0 else (guess, high)
        guess = guess + step if low < guess + step < high else (low + high) / 2
    return guess


@kernel
def _lower_limits(means: Floats, sigma: Floats, tail: float, limits: Floats, reach: Floats) -> None:
    """`limits` holds the first guesses."""
    for row in range(len(means)):
        limits[row] = _quantile(means[row], sigma, tail, limits[row], reach[row])


def mixture_limits(means: Floats, sigma: Floats, level: float) -> Floats:
    """[row, 2]: the central interval of an equal mixture of normals, `means[row, draw]` with `sigma[draw]`."""
    unit, centre = float(sigma.mean()), means.mean(axis=1, keepdims=True)
    if unit == 0:
        return means[:, [0, 0]]
    means, sigma, tail = (means - centre) / unit, sigma / unit, (1 - level) / 2
    deviate = NormalDist().inv_cdf(tail)
    reach = np.abs(means).max(axis=1) - deviate * sigma.max()
    lower = deviate * np.sqrt(means.var(axis=1) + np.mean(sigma**2))
    mirrored = lower.copy()
    _lower_limits(means, sigma, tail, lower, reach)
    _lower_limits(-means, sigma, tail, mirrored, reach)
    return centre + unit * np.column_stack([lower, -mirrored])
