"""The losses and their derivatives with respect to the score."""

from typing import NamedTuple

import numpy as np

from treecli.runtime.arrays import Floats
from treecli.runtime.jit import helper, inline, kernel, reordering
from treecli.runtime.jit.elementary import bits_of, exp, from_bits, log

KINDS = ("squared", "huber", "quantile", "tweedie", "logistic", "softmax")  # as the table of losses names them
SQUARED, HUBER, QUANTILE, TWEEDIE, LOGISTIC, SOFTMAX = range(6)
WORST_LOG_LOSS = 34.538776394910684  # of the least probability that the metrics count
LARGEST_LOG_MEAN = 200.0

# What `differentiate` sums over a block of rows: two measures of fit, then five figures for each output.
LOSS, ERROR = 0, 1
MEASURES = 2
LARGEST_GRADIENT, LARGEST_HESSIAN, GRADIENT_SIZE, HESSIAN_SIZE, GRADIENT_SQUARES = range(5)
FIGURES = 5


class Derivatives(NamedTuple):
    kind: int
    shape: float  # Huber's delta, the quantile, or Tweedie's power (1 is Poisson, 2 gamma)


class ScoredRows(NamedTuple):
    """Labelled rows and the model's present opinion of them."""

    y: Floats
    weight: Floats
    scores: Floats  # [output, row]
    gradients: Floats  # [output, row], weighted
    hessians: Floats


@inline
def _tweedie(power: float, score: float, y: float) -> tuple[float, float, float, float]:
    score = min(max(score, -LARGEST_LOG_MEAN), LARGEST_LOG_MEAN)
    pull, push = y * exp((1 - power) * score), exp((2 - power) * score)
    pull_loss = y * score if power == 1 else pull / (1 - power)
    push_loss = score if power == 2 else push / (2 - power)
    return push_loss - pull_loss, push - pull, (2 - power) * push + (power - 1) * pull, (exp(score) - y) ** 2


@inline
def _logistic(score: float, y: float) -> tuple[float, float, float, float]:
    margin = score * (2 * y - 1)
    lesser_odds = exp(-abs(margin))
    likelier = 1 / (1 + lesser_odds)
    miss = lesser_odds * likelier if margin > 0 else likelier
    loss = log(1 + lesser_odds) + (0.0 if margin > 0 else -margin)
    is_wrong = 1.0 if (score > 0) != (y > 0) else 0.0
    return loss if loss < WORST_LOG_LOSS else WORST_LOG_LOSS, miss * (1 - 2 * y), lesser_odds * likelier**2, is_wrong


@inline
def pointwise(kind: int, shape: float, score: float, y: float) -> tuple[float, float, float, float]:
    """A row's loss, gradient and hessian, and its squared error (for classes, whether it is wrong)."""
    if kind == LOGISTIC:
        return _logistic(score, y)
    if kind == TWEEDIE:
        return _tweedie(shape, score, y)
    excess = score - y
    if kind == HUBER:  # a hessian of 1 bounds the true one, which is 0 in the tails
        slope = min(max(excess, -shape), shape)
        return slope * (excess - slope / 2), slope, 1.0, excess**2
    if kind == QUANTILE:
        slope = 1 - shape if excess > 0 else -shape if excess < 0 else 0.0
        return slope * excess, slope, 1.0, excess**2
    return excess**2 / 2, excess, 1.0, excess**2


@reordering
def _one_output(kind: int, shape: float, rows: ScoredRows, start: int, stop: int) -> tuple[float, float]:
    scores, gradients, hessians = rows.scores[0], rows.gradients[0], rows.hessians[0]
    total_loss = total_error = 0.0
    span = range(np.uint64(start), np.uint64(stop))
    # The two common losses get loops of their own, which vectorise.
    if kind == SQUARED:
        for row in span:
            loss, error = _record(pointwise(SQUARED, shape, scores[row], rows.y[row]), rows, gradients, hessians, row)
            total_loss, total_error = total_loss + loss, total_error + error
    elif kind == LOGISTIC:
        for row in span:
            loss, error = _record(_logistic(scores[row], rows.y[row]), rows, gradients, hessians, row)
            total_loss, total_error = total_loss + loss, total_error + error
    else:
        for row in span:
            loss, error = _record(pointwise(kind, shape, scores[row], rows.y[row]), rows, gradients, hessians, row)
            total_loss, total_error = total_loss + loss, total_error + error
    return total_loss, total_error


@inline
def _record(
    terms: tuple[float, float, float, float], rows: ScoredRows, gradients: Floats, hessians: Floats, row: int
) -> tuple[float, float]:
    weight = rows.weight[row]
    gradients[row], hessians[row] = weight * terms[1], weight * terms[2]
    return weight * terms[0], weight * terms[3]


@helper
def _softmax(rows: ScoredRows, start: int, stop: int) -> tuple[float, float]:
    """Works a class at a time, so that the loops over rows vectorise; two rows of hessians serve as scratch."""
    span, classes = range(np.uint64(start), np.uint64(stop)), len(rows.scores)
    top, total = rows.hessians[1], rows.hessians[0]
    for row in span:
        top[row], total[row] = -np.inf, 0.0
    for output in range(classes):
        scores = rows.scores[output]
        for row in span:
            top[row] = scores[row] if scores[row] > top[row] else top[row]
    for output in range(classes):
        scores, odds = rows.scores[output], rows.gradients[output]
        for row in span:
            odds[row] = exp(scores[row] - top[row])
            total[row] += odds[row]
    loss = wrong = 0.0
    for row in span:
        shortfall = top[row] - rows.scores[int(rows.y[row]), row]
        loss += rows.weight[row] * min(log(total[row]) + shortfall, WORST_LOG_LOSS)
        wrong += rows.weight[row] * (shortfall > 0)
    for output in range(classes):
        odds = rows.gradients[output]
        for row in span:
            odds[row] /= total[row]
    for output in range(classes):
        gradients, hessians = rows.gradients[output], rows.hessians[output]
        for row in span:
            chance = gradients[row]
            gradients[row] = rows.weight[row] * (chance - (1.0 if rows.y[row] == output else 0.0))
            hessians[row] = rows.weight[row] * 2 * chance * (1 - chance)  # doubled, as the classes move at once
    return loss, wrong


@reordering
def _describe(gradients: Floats, hessians: Floats, figures: Floats) -> None:
    largest_gradient = largest_hessian = np.int64(0)
    gradient_size = hessian_size = squares = 0.0
    for row in range(len(gradients)):
        largest_gradient = max(largest_gradient, bits_of(abs(gradients[row])))
        largest_hessian = max(largest_hessian, bits_of(hessians[row]))
        gradient_size += abs(gradients[row])
        hessian_size += hessians[row]
        squares += gradients[row] * gradients[row]
    figures[LARGEST_GRADIENT], figures[LARGEST_HESSIAN] = from_bits(largest_gradient), from_bits(largest_hessian)
    figures[GRADIENT_SIZE], figures[HESSIAN_SIZE], figures[GRADIENT_SQUARES] = gradient_size, hessian_size, squares


@kernel
def differentiate(derivatives: Derivatives, rows: ScoredRows, start: int, stop: int, sums: Floats) -> None:
    """Bring a block's gradients and hessians up to date with its scores, and fill its `sums`."""
    if derivatives.kind == SOFTMAX:
        sums[LOSS], sums[ERROR] = _softmax(rows, start, stop)
    else:
        sums[LOSS], sums[ERROR] = _one_output(derivatives.kind, derivatives.shape, rows, start, stop)
    for output in range((len(sums) - MEASURES) // FIGURES):
        figures = sums[MEASURES + output * FIGURES :]
        _describe(rows.gradients[output, start:stop], rows.hessians[output, start:stop], figures)
