"""What the grower's kernels are given, work in and fill."""

from typing import Any, NamedTuple

import numpy as np

from treecli.data.binning import Bins
from treecli.runtime.arrays import Floats, Ints, Words
from treecli.trees.ensemble import Nodes, Ranks

EXACT_ROWS = 32  # up to this many distinct rows, a node tries every cut
FEWEST_CELLS = 64  # a larger node divides each column's range into a cell a row, within these limits
MOST_CELLS = 255
SPARE_CELLS = 4
FEW_LEVELS = 32

# A row in a tree's sample. `weight` already includes `count`, the times that it was drawn.
SAMPLE = np.dtype([("row", np.uint32), ("count", np.uint32), ("weight", np.float64), ("target", np.float64)])
Samples = np.ndarray
Record = Any

# A node in the queue. Its samples are start:stop; `middle` is 0 until a split has parted them there.
WAITING = np.dtype([("gain", np.float64)] + [(name, np.int64) for name in ("node", "start", "middle", "stop", "depth")])

# How far a batch has come: trees begun, nodes queued, and the items used of each array of `TreeBuffers`.
PROGRESS = np.dtype([(name, np.int64) for name in ("trees", "queued", "nodes", "values", "ranks")])


class BinnedRows(NamedTuple):
    """The training rows."""

    bins: Bins  # `codes` is uint16 in Fortran order, so that a row's columns share cache lines
    x: Floats  # [column, row]
    targets: Floats  # the class, or the number divided by a power of two that brings it near 1
    order: Ints  # the rows sorted by class. Splits keep each class's samples together.
    class_count: int
    level_starts: Ints  # [column + 1]: each category's stretch of `LevelOrders.ranks`


class TreeLimits(NamedTuple):
    mtry: int
    min_split: int  # these two count a row as often as it was drawn
    min_leaf: int
    max_depth: int
    max_leaves: int  # 0 for no limit; with one, the best split is always made next
    by_entropy: bool = False  # for classes, instead of Gini


class TreeBatch(NamedTuple):
    """The trees to grow."""

    counts: np.ndarray  # [tree, row] uint32: the times that the row was drawn
    weight: Floats  # [row], with a mean of 1
    seeds: Words  # [tree]


class SearchScratch(NamedTuple):
    """Scratch space for one node's search. A lane is a column being tried; a cut sends some rows left."""

    codes: np.ndarray  # [sample, lane] uint16: bins, later cells
    weights: Floats  # [sample]
    counts: Floats
    responses: Floats  # [sample]: weight × target, about the node's first target
    class_ends: Ints  # where each run of one class ends
    limits: Floats  # [cut, lane]: the greatest bin that goes left
    cells: Floats  # [cell, lane]: a histogram, all zero between uses
    sums: Floats  # [cut, lane]: on the left
    left_weights: Floats
    squares: Floats  # [cut × 4, lane]: squared sums left and right, with missing values left and then right
    columns: Ints  # shuffled as they are drawn


class LevelOrders(NamedTuple):
    """The current tree's ordering of each category, and scratch space to find it."""

    ranks: Ranks
    slots: Ints  # [column]: where `TreeBuffers.ranks` has the ordering, or -1 until a split uses it
    sums: Floats  # [level]
    weights: Floats
    class_scores: Floats  # [class]
    shuffled: Ints  # [sample]


class GrowthScratch(NamedTuple):
    samples: Samples  # [depth % 2, sample]: a split copies its node's samples to the other side
    queue: np.ndarray
    progress: np.ndarray  # one record
    random: Words
    pure_slots: Ints  # [class]: the row of `TreeBuffers.values` that all its pure leaves share, or -1


class TreeBuffers(NamedTuple):
    """Room for the batch's trees."""

    nodes: Nodes
    starts: Ints
    values: Floats
    ranks: Ranks
    gains: Floats  # [column]: the decrease of impurity, summed over trees


class BestSplit(NamedTuple):
    gain: float  # -inf if there is no split
    column: int
    limit: int  # the greatest bin that goes left
    missing_right: bool
