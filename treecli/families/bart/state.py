"""A chain's state, as kernels see it.

Each node owns a mask with a bit for every row that reaches it. Trees have about three leaves, so a masked sum
over all the rows, 64 at a time, is far quicker than visiting a leaf's rows. The eval set comes after the training
rows: they are routed and their residuals kept up, but nothing is summed over them.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from treecli.runtime.arrays import Bytes, Floats, Floats32, Ints, Ints32, Words

# The root comes first, and a pair of children after their parent.
LIVE_NODE = np.dtype(
    [
        ("rule", np.uint64),
        ("weight", np.float64),  # of the training rows that reach the node
        ("total", np.float64),  # their weighted residuals, without this tree
        ("value", np.float32),
        ("column", np.int32),
        ("mask", np.int32),  # a row of the pool
        ("left", np.int16),  # 0 in a leaf; the right child is the next node
        ("parent", np.int16),
        ("depth", np.int16),
        ("moved", np.bool_),  # at or below the node that the present proposal alters
    ],
    align=True,
)
KEPT_NODE = np.dtype([("rule", np.uint64), ("column", np.uint32), ("cover", np.float32), ("left", np.uint8)])
NOT_KEPT = -1

Tree = np.ndarray  # of LIVE_NODE
Node = Any  # one record
KeptNodes = Annotated[np.ndarray, KEPT_NODE]


class PackedRows(NamedTuple):
    """Training rows, then the eval set, each padded to whole words."""

    codes: Bytes  # [column, row]
    target: Floats32  # scaled to ±0.5; or the class, as -1 or 1
    weight: Floats32  # averages 1 over either kind of row
    weighted: bool  # whether the training rows' weights differ
    train_count: int
    train_words: int
    eval_count: int


class Prior(NamedTuple):
    log_split: Floats  # [depth]: the log of the probability that a node splits
    log_stay: Floats  # [depth]: and that it does not
    leaf_precision: float
    sigma_df: float
    sigma_squares: float  # σ² is this over a χ² variate
    min_leaf: int
    probit: bool


class Pool(NamedTuple):
    """Masks, which nodes borrow and return."""

    masks: Words  # [mask, word]
    free: Ints32  # a stack
    free_count: Ints  # [1]


class Chain(NamedTuple):
    nodes: Tree  # [tree, node]
    sizes: Ints  # [tree]
    kept_as: Ints32  # [tree]: the number of the tree's structure, or NOT_KEPT if it has changed since a draw
    response: Floats32  # [row]: the target, or the latent variable behind a class
    residual: Floats32  # [row]: the response less all the trees
    precision: Floats  # [1]: 1 / σ²
    random: Words
    draft: Tree  # scratch: a proposed tree
    leaf_masks: Ints32  # scratch
    leaf_values: Floats32  # scratch


class ChainRecord(NamedTuple):
    """What a chain has to show. Python empties `nodes` and `values` between calls."""

    burn: int
    thin: int
    log: Floats  # [sweep, 5]: σ, then the loss and error rate on training rows, and on the eval set
    used: Ints32  # [draw, tree]: structures, numbered as they first appear
    nodes: KeptNodes  # the new structures
    sizes: Ints  # their numbers of nodes
    values: Floats32  # of every leaf of every draw
    counts: Ints  # the items in nodes, sizes and values, and all the structures so far


NODES_FILLED, SIZES_FILLED, VALUES_FILLED, STRUCTURES = range(4)
