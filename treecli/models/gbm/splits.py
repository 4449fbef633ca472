"""Finding the best split for a group of buds: one bud, or a whole level of an oblivious tree."""

import numpy as np

from treecli.models.gbm.state import NONE, Record, Rules, Scan
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.elementary import bits_of, from_bits
from treecli.runtime.kernel import helper, inline, outlined
from treecli.runtime.random import as_uniform, bits_at

CUT_MASK = (1 << 16) - 1
ROUNDING = 1e-13  # a gain under this share of the parent's score is rounding error

Sums = tuple[int, int]  # gradient and tally
Bounds = tuple[float, float]


@inline
def leaf_value(sums: Sums, bounds: Bounds, rules: Rules) -> float:
    """-T(G) / (H + l2) within the bounds, where T is the soft threshold at l1."""
    gradient = float(sums[0])
    shrunk = gradient - (rules.l1 if gradient > rules.l1 else -rules.l1 if gradient < -rules.l1 else gradient)
    value = -shrunk / (float(sums[1] >> rules.count_bits) + rules.l2)
    return bounds[0] if value < bounds[0] else bounds[1] if value > bounds[1] else value


@inline
def _score(sums: Sums, value: float, rules: Rules) -> float:
    """Twice the loss that a leaf of this value saves: T(G)² / (H + l2) where no bound binds."""
    curvature = float(sums[1] >> rules.count_bits) + rules.l2
    return -value * (2 * float(sums[0]) + curvature * value) - 2 * rules.l1 * abs(value)


@inline
def is_large_enough(tally: int, leaves: int, rules: Rules) -> bool:
    count = tally & ((1 << rules.count_bits) - 1)
    return (tally >> rules.count_bits >= leaves * rules.least_hessian) & (count >= leaves * rules.least_count)


@inline
def score_as_leaf(sums: Sums, bounds: Bounds, rules: Rules) -> float:
    return _score(sums, leaf_value(sums, (-np.inf, np.inf) if rules.is_plain else bounds, rules), rules)


@inline
def split_gain(
    left: Sums, whole: Sums, parent: float, bounds: Bounds, monotone: int, rules: Rules, plain: bool
) -> float:
    """The gain of sending these sums left; 0 if the split is not allowed."""
    right = whole[0] - left[0], whole[1] - left[1]
    allowed = is_large_enough(left[1], 1, rules) & is_large_enough(right[1], 1, rules)
    if plain:
        left_curvature = float(left[1] >> rules.count_bits) + rules.l2
        right_curvature = float(right[1] >> rules.count_bits) + rules.l2
        cross = float(left[0]) ** 2 * right_curvature + float(right[0]) ** 2 * left_curvature
        gain = cross / (left_curvature * right_curvature) - parent
    else:
        left_value, right_value = leaf_value(left, bounds, rules), leaf_value(right, bounds, rules)
        allowed &= monotone * (right_value - left_value) >= 0
        gain = _score(left, left_value, rules) + _score(right, right_value, rules) - parent
    return gain if allowed & (gain > parent * ROUNDING) & (gain >= rules.least_gain) else 0.0


@helper
def _add_gains(cells: Ints, skipped: Sums, bud: Record, monotone: int, rules: Rules, gains: Floats) -> None:
    """Add the gain of each cut through cumulative `cells`, with the `skipped` sums moved to the right."""
    whole, parent, bounds = (bud["gradient"], bud["tally"]), bud["score"], (bud["lower"], bud["upper"])
    if rules.is_plain:  # decided out here, so that each loop vectorises
        for cut in range(len(gains)):
            left = cells[2 * cut] - skipped[0], cells[2 * cut + 1] - skipped[1]
            gains[cut] += split_gain(left, whole, parent, bounds, monotone, rules, True)
    else:
        for cut in range(len(gains)):
            left = cells[2 * cut] - skipped[0], cells[2 * cut + 1] - skipped[1]
            gains[cut] += split_gain(left, whole, parent, bounds, monotone, rules, False)


@helper
def _best_cut(gains: Floats, noise: float, key: np.uint64) -> tuple[float, int]:
    """The highest score and its cut, the first among equals; clears `gains`.

    The cut rides in the score's last bits, so that one integer maximum finds both.
    """
    if noise:
        for cut in range(len(gains)):
            gains[cut] += noise * as_uniform(bits_at(key, cut)) if gains[cut] > 0 else 0.0
    best = np.int64(0)
    for cut in range(len(gains)):
        best = max(best, (bits_of(gains[cut]) | CUT_MASK) - cut)
        gains[cut] = 0.0
    return from_bits(best & ~CUT_MASK), CUT_MASK - int(best & CUT_MASK)


@inline
def cells_of(column: Record) -> slice:
    """Where a column lies in a histogram."""
    return slice(2 * column["start"], 2 * (column["start"] + column["bins"]))


@inline
def bin_sums(cells: Ints, code: int) -> Sums:
    if code == 0:
        return cells[0], cells[1]
    return cells[2 * code] - cells[2 * code - 2], cells[2 * code + 1] - cells[2 * code - 1]


@outlined
def order_levels(histograms: Ints, buds: np.ndarray, group: Ints, column: Record, rules: Rules, scan: Scan) -> int:
    """Sort the bins that the group occupies by leaf value into `scan.order`, and return their number."""
    count = 0
    for code in range(column["bins"]):
        gradient = tally = 0
        for bud in group:
            sums = bin_sums(histograms[buds[bud]["histogram"]][cells_of(column)], code)
            gradient, tally = gradient + sums[0], tally + sums[1]
        if tally:
            scan.order[count], scan.keys[count] = code, gradient / ((tally >> rules.count_bits) + rules.l2)
            count += 1
    gap = 1
    while gap < count // 9:
        gap = 3 * gap + 1
    while gap:  # Shell's sort
        for position in range(gap, count):
            code, key = scan.order[position], scan.keys[position]
            while position >= gap and scan.keys[position - gap] > key:
                scan.order[position], scan.keys[position] = scan.order[position - gap], scan.keys[position - gap]
                position -= gap
            scan.order[position], scan.keys[position] = code, key
        gap //= 3
    return count


@inline
def _reorder(cells: Ints, order: Ints, reordered: Ints) -> None:
    gradient = tally = 0
    for position in range(len(order)):
        sums = bin_sums(cells, order[position])
        gradient, tally = gradient + sums[0], tally + sums[1]
        reordered[2 * position], reordered[2 * position + 1] = gradient, tally


@inline
def _may_interact(bud: Record, column: Record) -> bool:
    return bud["only_feature"] in (NONE, column["feature"]) or (bud["groups"] & column["groups"]) != 0


@outlined
def propose_split(
    columns: np.ndarray,
    index: int,
    histograms: Ints,
    buds: np.ndarray,
    group: Ints,
    rules: Rules,
    scan: Scan,
    best: Record,
) -> None:
    """Replace `best` if column `index` offers the group a better split."""
    column = columns[index]
    if not _may_interact(buds[group[0]], column):
        return
    bins, has_missing = column["bins"], False
    if column["unordered"]:  # the missing bin is then one more level
        bins = order_levels(histograms, buds, group, column, rules, scan)
    else:
        for bud in group:
            has_missing |= histograms[buds[bud]["histogram"]][cells_of(column)][1] != 0
    gains = scan.gains[: max(bins - 1, 0)]
    for missing_right in range(1 + has_missing):
        for bud in group:
            cells = histograms[buds[bud]["histogram"]][cells_of(column)]
            if column["unordered"]:
                _reorder(cells, scan.order[:bins], scan.cells)
                cells = scan.cells
            skipped = (cells[0], cells[1]) if missing_right else (0, 0)
            _add_gains(cells, skipped, buds[bud], column["monotone"], rules, gains)
        score, cut = _best_cut(gains, rules.noise, bits_at(rules.key, (group[0] << 32) + 2 * index + missing_right))
        if score > best["score"]:
            best["score"], best["column"], best["cut"], best["missing_right"] = score, index, cut, missing_right
