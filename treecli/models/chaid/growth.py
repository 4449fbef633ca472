"""Growing the tree, level by level."""

from collections import deque
from itertools import pairwise

import numpy as np

from treecli.config.families.chaid import Chaid
from treecli.data.binning import MISSING_BIN, Bins, threshold_between
from treecli.data.dataset import Dataset
from treecli.models.chaid.search import Grouping, Searcher
from treecli.models.chaid.tree import MULTIWAY_NODE, Tree
from treecli.models.outline import tidy_thresholds
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.executor import checkpoint
from treecli.trees.ensemble import AS_MISSING


def _measure(node: np.void, data: Dataset, rows: Ints) -> Floats:
    """Set a node's sizes, and return its value."""
    y, weight = data.y[rows], data.weight[rows]
    node["rows"], node["weight"] = len(rows), (total := weight.sum())
    if classes := data.schema.class_count:
        weights = np.bincount(y.astype(np.int64), weight, classes)
        shares = weights / weights.sum()
        node["deviance"], node["impurity"] = weights.sum() - weights.max(), total * (1 - (shares * shares).sum())
        return shares
    mean = y[0] + (weight / total * (y - y[0])).sum()
    with np.errstate(over="ignore"):  # a deviance beyond a double's range is only ever shown
        node["deviance"] = node["impurity"] = (weight * (y - mean) ** 2).sum()
    return np.array([mean])


@np.errstate(invalid="ignore")  # -inf and inf have no middle
def _uppers(grouping: Grouping, bins: Bins) -> list[float]:
    """The thresholds between neighbouring groups."""
    column, codes, groups = grouping[:3]
    if bins.level_counts[column]:
        return [group + 0.5 for group in range(groups.max())]
    members = [codes[groups == group] for group in range(groups.max() + 1)]
    return [
        threshold_between(bins, column, below.max(), above[above != MISSING_BIN].min())
        for below, above in pairwise(members)
    ]


def _branches(grouping: Grouping, searcher: Searcher, rows: Ints) -> tuple[np.ndarray, list[Ints], Ints]:
    """A split's children, their rows, and each bin's child."""
    bins, column = searcher.bins, grouping.column
    child_of = np.full(bins.counts[column], AS_MISSING)
    child_of[grouping.codes] = grouping.groups
    codes = bins.codes[column][rows]
    sides = child_of[codes]
    children = np.zeros(grouping.groups.max() + 1, dtype=MULTIWAY_NODE)
    children["upper"] = [*_uppers(grouping, bins), np.inf]
    heaviest = np.bincount(sides, searcher.data.weight[rows]).argmax()
    for_missing = children[heaviest if child_of[MISSING_BIN] == AS_MISSING else child_of[MISSING_BIN]]
    for_missing["takes_missing"], for_missing["missing_rows"] = True, np.count_nonzero(codes == MISSING_BIN)
    return children, [rows[sides == side] for side in range(len(children))], child_of


def grow(data: Dataset, parameters: Chaid) -> Tree:
    searcher = Searcher(data, parameters)
    families, values, ranks = [np.zeros(1, dtype=MULTIWAY_NODE)], [], [np.empty(0, dtype=np.int16)]
    waiting, node_count, rank_count = deque([(families[0][0], np.arange(len(data)), 0)]), 1, 0
    while waiting:
        checkpoint()
        node, rows, depth = waiting.popleft()
        values.append(_measure(node, data, rows))
        if depth == parameters.max_depth or (grouping := searcher.best_grouping(rows)) is None:
            continue
        children, parts, child_of = _branches(grouping, searcher, rows)
        node["first_child"], node["children"], node["feature"] = node_count, len(children), grouping.column
        for name in ("statistic", "freedom", "log_p", "log_adjusted"):
            node[name] = getattr(grouping, name)
        if searcher.bins.level_counts[grouping.column]:
            node["by_level"], node["slot"] = True, rank_count
            ranks.append(child_of[MISSING_BIN + 1 :].astype(np.int16))
            rank_count += len(ranks[-1])
        families.append(children)
        node_count += len(children)
        waiting.extend((child, part, depth + 1) for child, part in zip(children, parts, strict=True))
    return Tree(np.concatenate(families, dtype=MULTIWAY_NODE), np.array(values), np.concatenate(ranks))


def tidy(tree: Tree, data: Dataset) -> None:
    """Make the thresholds such as can be spelled briefly and exactly."""
    columns = np.append(
        -1, np.repeat(np.where(tree.nodes["by_level"], -1, tree.nodes["feature"]), tree.nodes["children"])
    )
    for column in np.unique(columns[columns >= 0]):
        uppers = tree.nodes["upper"][columns == column]
        tree.nodes["upper"][columns == column] = tidy_thresholds(
            data.schema.columns[column], uppers, np.sort(data.x[column])
        )
