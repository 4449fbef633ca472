"""Growing the tree level by level, by each node's most significant split."""

import math
from collections import deque
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from treecli.config.families.chaid import Chaid
from treecli.data.binning import MISSING_BIN, Bins, bins_of, threshold_between
from treecli.data.dataset import Dataset
from treecli.families.chaid.merging import (
    WEIGHT,
    ColumnKind,
    MergeRules,
    MergeScratch,
    NodeRows,
    merge_levels,
    score_columns,
    sum_levels,
)
from treecli.families.chaid.model import MULTIWAY_NODE, MultiwayTree
from treecli.model.outline import tidy_thresholds
from treecli.runtime.arrays import Floats, Ints, unit_of
from treecli.runtime.parallel import checkpoint
from treecli.trees.ensemble import AS_MISSING

MOST_LEVELS = 101  # merging takes the cube of this; it covers the most bins of a number and its missing values
SAME_LOG_P = 1e-9


class Grouping(NamedTuple):
    column: int
    codes: Ints  # the bins that occur in the node, rising
    groups: Ints  # each one's branch
    statistic: float
    freedom: float
    log_p: float
    log_adjusted: float


def _pooled(level_sums: Floats, by_classes: bool) -> tuple[Floats, Ints]:
    """Very many levels as MOST_LEVELS pools of like ones, and each level's pool."""
    shares = level_sums[:, :WEIGHT] / level_sums[:, WEIGHT, None]
    order = np.lexsort((shares.max(axis=1), shares.argmax(axis=1)) if by_classes else (shares[:, 0],))
    pools = np.empty(len(order), dtype=np.int64)
    pools[order] = np.arange(len(order)) * MOST_LEVELS // len(order)
    pooled = np.zeros((MOST_LEVELS, level_sums.shape[1]))
    np.add.at(pooled, pools, level_sums)
    return pooled, pools


class Searcher:
    """Holds the bins and scratch space for one tree."""

    def __init__(self, data: Dataset, parameters: Chaid) -> None:
        self.data, self.parameters = data, parameters
        self.bins: Bins = bins_of(data, parameters.max_bins)
        self.by_classes = bool(data.schema.class_count)
        self.rules = MergeRules(self.by_classes, math.log(parameters.alpha_merge), float(parameters.min_leaf))
        width, most_bins = max(data.schema.class_count, 2) + 2, self.bins.counts.max()
        self.scratch = MergeScratch(
            alive=np.empty(MOST_LEVELS, dtype=np.int64),
            pair=np.empty(2, dtype=np.int64),
            likeness=np.empty((MOST_LEVELS, MOST_LEVELS)),
            sums=np.empty(max(width, MOST_LEVELS)),
            level_sums=np.empty((most_bins, width)),
            codes=np.empty(most_bins, dtype=np.int64),
            groups=np.empty(MOST_LEVELS, dtype=np.int64),
        )

    def _sample(self, rows: Ints) -> NodeRows:
        y, weight = self.data.y[rows], self.data.weight[rows]
        if not self.by_classes:
            y = y / unit_of(y)
            y = y - y.mean()
        if self.parameters.frequency_weights:
            return NodeRows(rows, y, weight, weight)
        weight = weight / weight.max()
        return NodeRows(rows, y, weight * (weight.sum() / (weight * weight).sum()), np.ones(len(rows)))  # Kish's size

    def _group(self, column: int, sample: NodeRows) -> Grouping:
        bins = self.bins
        codes, level_sums = (
            np.empty(bins.counts[column], dtype=np.int64),
            self.scratch.level_sums[: bins.counts[column]],
        )
        count = sum_levels(bins.codes[column], sample, self.by_classes, level_sums, codes)
        level_sums, pools = (
            (level_sums[:count], None) if count <= MOST_LEVELS else _pooled(level_sums[:count], self.by_classes)
        )
        kind = ColumnKind(not bins.level_counts[column], bool(codes[0] == MISSING_BIN), count)
        groups = np.empty(len(level_sums), dtype=np.int64)
        test = merge_levels(level_sums, kind, self.rules, self.scratch, groups)
        return Grouping(column, codes[:count], groups if pools is None else groups[pools], *test)

    def best_grouping(self, rows: Ints) -> Grouping | None:
        """That with the least adjusted p-value, if it is significant; ties keep the earliest column."""
        sample = self._sample(rows)
        if sample.frequency.sum() < self.parameters.min_split or sample.y.min() == sample.y.max():
            return None
        log_adjusted = np.empty(len(self.data.x))
        score_columns(self.bins, sample, self.rules, self.scratch, log_adjusted)
        for column in np.flatnonzero(np.isnan(log_adjusted)).tolist():
            log_adjusted[column] = self._group(column, sample).log_adjusted
        least = log_adjusted.min()
        if least == np.inf or min(least, 0) > math.log(self.parameters.alpha_split):
            return None
        return self._group(int(np.argmax(log_adjusted <= least + SAME_LOG_P * max(abs(least), 1))), sample)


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


def grow(data: Dataset, parameters: Chaid) -> MultiwayTree:
    searcher = Searcher(data, parameters)
    siblings, values, ranks = [np.zeros(1, dtype=MULTIWAY_NODE)], [], [np.empty(0, dtype=np.int16)]
    waiting, node_count, rank_count = deque([(siblings[0][0], np.arange(len(data)), 0)]), 1, 0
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
        siblings.append(children)
        node_count += len(children)
        waiting.extend((child, part, depth + 1) for child, part in zip(children, parts, strict=True))
    return MultiwayTree(np.concatenate(siblings, dtype=MULTIWAY_NODE), np.array(values), np.concatenate(ranks))


def tidy(tree: MultiwayTree, data: Dataset) -> None:
    """Make the thresholds such as can be spelled briefly and exactly."""
    columns = np.append(
        -1, np.repeat(np.where(tree.nodes["by_level"], -1, tree.nodes["feature"]), tree.nodes["children"])
    )
    for column in np.unique(columns[columns >= 0]):
        uppers = tree.nodes["upper"][columns == column]
        tree.nodes["upper"][columns == column] = tidy_thresholds(
            data.schema.columns[column], uppers, np.sort(data.x[column])
        )
