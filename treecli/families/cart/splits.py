"""The best split of one column: impurities, the best cut of a number, and the best subset of a category's levels."""

import math

import numpy as np

from treecli.families.cart.state import ENTROPY, GINI, MISCLASSIFICATION, SQUARED, ColumnScan, LevelScratch, RowNumbers
from treecli.runtime.arrays import Floats
from treecli.runtime.jit import helper, inline
from treecli.runtime.jit.intrinsics import lowest_set_bit
from treecli.trees.ensemble import AS_MISSING, Ranks
from treecli.trees.primitives import sort_by_keys


@inline
def fill(totals: Floats, value: float) -> None:
    for output in range(len(totals)):
        totals[output] = value


@inline
def add_sums(totals: Floats, other: Floats, sign: float) -> None:
    for output in range(len(totals)):
        totals[output] += sign * other[output]


@helper
def add_rows(scan: ColumnScan, totals: Floats, rows: RowNumbers, sign: float) -> None:
    """Sums stay in registers unless there are three classes or more: one in memory waits for its last store."""
    first = second = weight = 0.0
    for position in range(np.uint64(len(rows))):
        row = rows[position]
        amount = scan.weight[row] if scan.weighted else 1.0
        weight += amount
        if len(totals) == 2:
            first += scan.residual[row]
        elif len(totals) == 3:
            first += amount * (1 - scan.label[row])
            second += amount * scan.label[row]
        else:
            totals[np.uint64(scan.label[row])] += sign * amount
    totals[0] += sign * first
    totals[1] += sign * second
    totals[-1] += sign * weight


@inline
def _times_log(weight: float) -> float:
    return weight * math.log(weight) if weight > 0 else 0.0


@helper
def purity(criterion: int, left: Floats, total: Floats) -> float:
    """Minus the two sides' impurity, up to a constant. A split gains this less `purity(total, total)`."""
    left_weight, right_weight = left[-1], total[-1] - left[-1]
    on_left = on_right = 0.0
    if criterion == ENTROPY:
        for output in range(len(total) - 1):
            on_left += _times_log(left[output])
            on_right += _times_log(total[output] - left[output])
        return on_left - _times_log(left_weight) + on_right - _times_log(right_weight)
    if criterion == MISCLASSIFICATION:
        for output in range(len(total) - 1):
            on_left, on_right = max(on_left, left[output]), max(on_right, total[output] - left[output])
        return on_left + on_right
    for output in range(len(total) - 1):  # Gini's impurity is the squared error of the classes' indicators
        on_left += left[output] * left[output]
        on_right += (total[output] - left[output]) * (total[output] - left[output])
    return (on_left / left_weight if left_weight > 0 else 0.0) + (on_right / right_weight if right_weight > 0 else 0.0)


@inline
def left_is_lower(left: Floats, total: Floats) -> bool:
    """Whether the left side has the lower mean: of the target, or of the classes' positions."""
    if len(total) == 2:
        return left[0] * total[1] < total[0] * left[1]
    on_left = in_all = 0.0
    for output in range(len(total) - 1):
        on_left += output * left[output]
        in_all += output * total[output]
    return on_left * total[-1] < in_all * left[-1]


# The best cut of a numeric column, given a node's rows in its order.
#
# Each search returns the gain, the number of rows to the left (0 if no cut beats `floor`), and whether the right
# side has the lower mean. A cut must beat the best before it by `slack`, so ties keep the lowest threshold.

Cut = tuple[float, int, bool]


@inline
def count_present(values: Floats, rows: RowNumbers) -> int:
    count = len(rows)
    while count and np.isnan(values[rows[count - 1]]):
        count -= 1
    return count


@helper
def run_end(values: Floats, rows: RowNumbers, position: int) -> int:
    """The first position after this one with a greater value, found by doubling steps and then halving them."""
    value, step = values[rows[position]], 1
    while position + step < len(rows) and values[rows[position + step]] == value:
        position += step
        step *= 2
    while step > 1:
        step //= 2
        if position + step < len(rows) and values[rows[position + step]] == value:
            position += step
    return position + 1


@inline
def _cut_by_mean(
    scan: ColumnScan, values: Floats, rows: RowNumbers, bar: tuple[float, float, float], weighted: bool
) -> Cut:
    """With s the left side's residual, the gain is s² W / (left weight × right weight)."""
    best, slack, drift = bar
    total, found, right_first = scan.total[-1], 0, False
    needed = (best + slack) / total
    residual = weight = 0.0
    for position in range(np.uint64(max(len(rows) - scan.min_leaf, 0))):
        row = rows[position]
        amount = scan.weight[row] if weighted else 1.0
        weight += amount
        residual += scan.residual[row] - drift * amount
        if residual * residual > needed * weight * (total - weight):
            count = int(position) + 1
            if count >= scan.min_leaf and values[row] != values[rows[count]] and weight < total:
                best = residual * residual * total / (weight * (total - weight))
                found, right_first, needed = count, residual > 0, (best + slack) / total
    return best, found, right_first


@helper
def _cut_by_gini(scan: ColumnScan, values: Floats, rows: RowNumbers, floor: float, slack: float) -> Cut:
    """A side's purity is the sum of its classes' squared weights over its weight, and a row changes one square."""
    left, total, whole = scan.left, scan.total, scan.total[-1]
    left_squares = right_squares = weight = labels = all_labels = 0.0
    for output in range(len(total) - 1):
        left[output] = 0.0
        right_squares += total[output] * total[output]
        all_labels += output * total[output]
    base = right_squares / whole
    best, needed, found, right_first = floor, base + floor + slack, 0, False
    for position in range(np.uint64(max(len(rows) - scan.min_leaf, 0))):
        row = rows[position]
        label, amount = np.uint64(scan.label[row]), scan.weight[row] if scan.weighted else 1.0
        before = left[label]
        left[label] = before + amount
        growth = amount * (2 * before + amount)
        left_squares += growth
        right_squares += growth - 2 * amount * total[label]
        weight += amount
        labels += amount * scan.label[row]
        rest = whole - weight
        if left_squares * rest + right_squares * weight > needed * weight * rest:
            count = int(position) + 1
            if count >= scan.min_leaf and values[row] != values[rows[count]] and rest > 0:
                best = left_squares / weight + right_squares / rest - base
                needed, found, right_first = base + best + slack, count, labels * whole >= all_labels * weight
    return best, found, right_first


@helper
def _cut_by_classes(scan: ColumnScan, values: Floats, rows: RowNumbers, floor: float, slack: float) -> Cut:
    """A row that changes sides raises the gain by a bounded amount, so from a poor cut many can be skipped."""
    left, total = scan.left, scan.total
    base = purity(scan.criterion, total, total)
    steepest = 1 + math.log(total[-1] / scan.least_weight) if scan.criterion == ENTROPY else 2.0
    best, found, right_first = floor, 0, False
    fill(left, 0.0)
    count, gain = 0, 0.0
    while True:
        safe_weight, reach = (best - gain) / steepest, count
        if scan.weighted:
            while reach < len(rows) and scan.weight[rows[reach]] <= safe_weight:
                safe_weight -= scan.weight[rows[reach]]
                reach += 1
        else:
            reach += int(max(safe_weight, 0.0))
        reach = max(reach, scan.min_leaf - 1)
        stop = run_end(values, rows, reach) if reach < len(rows) else len(rows)
        if stop > len(rows) - scan.min_leaf:
            return best, found, right_first
        add_rows(scan, left, rows[count:stop], 1.0)
        count, gain = stop, purity(scan.criterion, left, total) - base
        if gain > best + slack:
            best, found, right_first = gain, count, not left_is_lower(left, total)


@inline
def uses_residuals(scan: ColumnScan) -> bool:
    """Of two classes, Gini's gain is twice that in the squared error of one's indicator."""
    return scan.criterion == SQUARED or (scan.criterion == GINI and len(scan.total) == 3)


@helper
def best_cut(scan: ColumnScan, values: Floats, rows: RowNumbers, floor: float, slack: float) -> Cut:
    """`rows` are those of the node's that have a value, and `scan.total` is their totals."""
    if not uses_residuals(scan):
        if scan.criterion == GINI:
            return _cut_by_gini(scan, values, rows, floor, slack)
        return _cut_by_classes(scan, values, rows, floor, slack)
    factor = 1.0 if scan.criterion == SQUARED else 2.0
    bar = (floor / factor, slack, scan.total[-2] / scan.total[-1])
    if scan.weighted:  # a constant lets the compiler drop the weights from the other copy of the loop
        gain, count, right_first = _cut_by_mean(scan, values, rows, bar, True)
    else:
        gain, count, right_first = _cut_by_mean(scan, values, rows, bar, False)
    return gain * factor, count, right_first


MOST_ENUMERATED_LEVELS = 16
MOST_ORDERINGS = 32
MOST_SWEEPS = 20
POWER_STEPS = 12


@inline
def _sum_levels(scan: ColumnScan, levels: LevelScratch, values: Floats, rows: RowNumbers) -> int:
    count = start = 0
    while start < len(rows):
        stop = run_end(values, rows, start)
        fill(levels.sums[count], 0.0)
        add_rows(scan, levels.sums[count], rows[start:stop], 1.0)
        levels.rows[count], levels.codes[count] = stop - start, int(values[rows[start]])
        count, start = count + 1, stop
    return count


@inline
def _key_by_share(levels: LevelScratch, count: int, output: int) -> None:
    for level in range(count):
        levels.keys[level] = levels.sums[level, output] / levels.sums[level, -1]


@inline
def _key_by_main_axis(scan: ColumnScan, levels: LevelScratch, count: int) -> None:
    """The first principal component of the levels' class shares, by power iteration."""
    axis, total, sums = scan.left, scan.total, levels.sums
    for step in range(POWER_STEPS):
        length = 0.0
        for output in range(len(total) - 1):
            axis[output] = 0.0 if step else np.sqrt(output + 1.0)
            for level in range(count if step else 0):
                excess = sums[level, output] - sums[level, -1] * total[output] / total[-1]
                axis[output] += levels.keys[level] * excess
            length = max(length, abs(axis[output]))
        for level in range(count if length else 0):
            key = 0.0
            for output in range(len(total) - 1):
                key += axis[output] * sums[level, output]
            levels.keys[level] = key / (length * sums[level, -1])


@inline
def _start_empty(scan: ColumnScan, levels: LevelScratch, count: int) -> None:
    fill(scan.left, 0.0)
    for level in range(count):
        levels.moved[level] = 0


@inline
def _move(scan: ColumnScan, levels: LevelScratch, level: int) -> int:
    """Put a level on the other side, and return the change in the left side's rows."""
    sign = 1 - 2 * np.int64(levels.moved[level])
    levels.moved[level] = sign > 0
    add_sums(scan.left, levels.sums[level], sign * 1.0)
    return sign * levels.rows[level]


@inline
def _allowed_purity(scan: ColumnScan, on_left: int, size: int) -> float:
    return purity(scan.criterion, scan.left, scan.total) if min(on_left, size - on_left) >= scan.min_leaf else -np.inf


@helper
def _walk(
    scan: ColumnScan, levels: LevelScratch, shape: tuple[int, int], by_keys: bool, bar: tuple[float, float]
) -> float:
    """Move levels one at a time: in the order of their keys, or else by the Gray code, which visits every
    subset. The purest subset goes to `levels.best` if it beats the bar."""
    (count, size), (best, slack) = shape, bar
    if by_keys:
        for level in range(count):
            levels.order[level] = level
        sort_by_keys(levels.order[:count], levels.keys)
    _start_empty(scan, levels, count)
    on_left = best_step = 0
    for step in range(1, count if by_keys else 1 << (count - 1)):
        on_left += _move(scan, levels, levels.order[step - 1] if by_keys else lowest_set_bit(np.uint64(step)))
        found = _allowed_purity(scan, on_left, size)
        if found > best + slack:
            best, best_step = found, step
    for position in range(count if best_step else 0):
        if by_keys:
            levels.best[levels.order[position]] = position < best_step
        else:
            levels.best[position] = ((best_step ^ (best_step >> 1)) >> position) & 1
    return best


@helper
def _settle_on_best(scan: ColumnScan, levels: LevelScratch, shape: tuple[int, int], sweeps: int, slack: float) -> float:
    """Leave in `levels.moved` the best subset, after sweeps that move any level that raises its purity."""
    count, size = shape
    _start_empty(scan, levels, count)
    on_left = 0
    for level in range(count):
        if levels.best[level]:
            on_left += _move(scan, levels, level)
    best = _allowed_purity(scan, on_left, size)
    for _ in range(sweeps):
        before = best
        for level in range(count):
            on_left += _move(scan, levels, level)
            found = _allowed_purity(scan, on_left, size)
            if found > best + slack:
                best = found
            else:
                on_left += _move(scan, levels, level)
        if best == before:
            break
    return best


@helper
def best_subset(
    scan: ColumnScan, levels: LevelScratch, values: Floats, rows: RowNumbers, slack: float, ranks: Ranks
) -> float:
    """The best gain, or 0. `ranks` gets 0 for the levels of the side with the lower mean, and 1 for the others.

    One ordering is exact for numbers and for two classes. With more classes, few levels are enumerated; many are
    ordered along their main axis and by each common class's share, and the best cut is improved a level at a time.
    """
    count, total = _sum_levels(scan, levels, values, rows), scan.total
    shape, outputs = (count, len(rows)), len(total) - 1
    is_exact = outputs <= 2 or count <= MOST_ENUMERATED_LEVELS
    base = purity(scan.criterion, total, total)
    if is_exact:
        _key_by_share(levels, count, 0)
    else:
        _key_by_main_axis(scan, levels, count)
    best = _walk(scan, levels, shape, outputs <= 2 or not is_exact, (base, slack))
    for output in range(0 if is_exact else outputs):
        if total[output] * MOST_ORDERINGS >= total[-1]:
            _key_by_share(levels, count, output)
            best = _walk(scan, levels, shape, True, (best, slack))
    if best == base:
        return 0.0
    best = _settle_on_best(scan, levels, shape, 0 if is_exact else MOST_SWEEPS, slack)
    lower = left_is_lower(scan.left, total)
    for code in range(len(ranks)):
        ranks[code] = AS_MISSING
    for level in range(count):
        ranks[levels.codes[level]] = (levels.moved[level] == 1) != lower
    return best - base
