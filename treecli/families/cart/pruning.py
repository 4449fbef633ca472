"""The sequence of a tree's subtrees, and their errors on held-out rows."""

from typing import Annotated

import numpy as np

from treecli.families.cart.grower import GrownTree, SortedRows
from treecli.runtime.arrays import Bools, Floats

CP_ROW = np.dtype(
    [("cp", np.float64), ("nsplit", np.int64), ("rel_error", np.float64), ("xerror", np.float64), ("xstd", np.float64)]
)
CpRows = Annotated[np.ndarray, CP_ROW]

SAME_COMPLEXITY = 1e-10  # closer than this, relatively, only rounding parts two complexities
ROOT_ONLY = 10  # rpart scores its first row at this multiple of the root's complexity


def merge_ties(nodes: np.ndarray) -> Floats:
    """Make equal the inner nodes' complexities that are all but equal; return the distinct ones, falling."""
    inner = np.flatnonzero(nodes["left"])
    inner = inner[np.argsort(-nodes["complexity"][inner], kind="stable")]
    falling = nodes["complexity"][inner]
    is_new = falling < np.append(np.inf, falling[:-1]) * (1 - SAME_COMPLEXITY)
    nodes["complexity"][inner] = falling[is_new][np.cumsum(is_new) - 1]
    return falling[is_new]


def sum_over_leaves(nodes: np.ndarray, values: Floats, alphas: Floats) -> Floats:
    """The sum of the leaves' `values` in the tree as pruned at each alpha."""
    inner = np.flatnonzero(nodes["left"])
    inner = inner[np.argsort(-nodes["complexity"][inner], kind="stable")]
    left = nodes["left"][inner]
    changes = np.cumsum(np.append(values[0], values[left] + values[left + 1] - values[inner]))
    return np.maximum(changes[np.searchsorted(-nodes["complexity"][inner], -alphas)], 0)


def surviving(nodes: np.ndarray, alpha: float) -> tuple[Bools, Bools]:
    """Which nodes pruning at `alpha` keeps, and which of those it leaves with children."""
    is_inner = (nodes["left"] > 0) & (nodes["complexity"] > alpha)
    is_kept = np.arange(len(nodes)) == 0
    is_kept[nodes["left"][is_inner]] = is_kept[nodes["left"][is_inner] + 1] = True
    return is_kept, is_inner


def make_cp_rows(nodes: np.ndarray, cp: float) -> CpRows:
    """The table without its cross-validated columns. A last row stands for the whole tree, grown to `cp`."""
    root_risk, alphas = nodes["risk"][0] or 1.0, merge_ties(nodes)
    rows = np.zeros(len(alphas) + 1, dtype=CP_ROW)
    rows["cp"] = np.append(alphas / root_risk, cp)
    alphas = np.append(alphas, -np.inf)
    rows["nsplit"] = sum_over_leaves(nodes, np.ones(len(nodes)), alphas) - 1
    rows["rel_error"] = sum_over_leaves(nodes, nodes["risk"], alphas) / root_risk
    rows["xerror"] = rows["xstd"] = np.nan
    return rows


def typical_alphas(rows: CpRows, root: np.void) -> Floats:
    """For each subtree, the geometric middle of the alphas at which it is the best, per unit of training weight."""
    first = ROOT_ONLY * rows["cp"][0] if len(rows) > 1 else np.inf
    return np.append(first, np.sqrt(rows["cp"][:-1] * rows["cp"][1:])) * (root["risk"] or 1.0) / root["weight"]


def _weight_of_one_row(weight: Floats) -> float:
    """For a standard error, weights count as frequencies, as in rpart. Those on a scale that frequencies cannot
    have are first brought to the nearest that they can: a mean of at least 1, a least weight of at most 1 and,
    unless they are whole numbers, a mean of at most 2."""
    least, mean = weight.min(), weight.mean()
    return float(min(max(1.0, least, 0.0 if (weight % 1 == 0).all() else mean / 2), mean))


def held_out_sums(rows: CpRows, root: np.void, folds: list[GrownTree], training_set: SortedRows) -> Floats:
    """[fold, 3, subtree]: the sums of the held-out rows' weights, losses and squared losses."""
    alphas, sums = typical_alphas(rows, root), np.empty((len(folds), 3, len(rows)))
    for own, (tree, held) in zip(sums, folds, strict=True):
        nodes = tree.nodes
        own[0] = training_set.weight[held].sum()
        own[1] = sum_over_leaves(nodes, nodes["held_loss"], alphas * nodes["weight"][0])
        own[2] = sum_over_leaves(nodes, nodes["held_squares"], alphas * nodes["weight"][0])
    return sums


def held_out_errors(sums: Floats, root: np.void, training_set: SortedRows) -> Floats:
    """[..., 2, subtree]: `xerror` and `xstd`, from `sums[..., 3, subtree]`.

    Folds that run forward in time hold out only some rows, so sums are scaled up."""
    held_weight, loss, squares = np.moveaxis(sums, -2, 0)
    one_row = _weight_of_one_row(training_set.weight * training_set.weight_unit) / training_set.weight_unit
    spread = np.sqrt(np.maximum(squares - loss**2 / held_weight, 0) * one_row)
    return np.stack([loss, spread], axis=-2) * (root["weight"] / held_weight / (root["risk"] or 1.0))[..., None, :]


def row_by_leaves(rows: CpRows, leaves: int) -> int:
    return int(np.count_nonzero(rows["nsplit"] < leaves)) - 1
