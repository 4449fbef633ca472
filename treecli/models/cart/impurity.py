"""Tallies of rows, and how pure they are."""

import math

import numpy as np

from treecli.models.cart.records import ENTROPY, MISCLASSIFICATION, Rows, Scan
from treecli.runtime.arrays import Floats
from treecli.runtime.kernel import helper, inline


@inline
def fill(tally: Floats, value: float) -> None:
    for output in range(len(tally)):
        tally[output] = value


@inline
def add_tally(tally: Floats, other: Floats, sign: float) -> None:
    for output in range(len(tally)):
        tally[output] += sign * other[output]


@helper
def add_rows(scan: Scan, tally: Floats, rows: Rows, sign: float) -> None:
    """Sums stay in registers unless there are three classes or more: one in memory waits for its last store."""
    first = second = weight = 0.0
    for position in range(np.uint64(len(rows))):
        row = rows[position]
        amount = scan.weight[row] if scan.weighted else 1.0
        weight += amount
        if len(tally) == 2:
            first += scan.residual[row]
        elif len(tally) == 3:
            first += amount * (1 - scan.label[row])
            second += amount * scan.label[row]
        else:
            tally[np.uint64(scan.label[row])] += sign * amount
    tally[0] += sign * first
    tally[1] += sign * second
    tally[-1] += sign * weight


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
