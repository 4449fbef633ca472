"""The steps of a sweep that concern the noise: σ for numbers, latent variables for classes."""

import math

import numpy as np

from treecli.models.bart.blocks import WIDTH
from treecli.models.bart.state import Chain, Prior, Rows
from treecli.runtime.arrays import Floats, Floats32, Words
from treecli.runtime.kernel import helper, inline, reordering
from treecli.runtime.random import normal, uniform

SQRT_HALF = math.sqrt(0.5)
FAR_TAIL = 30.0  # standard deviations; a little further, a tail's probability underflows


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


@inline
def normal_above(bound: float, random: Words) -> float:
    """A standard normal variate given that it exceeds `bound`; in the tail, by Robert's exponential rejection."""
    while bound < -0.4:
        deviate = normal(random)
        if deviate > bound:
            return deviate
    rate = (bound + math.sqrt(bound * bound + 4)) / 2
    while True:
        deviate = bound - math.log(uniform(random)) / rate
        if uniform(random) < math.exp(-((deviate - rate) ** 2) / 2):
            return deviate


@inline
def _upper_tail(bound: float) -> float:
    return math.erfc(min(bound, FAR_TAIL) * SQRT_HALF) / 2


@inline
def _mean_above(bound: float) -> float:
    if bound > FAR_TAIL:
        return bound
    return math.exp(-bound * bound / 2) / math.sqrt(2 * math.pi) / _upper_tail(bound)


@helper
def draw_latents(chain: Chain, rows: Rows) -> None:
    """Albert and Chib's step. A row of weight w stands for w rows, so its latent gets the mean and variance of
    the average of w."""
    for row in range(np.uint64(rows.train_count)):
        side, fit = rows.target[row], chain.response[row] - chain.residual[row]
        bound = np.float64(-side * fit)
        deviate = normal_above(bound, chain.random)
        if rows.weighted:
            mean = _mean_above(bound)
            deviate = mean + (deviate - mean) / math.sqrt(rows.weight[row])
        chain.residual[row] = side * deviate
        chain.response[row] = fit + chain.residual[row]


@reordering
def _squares(residual: Floats32, weight: Floats32) -> float:
    squares = 0.0
    for row in range(np.uint64(len(residual))):
        squares += np.float64(weight[row]) * residual[row] * residual[row]
    return squares


@inline
def draw_sigma(chain: Chain, rows: Rows, prior: Prior) -> None:
    squares = _squares(chain.residual[: rows.train_count], rows.weight)
    evidence = chain.nodes[0, 0]["weight"]
    chain.precision[0] = chi_squared(prior.sigma_df + evidence, chain.random) / (prior.sigma_squares + squares)


@helper
def _class_errors(chain: Chain, rows: Rows, start: int, count: int) -> tuple[float, float]:
    loss = wrong = 0.0
    for row in range(np.uint64(start), np.uint64(start + count)):
        margin = np.float64(rows.target[row] * (chain.response[row] - chain.residual[row]))
        loss -= rows.weight[row] * math.log(_upper_tail(-margin))
        wrong += rows.weight[row] * (margin < 0)
    return loss / count, wrong / count


@inline
def log_errors(chain: Chain, rows: Rows, probit: bool, entry: Floats) -> None:
    """Fill in a sweep's line of the log."""
    entry[0] = 1 / math.sqrt(chain.precision[0])
    for part in range(1 + (rows.watched_count > 0)):
        start, count = part * rows.train_words * WIDTH, rows.watched_count if part else rows.train_count
        if probit:
            entry[1 + 2 * part], entry[2 + 2 * part] = _class_errors(chain, rows, start, count)
        else:
            squares = _squares(chain.residual[start : start + count], rows.weight[start:])
            entry[1 + 2 * part] = math.sqrt(squares / count)
