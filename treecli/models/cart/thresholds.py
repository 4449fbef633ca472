"""The best cut of a numeric column, given a node's rows in its order.

Each search returns the gain, the number of rows to the left (0 if no cut beats `floor`), and whether the right
side has the lower mean. A cut must beat the best before it by `slack`, so ties keep the lowest threshold.
"""

import math

import numpy as np

from treecli.models.cart.impurity import add_rows, fill, left_is_lower, purity
from treecli.models.cart.records import ENTROPY, GINI, SQUARED, Rows, Scan
from treecli.runtime.arrays import Floats
from treecli.runtime.kernel import helper, inline

Cut = tuple[float, int, bool]


@inline
def count_present(values: Floats, rows: Rows) -> int:
    count = len(rows)
    while count and np.isnan(values[rows[count - 1]]):
        count -= 1
    return count


@helper
def run_end(values: Floats, rows: Rows, position: int) -> int:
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
def _cut_by_mean(scan: Scan, values: Floats, rows: Rows, bar: tuple[float, float, float], weighted: bool) -> Cut:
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
def _cut_by_gini(scan: Scan, values: Floats, rows: Rows, floor: float, slack: float) -> Cut:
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
def _cut_by_classes(scan: Scan, values: Floats, rows: Rows, floor: float, slack: float) -> Cut:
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
def uses_residuals(scan: Scan) -> bool:
    """Of two classes, Gini's gain is twice that in the squared error of one's indicator."""
    return scan.criterion == SQUARED or (scan.criterion == GINI and len(scan.total) == 3)


@helper
def best_cut(scan: Scan, values: Floats, rows: Rows, floor: float, slack: float) -> Cut:
    """`rows` are those of the node's that have a value, and `scan.total` is their tally."""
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
