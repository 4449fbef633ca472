"""The passes over a bag's rows: summing gradients by cell, boosting a term within those sums, and taking in the change.

Classifiers keep odds or probabilities and multiply them, so that a pass needs an exponential a cell, not a row.
Eight classes share a vector, as loops that short are not vectorised by the compiler.
"""

import numpy as np

from treecli.families.ebm.column_splits import boost_category, boost_number
from treecli.families.ebm.pair_splits import boost_pair
from treecli.families.ebm.state import (
    CATEGORY,
    LOGISTIC,
    NUMBER,
    SOFTMAX,
    SQUARED,
    BagRows,
    Histogram,
    StepRules,
    Terms,
    TermScratch,
)
from treecli.model.metrics import LEAST_PROBABILITY
from treecli.runtime.arrays import Floats, Floats32, Index, Ints
from treecli.runtime.jit import helper, inline, kernel, reordering
from treecli.runtime.jit.elementary import exp, log
from treecli.runtime.jit.simd import loader, only_lane, storer, total, where

LANES = 8
LEAST_SHARE = 1e-20  # keeps products clear of subnormal numbers, which are slow

_load, _load_doubles, _store = loader(LANES, 1), loader(LANES, 1, as_doubles=True), storer(1)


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
    _store(sums, sums_at, _load(sums, sums_at) + (where(only_lane(label), weight, 0.0) - expected))
    _store(sums, hessians_at, _load(sums, hessians_at) + (expected - expected * share))


LONGEST_NEWTON_STEP = 4.0  # in log-odds; beyond it the quadratic picture of the loss means nothing
LEAST_HESSIAN = 1e-100  # vanishes in any sum, so that the cuts around an empty cell tie exactly
LARGEST_ODDS = 1e100


@helper
def sum_gradients(rows: BagRows, cells: np.ndarray, size: int, sums: Floats) -> None:
    """Fill `sums` from the training rows, which lie in `size` cells."""
    weight, error, label, flat = rows.weight, rows.error, rows.label, sums.reshape(sums.size)
    for index in range(np.uint64(size * sums.shape[1])):
        flat[index] = 0.0
    training = range(np.uint64(rows.ends[1]))
    if rows.loss == SQUARED:
        for row in training:
            at = np.uint64(2) * np.uint64(cells[row])
            flat[at] += weight[row] * error[row]
            flat[at + np.uint64(1)] += weight[row]
    elif rows.loss == LOGISTIC:
        for row in training:
            at = np.uint64(2) * np.uint64(cells[row])
            against = 1.0 / (1.0 + error[row])
            expected = weight[row] * error[row] * against
            flat[at] += weight[row] * label[row] - expected
            flat[at + np.uint64(1)] += expected * against
    else:
        width = rows.shares.shape[1]
        for row in training:
            for first in range(0, width, LANES):
                start, at = np.int64(row) * width + first, 2 * (np.int64(cells[row]) * width + first)
                add_lanes(rows.shares, start, sums, at, np.int32(label[row] - first), weight[row])


@helper
def read_sums(sums: Floats, output: int, loss: int, histogram: Histogram) -> None:
    """Copy out one output's gradients and hessians."""
    lanes = LANES if loss == SOFTMAX else 1
    at = np.uint64(output + output // lanes * lanes)
    floor = 0.0 if loss == SQUARED else 1 / LONGEST_NEWTON_STEP
    for cell in range(np.uint64(len(histogram.gradient))):
        histogram.gradient[cell] = gradient = sums[cell, at]
        histogram.hessian[cell] = max(sums[cell, at + np.uint64(lanes)], floor * abs(gradient)) + LEAST_HESSIAN


@helper
def _exponentiate(values: Floats) -> None:
    for cell in range(np.uint64(len(values))):
        values[cell] = exp(values[cell])


@helper
def _multiply_shares(rows: BagRows, cells: np.ndarray, size: int, scratch: TermScratch) -> None:
    shares, width = rows.shares, rows.shares.shape[1]
    for output in range(len(scratch.changes)):
        _exponentiate(scratch.changes[output, :size])
        for cell in range(size):
            scratch.factors[cell, output] = scratch.changes[output, cell]
    for row in range(len(cells)):
        total = np.float32(0.0)
        for first in range(0, width, LANES):
            total += multiply_lanes(shares, row * width + first, scratch.factors, np.int64(cells[row]) * width + first)
        for first in range(0, width, LANES):
            scale_lanes(shares, row * width + first, np.float32(1.0) / total)


@helper
def take_in(rows: BagRows, cells: np.ndarray, size: int, scratch: TermScratch) -> None:
    """Bring every row up to date with `scratch.changes`, which this spoils."""
    error, change = rows.error, scratch.changes[0, :size]
    if rows.loss == SQUARED:
        for row in range(np.uint64(len(cells))):
            error[row] -= change[cells[row]]
    elif rows.loss == LOGISTIC:
        _exponentiate(change)
        for row in range(np.uint64(len(cells))):
            error[row] = min(error[row] * change[cells[row]], LARGEST_ODDS)
    else:
        _multiply_shares(rows, cells, size, scratch)


@inline
def _row_figures(rows: BagRows, row: int) -> tuple[float, bool, float, float]:
    """The probability of the row's own class, whether another is likelier, the squared gradient, the hessian."""
    if rows.loss == LOGISTIC:
        odds = rows.error[row]
        own = (odds if rows.label[row] else 1.0) / (1.0 + odds)
        return own, (odds > 1.0) != (rows.label[row] == 1), (1 - own) ** 2, own * (1 - own)
    own, likeliest, squares = float(np.float64(rows.shares[row, rows.label[row]])), 0.0, 0.0
    for output in range(np.uint64(rows.shares.shape[1])):
        share = float(np.float64(rows.shares[row, output]))
        likeliest = max(likeliest, share)
        squares += share * share
    return own, likeliest > own, 1 - 2 * own + squares, 1 - squares


@reordering
def _measure_part(rows: BagRows, start: int, stop: int, result: Floats) -> None:
    total, loss, wrong, squares, hessians = 0.0, 0.0, 0.0, 0.0, 0.0
    for row in range(np.uint64(start), np.uint64(stop)):
        weight = rows.weight[row]
        if rows.loss == SQUARED:
            square, hessian = rows.error[row] ** 2, 1.0
            loss += weight * square
        else:
            own, is_wrong, square, hessian = _row_figures(rows, row)
            loss -= weight * log(max(own, LEAST_PROBABILITY))
            wrong += weight * is_wrong
        total += weight
        squares += weight * weight * square
        hessians += weight * hessian
    result[0] = loss / total
    result[1] = wrong / total
    result[2] = max(squares, 0.0) / max(hessians, LEAST_HESSIAN)


@kernel
def measure(rows: BagRows, results: Floats) -> None:
    """Fill `results[part]` with the mean loss, the error rate and `Pace.noise`; the first two are NaN without rows."""
    for part in range(len(results)):
        _measure_part(rows, rows.ends[part], rows.ends[part + 1], results[part])


@kernel
def boost_terms(rows: BagRows, terms: Terms, order: Ints, rules: StepRules, scratch: TermScratch) -> None:
    """For each term in `order`: sum the gradients by cell, boost within those sums, and update the rows."""
    work = scratch.work
    for term in order:
        start, stop = terms.starts[term], terms.starts[term + 1]
        size, has_moved = stop - start, False
        sum_gradients(rows, rows.cells[term], size, scratch.sums)
        terms.gains[term] = 0.0
        for output in range(len(terms.scores)):
            scores, change = terms.scores[output, start:stop], scratch.changes[output, :size]
            histogram = Histogram(work[0, :size], work[1, :size], terms.counts[start:stop], scores, change)
            read_sums(scratch.sums, output, rows.loss, histogram)
            if terms.kind[term] == NUMBER:
                gain, moved = boost_number(histogram, terms.direction[term], rules, work)
            elif terms.kind[term] == CATEGORY:
                gain, moved = boost_category(histogram, rules, work)
            else:
                gain, moved = boost_pair(histogram, terms.width[term], rules, work)
            terms.gains[term] = max(terms.gains[term], gain)
            has_moved |= moved
            for cell in range(np.uint64(size)):
                scores[cell] += change[cell]
        if has_moved:
            take_in(rows, rows.cells[term], size, scratch)


@kernel
def add_scores(cells: np.ndarray, table: Floats, scores: Floats) -> None:
    """Add `table[cells]` to `scores[row, output]`."""
    for row in range(np.uint64(len(cells))):
        for output in range(np.uint64(table.shape[1])):
            scores[row, output] += table[cells[row], output]
