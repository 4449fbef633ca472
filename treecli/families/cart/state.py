"""What the kernels that grow a tree read and write."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from treecli.runtime.arrays import Bools, Bytes, Floats, Ints, Ints32
from treecli.trees.ensemble import Ranks

SQUARED, GINI, ENTROPY, MISCLASSIFICATION = range(4)
LEFT, RIGHT, UNKNOWN = range(3)

# Scores that differ by less than this share of their scale are tied: only rounding tells them apart.
ROUNDING = 1e-12

BLANK_SPLIT = -np.inf  # the threshold of a split that sends blanks left and all values right

# A node's own split, a competitor or a surrogate. The first five fields are those of the ensemble's surrogates.
SPLIT = np.dtype(
    [
        ("threshold", np.float64),
        ("feature", np.uint32),
        ("slot", np.uint32),
        ("flipped", np.bool_),
        ("by_level", np.bool_),
        ("right_first", np.bool_),  # the right side has the lower mean, so it is grown and shown first
        ("score", np.float64),  # the fall in impurity; for a surrogate, its agreement
        ("adjusted", np.float64),  # a surrogate's adjusted agreement
        ("rows", np.int64),  # rows that have a value; for a surrogate, rows that it routed
    ]
)
GROWING_NODE = np.dtype(
    [
        *((name, np.int64) for name in ("parent", "left", "depth")),  # `left` is 0 in a leaf
        ("stage", np.int64),  # on the way down, between its children, on the way up
        *((name, np.int64) for name in ("start", "stop", "held_start", "held_stop")),
        *((name, np.int64) for name in ("first_split", "first_rank", "competitors", "surrogates")),
        *((name, np.float64) for name in ("weight", "risk")),
        ("bound", np.float64),  # what its ancestors leave as the most that its complexity can be
        ("complexity", np.float64),  # risk saved per split
        ("branch_risk", np.float64),  # of the leaves that it keeps until it collapses…
        ("branch_splits", np.int64),  # …and the splits that lead to them
        *((name, np.float64) for name in ("held_loss", "held_squares")),  # Σe and Σe² over its held-out rows
        ("missing_right", np.bool_),
    ],
    align=True,
)
PROGRESS = np.dtype([(name, np.int64) for name in ("current", "nodes", "splits", "ranks")])

Splits = Annotated[np.ndarray, SPLIT]
RowNumbers = Any  # an array of uint32 row numbers
Record = Any


class GrowthRules(NamedTuple):
    min_split: int
    max_depth: int
    alpha: float  # the risk that a split must save
    competitors: int
    surrogates: int
    is_fold: bool  # a fold's tree needs surrogates only where one of its rows does
    brier: bool
    node_cells: int  # the most work on a node's levels, in the units of one row of one column


class Observations(NamedTuple):
    x: Floats  # [column, row]
    y: Floats
    level_starts: Ints  # [column + 1]: the running count of the categories' levels
    is_tick: Bools  # [column]: it has one value, so all that it can say is whether it is blank


class RowLists(NamedTuple):
    """Row numbers. A node owns the same stretch of `rows` and of each list in `ordered`."""

    rows: RowNumbers  # ascending
    ordered: RowNumbers  # [column, position]: by the column's value, missing values last
    held: RowNumbers  # held-out rows, which follow the splits and steer nothing
    spare: RowNumbers
    side: Bytes  # [row]: LEFT, RIGHT or UNKNOWN at the node being split


class ColumnScan(NamedTuple):
    """What a search of one column needs. Sums are one for each output, and then the weight: the outputs are
    the classes' weights, or the one weighted residual."""

    residual: Floats  # [row]: weighted, about the node's mean; the signed weight while surrogates are sought
    label: Ints32  # [row]: the class, or 0
    weight: Floats
    total: Floats  # the sums of the node's rows that have a value
    left: Floats  # the sums of those on one side
    criterion: int
    min_leaf: int
    weighted: bool
    least_weight: float


class LevelScratch(NamedTuple):
    """Scratch space for the levels that occur in a node."""

    sums: Floats  # [level, output + 1]
    rows: Ints
    codes: Ints
    keys: Floats
    order: Ints
    moved: Bytes
    best: Bytes


class Candidates(NamedTuple):
    """Each column's best split, and the columns that lead."""

    splits: Splits  # [column]
    ranks: Ranks  # a stretch for each category
    leaders: Ints


class Growing(NamedTuple):
    """A tree in the making. Children follow their parent, and a branch that collapses gives its room back."""

    nodes: np.ndarray
    sums: Floats  # [node, output + 1]; for numbers, the mean in place of the residual
    splits: Splits  # for each inner node: its own, its competitors, its surrogates
    ranks: Ranks
    progress: np.ndarray  # one PROGRESS record
