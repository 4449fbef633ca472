"""A kernel that sends a row down each tree once for a whole grid, where features vary with both the row and the point.

As in `walk`, the points that take a path are the bits of a word, but each row parts them in its own way.
"""

from typing import NamedTuple

import numpy as np

from treecli.inspection.dependence.walk import ONE, ZERO, mark_runs, points_going_right
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.jit import inline, kernel
from treecli.trees.ensemble import Ensemble, split_value
from treecli.trees.primitives import child

VISIT = np.dtype([("points", np.uint64), ("tree", np.uint32), ("at", np.uint32)])  # `at` counts from the tree's root


class VaryingRows(NamedTuple):
    x: Floats  # [row, feature]
    slots: Ints  # [feature]: its place in `varied`; -1 if it is the same at every point
    varied: Floats  # [row, slot, point]


class Visits(NamedTuple):
    """Scratch space, each with room for the trees' nodes and two more. Visits are sorted into these and then dealt
    with together, since a branch on their kind is a coin toss."""

    waiting: np.ndarray
    forks: np.ndarray  # at splits on a feature that varies
    arrived: np.ndarray


@inline
def _put(visits: np.ndarray, place: np.uint64, tree: np.uint32, at: np.uint32, points: np.uint64) -> None:
    visit = visits[place]
    visit["points"], visit["tree"], visit["at"] = points, tree, at


@inline
def _descend(trees: Ensemble, rows: VaryingRows, row: int, waiting: np.uint64, visits: Visits) -> np.uint64:
    """Take the waiting visits to their leaves, a level at a time. Returns how many arrive."""
    x, varied, arrivals = rows.x[row], rows.varied[row], ZERO
    while waiting:
        kept = forks = ZERO
        for place in range(waiting):
            visit = visits.waiting[place]
            tree, at, points = visit["tree"], visit["at"], visit["points"]
            node = trees.nodes[np.uint64(trees.starts[tree]) + at]
            is_leaf, varies = node["left"] == at, rows.slots[node["feature"]] >= 0
            below = child(node, split_value(node, trees.level_ranks, x[node["feature"]]), False)
            _put(visits.arrived, arrivals, tree, at, points)
            _put(visits.forks, forks, tree, at, points)
            _put(visits.waiting, kept, tree, below, points)
            arrivals += np.uint64(is_leaf)
            forks += np.uint64(varies & (not is_leaf))
            kept += np.uint64(not (varies | is_leaf))
        for place in range(forks):
            visit = visits.forks[place]
            tree, points = visit["tree"], visit["points"]
            node = trees.nodes[np.uint64(trees.starts[tree]) + visit["at"]]
            right = points & points_going_right(trees, node, varied[rows.slots[node["feature"]]])
            _put(visits.waiting, kept, tree, node["left"], points ^ right)
            kept += np.uint64(points != right)
            _put(visits.waiting, kept, tree, node["left"] + np.uint32(1), right)
            kept += np.uint64(right != ZERO)
        waiting = kept
    return arrivals


@kernel
def add_row_steps(trees: Ensemble, which: tuple[int, int], rows: VaryingRows, visits: Visits, steps: Floats) -> None:
    """Add the trees in the range `which` to `steps[row, output, point + 1]`, flattened."""
    points, outputs = np.uint64(rows.varied.shape[2]), len(trees.base)
    for row in range(len(rows.x)):
        for tree in range(which[0], which[1]):
            _put(visits.waiting, np.uint64(tree - which[0]), np.uint32(tree), np.uint32(0), (ONE << points) - ONE)
        for visit in visits.arrived[: _descend(trees, rows, row, np.uint64(which[1] - which[0]), visits)]:
            grown = visit["tree"]
            slot, first = trees.nodes[trees.starts[grown] + visit["at"]]["slot"], trees.tree_outputs[grown]
            for part in range(trees.values.shape[1]):
                origin = np.uint64(row * outputs + first + part) * (points + ONE)
                mark_runs(steps, origin, visit["points"], trees.tree_weights[grown] * trees.values[slot, part])
