"""Kernels that send a row down each tree once for a whole grid of values of one or two columns.

At a split on a feature of one grid column the row goes both ways. Which grid points lead to a leaf does not depend on
the row, so it is worked out beforehand, as a bit a point. A leaf's value is then added where a run of its points
starts and taken off where the run ends, and running sums turn those steps into curves.
"""

from typing import NamedTuple

import numpy as np

from treecli.runtime.arrays import Bytes, Floats, Ints, Words
from treecli.runtime.jit import inline, kernel
from treecli.runtime.jit.intrinsics import lowest_set_bit
from treecli.trees.ensemble import Ensemble, Node, split_value, value_goes_right
from treecli.trees.predict import LANES, is_plain

MOST_POINTS = 63  # of an axis, so that a word has a bit to spare for the end of the last run
FOLLOW, LEFT, RIGHT, BOTH, ARRIVE = 1, 2, 4, 6, 8  # what a row does at a node
ZERO, ONE, LANE_BITS, LANE_MASK = np.uint64(0), np.uint64(1), np.uint64(8), np.uint64(255)


class GridPlan(NamedTuple):
    """How rows move for one grid."""

    moves: Bytes  # [node]
    points: Words  # [node, axis]: the grid points that lead to the node


class Queues(NamedTuple):
    """Scratch space. An entry is a node, counted from the tree's root, and below it a lane."""

    waiting: Words
    arrived: Words


@inline
def points_going_right(trees: Ensemble, node: Node, values: Floats) -> np.uint64:
    """A number has a loop of its own, which the compiler can vectorise."""
    points = ZERO
    if node["by_level"]:
        for point in range(np.uint64(len(values))):
            points |= np.uint64(value_goes_right(node, split_value(node, trees.level_ranks, values[point]))) << point
    else:
        for point in range(np.uint64(len(values))):
            points |= np.uint64(value_goes_right(node, values[point])) << point
    return points


@kernel
def make_plan(trees: Ensemble, slots: Ints, values: tuple[Floats, Floats], plan: GridPlan) -> None:
    """Fill in `plan`, in which the roots already have their points. A feature that follows an axis has its values at
    `values[axis][slots[axis, feature], point]`; other slots are -1."""
    for tree in range(len(trees.depths)):
        for index in range(trees.starts[tree], trees.starts[tree + 1]):
            node = trees.nodes[index]
            left = trees.starts[tree] + node["left"]
            plan.moves[index] = ARRIVE if left == index else FOLLOW
            for axis in range(2 * (left != index)):
                to_left = to_right = plan.points[index, axis]
                if slots[axis, node["feature"]] >= 0:
                    to_right &= points_going_right(trees, node, values[axis][slots[axis, node["feature"]]])
                    to_left ^= to_right
                    plan.moves[index] = LEFT * (to_left != ZERO) + RIGHT * (to_right != ZERO)
                plan.points[left, axis], plan.points[left + 1, axis] = to_left, to_right


@inline
def _spread(trees: Ensemble, plan: GridPlan, at: tuple[int, int, int], x: Floats, queues: Queues, plain: bool) -> int:
    """Queue every leaf that `count` rows can reach in a tree, without a branch. Returns how many there are."""
    root, first, count = np.uint64(at[0]), np.uint64(at[1]), np.uint64(at[2])
    waiting, arrived = queues
    for lane in range(count):
        waiting[lane] = lane
    head, tail, arrivals = ZERO, count, ZERO
    while head < tail:
        entry = waiting[head]
        head += ONE
        lane, index = entry & LANE_MASK, root + (entry >> LANE_BITS)
        node, move = trees.nodes[index], plan.moves[index]
        value = x[node["feature"], first + lane]
        if plain:
            is_right = value >= node["threshold"]
        else:
            is_right = value_goes_right(node, split_value(node, trees.level_ranks, value))
        left = np.uint64(node["left"])
        waiting[tail] = (left + np.uint64((is_right & (move == FOLLOW)) | (move == RIGHT))) << LANE_BITS | lane
        waiting[tail + ONE] = (left + ONE) << LANE_BITS | lane
        tail += np.uint64(move != ARRIVE) + np.uint64(move == BOTH)
        arrived[arrivals] = entry
        arrivals += np.uint64(move == ARRIVE)
    return arrivals  # type: ignore[return-value]


@inline
def mark_runs(steps: Floats, origin: np.uint64, points: np.uint64, value: float) -> None:
    edges = points ^ (points << ONE)
    while edges:
        steps[origin + np.uint64(lowest_set_bit(edges))] += value
        edges &= edges - ONE
        steps[origin + np.uint64(lowest_set_bit(edges))] -= value
        edges &= edges - ONE


@inline
def _add_leaves(trees: Ensemble, plan: GridPlan, tree: int, arrived: Words, steps: Floats, shape: Ints) -> None:
    """`steps` is [lane, output, second axis, first axis], flattened; `shape` has the last three sizes."""
    root, output, weight = np.uint64(trees.starts[tree]), np.uint64(trees.tree_outputs[tree]), trees.tree_weights[tree]
    outputs, lines, line = np.uint64(shape[0]), np.uint64(shape[1]), np.uint64(shape[2])
    width = np.uint64(trees.values.shape[1])
    for entry in arrived:
        index, first = root + (entry >> LANE_BITS), (entry & LANE_MASK) * outputs + output
        slot, points = trees.nodes[index]["slot"], plan.points[index, 0]
        if width * lines == ONE:
            mark_runs(steps, first * line, points, weight * trees.values[slot, 0])
            continue
        for part in range(width):
            value, edges = weight * trees.values[slot, part], plan.points[index, 1]
            edges = ONE if lines == ONE else edges ^ (edges << ONE)
            while edges and value:
                mark_runs(steps, ((first + part) * lines + np.uint64(lowest_set_bit(edges))) * line, points, value)
                value, edges = -value, edges & (edges - ONE)


@kernel
def add_steps(
    trees: Ensemble, plan: GridPlan, which: tuple[int, int], x: Floats, queues: Queues, table: tuple[Floats, Ints]
) -> None:
    """Add the trees in the range `which` to the table of steps, given flat and with the shape of a row's part."""
    steps, shape = table
    rows, row_size = x.shape[1], shape[0] * shape[1] * shape[2]
    plain = is_plain(trees, x, 0, rows)
    for tree in range(which[0], which[1]):
        for first in range(0, rows, LANES):
            at = (trees.starts[tree], first, min(LANES, rows - first))
            count = _spread(trees, plan, at, x, queues, True) if plain else _spread(trees, plan, at, x, queues, False)
            _add_leaves(trees, plan, tree, queues.arrived[:count], steps[first * row_size :], shape)
