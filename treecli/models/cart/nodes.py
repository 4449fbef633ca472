"""A node's rows: their summary, the side that each takes, and their parting."""

import numpy as np

from treecli.models.cart.impurity import add_rows, fill
from treecli.models.cart.records import LEFT, RIGHT, SQUARED, UNKNOWN, Record, Rows, Scan
from treecli.runtime.arrays import Bytes, Floats
from treecli.runtime.kernel import helper, inline
from treecli.trees.ensemble import Ranks, split_value


@inline
def _measure_numbers(node: Record, tally: Floats, y: Floats, weight: Floats, rows: Rows, held: Rows) -> None:
    origin = y[rows[0]]  # sums about a value of the node's own stay exact where the target is large or constant
    total = shift = 0.0
    for row in rows:
        total += weight[row]
        shift += weight[row] * (y[row] - origin)
    shift /= total
    risk = loss = squares = 0.0
    for row in rows:
        risk += weight[row] * (y[row] - origin - shift) ** 2
    for row in held:
        error = (y[row] - origin - shift) ** 2
        loss += weight[row] * error
        squares += weight[row] * error * error
    tally[0], tally[1] = origin + shift, total
    node["risk"], node["held_loss"], node["held_squares"] = risk, loss, squares


@inline
def _measure_classes(node: Record, tally: Floats, scan: Scan, rows: Rows, held: Rows, brier: bool) -> None:
    fill(tally, 0.0)
    add_rows(scan, tally, rows, 1.0)
    total, chosen, sameness = tally[-1], 0, 0.0
    for label in range(len(tally) - 1):
        chosen = label if tally[label] > tally[chosen] else chosen
        sameness += (tally[label] / total) ** 2
    loss = squares = 0.0
    for row in held:
        label = scan.label[row]
        error = 1 - 2 * tally[label] / total + sameness if brier else 1.0 * (label != chosen)
        loss += scan.weight[row] * error
        squares += scan.weight[row] * error * error
    node["risk"] = total * (1 - sameness) if brier else total - tally[chosen]
    node["held_loss"], node["held_squares"] = loss, squares


@helper
def measure(node: Record, tally: Floats, y: Floats, scan: Scan, rows: Rows, held: Rows, brier: bool) -> None:
    """Set a node's tally, weight and risk, and the loss of its held-out rows were it a leaf."""
    if scan.criterion == SQUARED:
        _measure_numbers(node, tally, y, scan.weight, rows, held)
    else:
        _measure_classes(node, tally, scan, rows, held, brier)
    node["weight"] = tally[-1]


@helper
def start_sides(side: Bytes, rows: Rows) -> None:
    for row in rows:
        side[row] = UNKNOWN


@helper
def route(split: Record, ranks: Ranks, values: Floats, rows: Rows, side: Bytes) -> int:
    """Give a side to the rows that have none yet, where this split can. Returns how many are still without."""
    unknown = 0
    for row in rows:
        if side[row] == UNKNOWN:
            value = split_value(split, ranks, values[row])
            side[row] = UNKNOWN if np.isnan(value) else np.int64((value >= split["threshold"]) != split["flipped"])
            unknown += np.isnan(value)
    return unknown


@helper
def route_rest(side: Bytes, rows: Rows, to_right: bool) -> None:
    for row in rows:
        if side[row] == UNKNOWN:
            side[row] = RIGHT if to_right else LEFT


@helper
def cast_votes(scan: Scan, rows: Rows, side: Bytes) -> None:
    for row in rows:
        scan.residual[row] = scan.weight[row] * (np.int64(side[row] == LEFT) - np.int64(side[row] == RIGHT))


@helper
def part(rows: Rows, side: Bytes, spare: Rows) -> int:
    """Put the rows that go left first, keeping each side's order, and count them. No step branches."""
    on_left = on_right = np.uint64(0)
    for position in range(np.uint64(len(rows))):
        row = rows[position]
        goes_right = np.uint64(side[row])
        rows[on_left] = spare[on_right] = row
        on_right += goes_right
        on_left += np.uint64(1) - goes_right
    for position in range(on_right):
        rows[on_left + position] = spare[position]
    return np.int64(on_left).item()
