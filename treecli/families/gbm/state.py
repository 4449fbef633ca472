"""The arrays that the boosting kernel works on."""

from typing import Any, NamedTuple

import numpy as np

from treecli.runtime.arrays import Bytes, Floats, Ints
from treecli.trees.ensemble import Nodes, Ranks

Record = Any

DEPTH_FIRST, BREADTH_FIRST, BEST_FIRST, OBLIVIOUS = range(4)
NONE = -1
SEVERAL = -2

COLUMN = np.dtype(
    [
        ("start", np.int64),  # its first histogram cell, which is for missing values
        ("bins", np.int64),
        ("place", np.int64),  # in `by_row`; NONE if the column is sparse
        ("common", np.int64),  # the bin that a sparse column leaves out
        ("feature", np.int64),  # the table's column that it comes from
        ("ranks", np.int64),  # where its target statistic's ranks start; NONE if it is no such thing
        ("output", np.int64),  # the output whose trees a target statistic serves, else NONE
        ("neutral", np.int64),  # the bin of a target statistic for a level never seen, else NONE
        ("monotone", np.int64),
        ("groups", np.uint64),  # a bit for each interaction group that it is in
        ("unordered", np.int64),
    ]
)
SPLIT = np.dtype(
    [
        ("score", np.float64),  # the gain, plus any noise; 0 if there is no split
        ("column", np.int64),
        ("cut", np.int64),  # the last bin that goes left, or for a category its place in the levels' order
        ("missing_right", np.int64),
    ]
)
GROWING_NODE = np.dtype(
    [
        ("gradient", np.int64),
        ("hessian_count", np.int64),  # the hessian, with the row count in its low bits if that is needed
        ("depth", np.int64),
        ("histogram", np.int64),
        ("lower", np.float64),  # bounds on its value
        ("upper", np.float64),
        ("score", np.float64),  # as a leaf
        ("groups", np.uint64),  # the interaction groups that hold every column above it
        ("only_feature", np.int64),  # the one feature above it, else NONE or SEVERAL
        ("is_leaf", np.int64),
        ("is_marked", np.int64),  # its rows' entries in `leaves` are written
        ("split", SPLIT),
    ]
)
DENSE = np.dtype([("place", np.uint32), ("start", np.uint32), ("stop", np.uint32)])
COUNTS = np.dtype([(name, np.int64) for name in ("nodes", "waiting", "free", "active", "dense", "ranks", "values")])

# A member's rows in a node are two stretches of its list: those in the sample, and those that are only routed.
SAMPLE_START, SAMPLE_STOP, UNSAMPLED_START, UNSAMPLED_STOP = range(4)


class BinnedTable(NamedTuple):
    """The binned columns, held by column for partitioning and by row for histograms."""

    columns: np.ndarray  # of COLUMN
    by_column: np.ndarray  # [column, row]
    by_row: np.ndarray  # [row, place]: the dense columns
    quads: np.ndarray  # the same, four bytes at a time
    sparse_starts: Ints  # [row + 1], or empty if no column is sparse
    sparse_cells: np.ndarray  # each row's cells in sparse columns, where it is not in the common bin
    thresholds: Floats  # [cell]: for a cut just after it


class TreeSettings(NamedTuple):
    order: int
    max_depth: int
    max_leaves: int
    min_leaf: int
    min_child_weight: float
    min_gain: float
    l1: float
    l2: float
    learning_rate: float
    largest_step: float
    subsample: float
    columns: int  # that each output has
    tree_columns: int
    node_columns: int
    split_noise: float
    is_monotone: bool
    unit_hessians: bool
    block: int  # rows are dealt to members in blocks of this many
    key: np.uint64


class FixedPoint(NamedTuple):
    """One tree's fixed-point format. Integer sums are exact, so they do not depend on their order."""

    gradient: float  # what one unit stands for
    hessian: float
    count_bits: int  # of a hessian and count; 0 if rows are not counted
    packed_rows: int  # this many packed words can be added up; 0 if rows have two words each
    packed_count_bits: int
    packed_hessian_bits: int


class SplitRules(NamedTuple):
    """What makes a split good, in one tree's units."""

    count_bits: int
    least_count: int
    least_hessian: int
    least_gain: float
    l1: float
    l2: float
    noise: float
    is_plain: bool  # no l1 and no monotone column
    node_columns: int
    key: np.uint64


class SharedState(NamedTuple):
    """What members write for each other to read."""

    words: Ints  # each row's gradient, and hessian and count
    lists: np.ndarray  # row numbers: a stretch for each member
    leaves: np.ndarray  # [row]: the node where it ends up
    stretches: Ints  # [member, node, 4]
    histograms: Ints  # [histogram, 2 × cell]: gradient, and hessian and count, cumulative within each column
    partial_sums: Ints  # [member - 1, 2 × cell]: other members' shares of the histogram in hand
    proposals: np.ndarray  # [member, 2] of SPLIT
    reports: Ints  # [member, 8]


class ThreadState(NamedTuple):
    """One member's own. Every member keeps the whole tree and takes the same decisions, so none has to be told."""

    counts: np.ndarray  # one COUNTS
    nodes: np.ndarray  # of BUD, numbered as the tree's nodes are
    waiting: Ints  # nodes that may yet be split
    batch: Ints  # those being split now
    free: Ints  # histograms not in use
    active: Ints  # this tree's columns
    dense: np.ndarray  # of DENSE: those of them that are dense
    packed: Ints  # a tile's packed sums; zero between uses
    spare: np.ndarray  # rows on their way right
    values: Floats  # [node]
    sides: Bytes  # [bin]: 1 for right


class SplitScratch(NamedTuple):
    """One member's scratch for finding splits."""

    gains: Floats  # [bin]: zero between uses
    order: Ints  # a category's occupied bins, by their leaf values
    keys: Floats
    cells: Ints  # their cumulative sums in that order


class OutputTrees(NamedTuple):
    """The trees of a batch, which member 0 writes."""

    nodes: Nodes
    gains: Floats  # [node]
    starts: Ints
    values: Floats
    level_ranks: Ranks
