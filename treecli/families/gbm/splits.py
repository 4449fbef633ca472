"""Finding the best split for one node, or for a level of an oblivious tree, and carrying it out."""

import numpy as np

from treecli.families.gbm.state import NONE, Record, SplitRules, SplitScratch
from treecli.runtime.arrays import Bytes, Floats, Ints
from treecli.runtime.jit import helper, inline, outlined
from treecli.runtime.jit.elementary import bits_of, from_bits
from treecli.runtime.random import as_uniform, bits_at
from treecli.trees.primitives import sort_by_keys

CUT_MASK = (1 << 16) - 1
ROUNDING = 1e-13  # a gain under this share of the parent's score is rounding error

Sums = tuple[int, int]  # gradient, and hessian and count
Bounds = tuple[float, float]


@inline
def leaf_value(sums: Sums, bounds: Bounds, rules: SplitRules) -> float:
    """-T(G) / (H + l2) within the bounds, where T is the soft threshold at l1."""
    gradient = float(sums[0])
    shrunk = gradient - (rules.l1 if gradient > rules.l1 else -rules.l1 if gradient < -rules.l1 else gradient)
    value = -shrunk / (float(sums[1] >> rules.count_bits) + rules.l2)
    return bounds[0] if value < bounds[0] else bounds[1] if value > bounds[1] else value


@inline
def _score(sums: Sums, value: float, rules: SplitRules) -> float:
    """Twice the loss that a leaf of this value saves: T(G)² / (H + l2) where no bound binds."""
    curvature = float(sums[1] >> rules.count_bits) + rules.l2
    return -value * (2 * float(sums[0]) + curvature * value) - 2 * rules.l1 * abs(value)


@inline
def is_large_enough(hessian_count: int, leaves: int, rules: SplitRules) -> bool:
    count = hessian_count & ((1 << rules.count_bits) - 1)
    return (hessian_count >> rules.count_bits >= leaves * rules.least_hessian) & (count >= leaves * rules.least_count)


@inline
def score_as_leaf(sums: Sums, bounds: Bounds, rules: SplitRules) -> float:
    return _score(sums, leaf_value(sums, (-np.inf, np.inf) if rules.is_plain else bounds, rules), rules)


@inline
def split_gain(
    left: Sums, whole: Sums, parent: float, bounds: Bounds, monotone: int, rules: SplitRules, plain: bool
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
def _add_gains(cells: Ints, skipped: Sums, node: Record, monotone: int, rules: SplitRules, gains: Floats) -> None:
    """Add the gain of each cut through cumulative `cells`, with the `skipped` sums moved to the right."""
    whole, parent, bounds = (node["gradient"], node["hessian_count"]), node["score"], (node["lower"], node["upper"])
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
def order_levels(
    histograms: Ints, nodes: np.ndarray, group: Ints, column: Record, rules: SplitRules, scan: SplitScratch
) -> int:
    """Sort the bins that the group occupies by leaf value into `scan.order`, and return their number."""
    count = 0
    for code in range(column["bins"]):
        gradient = hessian_count = 0
        for node in group:
            sums = bin_sums(histograms[nodes[node]["histogram"]][cells_of(column)], code)
            gradient, hessian_count = gradient + sums[0], hessian_count + sums[1]
        if hessian_count:
            scan.order[count], scan.keys[count] = code, gradient / ((hessian_count >> rules.count_bits) + rules.l2)
            count += 1
    sort_by_keys(scan.order[:count], scan.keys)
    return count


@inline
def _reorder(cells: Ints, order: Ints, reordered: Ints) -> None:
    gradient = hessian_count = 0
    for position in range(len(order)):
        sums = bin_sums(cells, order[position])
        gradient, hessian_count = gradient + sums[0], hessian_count + sums[1]
        reordered[2 * position], reordered[2 * position + 1] = gradient, hessian_count


@inline
def _may_interact(node: Record, column: Record) -> bool:
    return node["only_feature"] in (NONE, column["feature"]) or (node["groups"] & column["groups"]) != 0


@outlined
def propose_split(
    columns: np.ndarray,
    index: int,
    histograms: Ints,
    nodes: np.ndarray,
    group: Ints,
    rules: SplitRules,
    scan: SplitScratch,
    best: Record,
) -> None:
    """Replace `best` if column `index` offers the group a better split."""
    column = columns[index]
    if not _may_interact(nodes[group[0]], column):
        return
    bins, has_missing = column["bins"], False
    if column["unordered"]:  # the missing bin is then one more level
        bins = order_levels(histograms, nodes, group, column, rules, scan)
    else:
        for node in group:
            has_missing |= histograms[nodes[node]["histogram"]][cells_of(column)][1] != 0
    gains = scan.gains[: max(bins - 1, 0)]
    for missing_right in range(1 + has_missing):
        for node in group:
            cells = histograms[nodes[node]["histogram"]][cells_of(column)]
            if column["unordered"]:
                _reorder(cells, scan.order[:bins], scan.cells)
                cells = scan.cells
            skipped = (cells[0], cells[1]) if missing_right else (0, 0)
            _add_gains(cells, skipped, nodes[node], column["monotone"], rules, gains)
        score, cut = _best_cut(gains, rules.noise, bits_at(rules.key, (group[0] << 32) + 2 * index + missing_right))
        if score > best["score"]:
            best["score"], best["column"], best["cut"], best["missing_right"] = score, index, cut, missing_right


@helper
def centre_cut(histograms: Ints, nodes: np.ndarray, group: Ints, column: Record, cut: int) -> int:
    """Of the cuts that part the group's rows alike, the middle one: it is fairest to rows not yet seen."""
    first, last = 0, column["bins"] - 2
    for node in group:
        cells = histograms[nodes[node]["histogram"]][cells_of(column)]
        low = high = cut
        while low > first and cells[2 * low - 1] == cells[2 * cut + 1]:
            low -= 1
        while high < last and cells[2 * high + 3] == cells[2 * cut + 1]:
            high += 1
        first, last = low, high
    return (first + last) // 2 if first else 0  # cut 0 sets the missing values apart from all others


@inline
def _heavier_is_right(left: Sums, node: Record) -> bool:
    return node["hessian_count"] - left[1] > left[1]


@helper
def sides_by_cut(cells: Ints, node: Record, neutral: int, sides: Bytes) -> Sums:
    """Fill `sides` for an ordered column and return what goes left.

    If the node has no missing values, they will go with the `neutral` bin if there is one, else with the majority.
    """
    cut = node["split"]["cut"]
    for code in range(len(sides)):
        sides[code] = code > cut
    left = cells[2 * cut], cells[2 * cut + 1]
    unmet_right = _heavier_is_right(left, node) if neutral == NONE else neutral > cut
    sides[0] = node["split"]["missing_right"] if cells[1] else unmet_right
    return (left[0] - cells[0], left[1] - cells[1]) if sides[0] else left


@helper
def sides_by_order(cells: Ints, node: Record, cut: int, order: Ints, sides: Bytes) -> Sums:
    """Fill `sides` for a category and return what goes left. Levels not in `order` go with missing values."""
    gradient = hessian_count = 0
    for code in order[: cut + 1]:
        sums = bin_sums(cells, code)
        gradient, hessian_count = gradient + sums[0], hessian_count + sums[1]
    missing_right = _heavier_is_right((gradient, hessian_count), node)
    for position in range(len(order)):
        if order[position] == 0:
            missing_right = position > cut
    for code in range(len(sides)):
        sides[code] = missing_right
    for position in range(len(order)):
        sides[order[position]] = position > cut
    return gradient, hessian_count


@outlined
def mark_by_side(rows: np.ndarray, codes: np.ndarray, sides: Bytes, left: int, leaves: np.ndarray) -> None:
    for row in rows:
        leaves[row] = left + sides[codes[row]]


@outlined
def mark(rows: np.ndarray, leaf: int, leaves: np.ndarray) -> None:
    for row in rows:
        leaves[row] = leaf
