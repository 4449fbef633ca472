"""The steps of a sweep that concern the noise: σ for numbers, latent variables for classes."""

import math

import numpy as np

from treecli.models.bart.blocks import WIDTH
from treecli.models.bart.state import Chain, Prior, Rows
from treecli.models.bart.variates import chi_squared, normal_above
from treecli.runtime.arrays import Floats, Floats32
from treecli.runtime.kernel import helper, inline, reordering

SQRT_HALF = math.sqrt(0.5)
FAR_TAIL = 30.0  # standard deviations; a little further, a tail's probability underflows


@inline
def _upper_tail(bound: float) -> float:
    return math.erfc(min(bound, FAR_TAIL) * SQRT_HALF) / 2


# Interpolated, this is within 0.00001 of the log loss, which would otherwise take a third of a sweep.
LOSS_STEPS = 128  # to a standard deviation
LOSS_REACH = 8
LOSSES = -np.log([_upper_tail(LOSS_REACH - step / LOSS_STEPS) for step in range(2 * LOSS_REACH * LOSS_STEPS + 2)])


@inline
def _log_loss(margin: float) -> float:
    if margin < -LOSS_REACH:
        return -math.log(_upper_tail(-margin))
    position = (min(margin, LOSS_REACH) + LOSS_REACH) * LOSS_STEPS
    step = int(position)
    return LOSSES[step] + (position - step) * (LOSSES[step + 1] - LOSSES[step])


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
        loss += rows.weight[row] * _log_loss(margin)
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
