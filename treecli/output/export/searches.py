"""Lookup tables as search trees, so that SQL and ONNX need to know only trees."""

from typing import NamedTuple

import numpy as np

from treecli.model.terms import Axis
from treecli.output.export.formula import Formula
from treecli.runtime.arrays import Floats
from treecli.trees.ensemble import NODE, SURROGATE, Ensemble


class Fork(NamedTuple):
    """Cells from `cell` up go right. Missing values are in cell 0, so they go left."""

    axis: Axis
    cell: int
    left: "Fork | Floats"
    right: "Fork | Floats"

    @property
    def threshold(self) -> float:
        if self.axis.is_category:
            return self.cell - 0.5
        return self.axis.cuts[self.cell - 2] if self.cell > 1 else -np.inf


def _search(axes: tuple[Axis, ...], scores: Floats) -> Fork | Floats:
    """A balanced tree, in which neighbouring cells with equal scores share a leaf."""
    if not axes:
        return scores
    rows = scores.reshape(len(scores), -1)
    firsts = [0, *(np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1)) + 1).tolist()]

    def halve(cells: list[int]) -> Fork | Floats:
        if middle := len(cells) // 2:
            return Fork(axes[0], cells[middle], halve(cells[:middle]), halve(cells[middle:]))
        return _search(axes[1:], scores[cells[0]])

    return halve(firsts)


def as_trees(formula: Formula) -> Ensemble:
    """The formula's trees, or a tree for each of its tables. These are not for kernels: their ranks are wider."""
    if formula.trees is not None:
        return formula.trees
    nodes: list[tuple] = []
    values: list[Floats] = []
    starts, depths, slots, ranks = [0], [], {}, list[int]()
    for table in formula.tables:
        for axis in table.axes:
            if (key := axis.level_cells.tobytes()) not in slots:
                slots[key] = len(ranks)
                ranks += axis.level_cells.tolist()
        slot_of = {axis: slots[axis.level_cells.tobytes()] for axis in table.axes}
        waiting = [(_search(table.axes, table.scores), 0)]
        for index, (node, depth) in enumerate(waiting):
            if isinstance(node, Fork):
                axis = node.axis
                nodes.append((node.threshold, axis.column, len(waiting), slot_of[axis], 0, False, axis.is_category))
                waiting += [(node.left, depth + 1), (node.right, depth + 1)]
            else:
                nodes.append((np.nan, 0, index, len(values), 0, False, False))
                values.append(node)
        starts.append(len(nodes))
        depths.append(waiting[-1][1])
    return Ensemble(
        nodes=np.array(nodes, dtype=NODE),
        starts=np.array(starts),
        depths=np.array(depths),
        values=np.array(values),
        level_ranks=np.array(ranks, dtype=np.int64),
        surrogates=np.empty(0, dtype=SURROGATE),
        surrogate_starts=np.empty(0, dtype=np.int64),
        tree_weights=np.ones(len(depths)),
        tree_outputs=np.zeros(len(depths), dtype=np.int64),
        base=formula.base,
        by_median=False,
    )
