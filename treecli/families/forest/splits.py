"""The best split of a node, among eight columns at once: each has a lane of a vector.

A split's score is Σ left² / left weight + Σ right² / right weight. For numbers and for two classes the one
sum is that of the responses; with more classes there is a sum of weights for each. So all that is needed is
a way to add something up left of every cut. Cut 0 has only the missing values on its left, and the last cut
has everything. A small node has a cut at each of its rows; a larger one, at equal steps through the range of
bins that its own rows span, so that cuts get finer as nodes shrink.

By entropy, each class's w log w takes the place of its square, and a side's own is subtracted, not divided by.
"""

from typing import NamedTuple

import numpy as np

from treecli.families.forest.state import (
    EXACT_ROWS,
    FEWEST_CELLS,
    MOST_CELLS,
    SPARE_CELLS,
    BestSplit,
    Samples,
    SearchScratch,
    TreeLimits,
)
from treecli.runtime.arrays import Floats, Words
from treecli.runtime.jit import helper, inline, outlined
from treecli.runtime.jit.elementary import log
from treecli.runtime.jit.intrinsics import lowest_set_bit, prefetch
from treecli.runtime.jit.simd import (
    WIDTH,
    Vector,
    floor,
    gather,
    lane_of,
    largest,
    load,
    mask_bits,
    splat,
    store,
    where,
)
from treecli.runtime.random import below

PREFETCH_AHEAD = 24
BEYOND_BINS = 65536.0


class CutGrid(NamedTuple):
    """The cuts that a node tries."""

    size: int  # samples
    cuts: int
    sides: int  # 2 if there are missing values to try on the right as well
    live: int  # a bit for each lane whose column varies


@inline
def _read_codes(codes: np.ndarray, samples: Samples, columns: np.ndarray, found: np.ndarray) -> tuple:
    """Copy the lanes' bins; return each lane's least and greatest, and least that is not missing."""
    last = len(columns) - 1  # spare lanes repeat the last column
    lanes = (
        columns[0],
        columns[min(1, last)],
        columns[min(2, last)],
        columns[min(3, last)],
        columns[min(4, last)],
        columns[min(5, last)],
        columns[min(6, last)],
        columns[min(7, last)],
    )
    least, greatest, least_present = splat(BEYOND_BINS), splat(0.0), splat(BEYOND_BINS)
    for index in range(len(samples)):
        if index + PREFETCH_AHEAD < len(samples):
            ahead = samples[index + PREFETCH_AHEAD]["row"] * len(codes)
            prefetch(codes, ahead + lanes[0])
            prefetch(codes, ahead + lanes[1])
        code = gather(codes, samples[index]["row"] * len(codes), lanes)
        store(found, index, code)
        least, greatest = where(code < least, code, least), where(code > greatest, code, greatest)
        present = where(code > 0.0, code, BEYOND_BINS)
        least_present = where(present < least_present, present, least_present)
    return least, greatest, least_present


@inline
def _cut_at_rows(codes: np.ndarray, size: int, limits: Floats) -> int:
    store(limits, 0, splat(0.0))
    for index in range(size):
        store(limits, index + 1, load(codes, index))
    store(limits, size + 1, splat(BEYOND_BINS))
    return size + 2


@inline
def _cut_at_steps(codes: np.ndarray, size: int, limits: Floats, least: Vector, greatest: Vector) -> int:
    """Also turns `codes` from bins into cells: cell `k` lies just left of cut `k`. Rows in the least bin
    take turns in spare cells: in a column of mostly zeros, each addition would wait for the one before."""
    span = where(greatest > least, greatest - least, 0.0)
    step = floor(span / min(max(size, FEWEST_CELLS), MOST_CELLS)) + 1.0
    cuts = int(largest(floor(span / step))) + 2
    for cut in range(cuts):
        store(limits, cut, least + step * cut - 1.0)
    origin, scale = least - step - 0.5, 1.0 / step  # the half keeps rounding away from the cells' edges
    for index in range(size):
        code = load(codes, index)
        cell = where(code > least, (code - origin) * scale, MOST_CELLS + 1 + (index & (SPARE_CELLS - 1)))
        store(codes, index, where(code > 0.0, cell, 0.0))
    return cuts


@inline
def _sum_by_comparing(limits: Floats, cuts: int, amounts: Floats, run: tuple[int, int], sums: Floats) -> None:
    """Four cuts at a time, as one sum would wait for its own additions. The arrays have rows to spare."""
    for cut in range(0, cuts, 4):
        limit0, limit1 = load(limits, cut), load(limits, cut + 1)
        limit2, limit3 = load(limits, cut + 2), load(limits, cut + 3)
        sum0 = sum1 = sum2 = sum3 = splat(0.0)
        for index in range(run[0], run[1]):
            code, amount = load(limits, index + 1), amounts[np.uint64(index)]
            sum0, sum1 = where(code <= limit0, sum0 + amount, sum0), where(code <= limit1, sum1 + amount, sum1)
            sum2, sum3 = where(code <= limit2, sum2 + amount, sum2), where(code <= limit3, sum3 + amount, sum3)
        store(sums, cut, sum0)
        store(sums, cut + 1, sum1)
        store(sums, cut + 2, sum2)
        store(sums, cut + 3, sum3)


@helper
def _sum_by_cells(codes: np.ndarray, live: int, amounts: Floats, cells: Floats, sums: Floats) -> None:
    flat_codes, flat_cells = codes.flat, cells.flat
    for index in range(len(amounts)):
        amount = amounts[index]
        for lane in range(WIDTH):
            if live >> lane & 1:
                flat_cells[np.int64(flat_codes[index * WIDTH + lane]) * WIDTH + lane] += amount
    for spare in range(MOST_CELLS + 1, MOST_CELLS + 1 + SPARE_CELLS):
        store(cells, 1, load(cells, 1) + load(cells, spare))
        store(cells, spare, splat(0.0))
    total = splat(0.0)
    for cut in range(len(sums)):
        total = total + load(cells, cut)
        store(sums, cut, total)
        store(cells, cut, splat(0.0))


@inline
def _sum_left(search: SearchScratch, grid: CutGrid, amounts: Floats, run: tuple[int, int], sums: Floats) -> None:
    """For every cut, add up the `amounts` of those samples in the range `run` that lie on its left."""
    if grid.size <= EXACT_ROWS:
        _sum_by_comparing(search.limits, grid.cuts, amounts, run, sums)
    else:
        start, stop = run
        _sum_by_cells(search.codes[start:stop], grid.live, amounts[start:stop], search.cells, sums[: grid.cuts])


@inline
def _add_squares(sums: Floats, cuts: int, sides: int, is_first: bool, squares: Floats) -> None:
    total = load(sums, cuts - 1)
    for side in range(sides):
        moved = load(sums, 0) * side
        for cut in range(cuts - 1):
            left, place = load(sums, cut) - moved, 2 * (side * cuts + cut)
            left, right = left * left, (total - left) * (total - left)
            if not is_first:
                left, right = left + load(squares, place), right + load(squares, place + 1)
            store(squares, place, left)
            store(squares, place + 1, right)


@inline
def times_log(weight: float) -> float:
    return weight * log(weight if weight > 1e-300 else 1.0)


@outlined
def _add_entropies(sums: Floats, grid: CutGrid, sign: float, is_first: bool, scores: Floats) -> None:
    """Adds both sides' w log w where `_add_squares` adds the left side's square."""
    for side in range(grid.sides):
        for cut in range(grid.cuts - 1):
            place = 2 * (side * grid.cuts + cut)
            for lane in range(sums.shape[1]):  # a constant would be unrolled, not vectorised
                left = sums[cut, lane] - sums[0, lane] * side
                both = times_log(left) + times_log(sums[grid.cuts - 1, lane] - left)
                scores[place, lane] = sign * both + (0.0 if is_first else scores[place, lane])


@inline
def _best_cuts(search: SearchScratch, cuts: int, sides: int, min_leaf: int, by_entropy: bool) -> tuple[Vector, Vector]:
    """Each lane's best score, and where: the cut, plus `cuts` if missing values go right."""
    weights, counts = search.left_weights, search.sums
    total, best, best_place = load(weights, cuts - 1), splat(-np.inf), splat(0.0)
    for side in range(sides):
        moved = load(weights, 0) * side
        for cut in range(cuts - 1):
            place, reached = side * cuts + cut, load(weights, cut)
            left = reached - moved
            right = total - left
            score = load(search.squares, 2 * place)
            if not by_entropy:
                score = (score * right + load(search.squares, 2 * place + 1) * left) / (left * right)
            allowed = (left > 0.0) & (reached < total)
            if min_leaf > 1:
                count = load(counts, cut) - load(counts, 0) * side
                allowed = allowed & (count >= min_leaf) & (load(counts, cuts - 1) - count >= min_leaf)
            score = where(allowed, score, -np.inf)
            best, best_place = where(score > best, score, best), where(score > best, place, best_place)
    return best, best_place


@inline
def _sum_up(search: SearchScratch, grid: CutGrid, runs: int, min_leaf: int, by_entropy: bool) -> None:
    """Fill `squares` and `left_weights`, and leave the counts in `sums` if `min_leaf` needs them."""
    start, amounts = 0, search.weights if runs > 1 else search.responses
    for run in range(runs):
        _sum_left(search, grid, amounts, (start, search.class_ends[run]), search.sums)
        if by_entropy:
            _add_entropies(search.sums, grid, 1.0, run == 0, search.squares)
        else:
            _add_squares(search.sums, grid.cuts, grid.sides, run == 0, search.squares)
        start = search.class_ends[run]
        for cut in range(grid.cuts if runs > 1 else 0):
            earlier = load(search.left_weights, cut) if run else splat(0.0)
            store(search.left_weights, cut, earlier + load(search.sums, cut))
    if by_entropy:
        _add_entropies(search.left_weights, grid, -1.0, False, search.squares)
    if runs == 1:
        _sum_left(search, grid, search.weights, (0, grid.size), search.left_weights)
    if min_leaf > 1:
        _sum_left(search, grid, search.counts, (0, grid.size), search.sums)


@inline
def _try_columns(
    codes: np.ndarray, samples: Samples, columns: np.ndarray, search: SearchScratch, rule: tuple
) -> BestSplit:
    """The split of highest score; of equals, that on the earliest column."""
    size, (runs, min_leaf, by_entropy) = len(samples), rule
    least, greatest, least_present = _read_codes(codes, samples, columns, search.codes)
    live = int(np.int64(mask_bits(least < greatest))) & ((1 << len(columns)) - 1)
    if not live:
        return BestSplit(-np.inf, 0, 0, False)
    if size <= EXACT_ROWS:
        cuts = _cut_at_rows(search.codes, size, search.limits)
    else:
        cuts = _cut_at_steps(search.codes, size, search.limits, least_present, greatest)
    grid = CutGrid(size, cuts, 2 if mask_bits(least < least_present) else 1, live)
    _sum_up(search, grid, runs, min_leaf, by_entropy)

    scores, places = _best_cuts(search, cuts, grid.sides, min_leaf, by_entropy)
    score = largest(scores)
    lane = lowest_set_bit(mask_bits(scores >= score))
    place = int(lane_of(places, lane))
    cut, weights = place - cuts * (place >= cuts), search.left_weights
    # Where the node has no missing values, any that come later follow the greater weight.
    missing_right = place >= cuts if weights[0, lane] else 2 * weights[cut, lane] < weights[cuts - 1, lane]
    return BestSplit(score, columns[lane], int(search.limits[cut, lane]), missing_right)


FEW_COLUMNS = 20


@inline
def find_split(
    codes: np.ndarray,
    samples: Samples,
    search: SearchScratch,
    runs: int,
    limits: TreeLimits,
    random: Words,
    is_root: bool,
) -> BestSplit:
    """The best split on `mtry` random columns; `gain` is its score.

    If they allow none, the node ends there, as in randomForest: that keeps trees on a few discrete columns from
    fitting every cell. A root draws more, and so does any node of a wide table, whose dummies are mostly constant."""
    columns, best = search.columns, BestSplit(-np.inf, 0, 0, False)
    drawn, wanted, redraws = 0, min(limits.mtry, len(columns)), is_root or len(columns) > FEW_COLUMNS
    while drawn < len(columns) and (drawn < wanted or (redraws and best.gain == -np.inf)):
        if drawn == wanted:
            wanted = min(wanted + limits.mtry, len(columns))
        stop = min(drawn + WIDTH, wanted)
        for position in range(drawn, stop):
            other = position + below(random, len(columns) - position)
            columns[position], columns[other] = columns[other], columns[position]
        split = _try_columns(codes, samples, columns[drawn:stop], search, (runs, limits.min_leaf, limits.by_entropy))
        best, drawn = split if split.gain > best.gain else best, stop
    return best
