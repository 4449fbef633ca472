"""Setting up the kernels' arrays, and growing one tree with them."""

from typing import NamedTuple

import numpy as np

from treecli.config.families.cart import Cart
from treecli.data.dataset import Dataset
from treecli.data.splits import Split
from treecli.families.cart import state
from treecli.families.cart.grow import FINISHED, Workspace, advance, has_room, select_rows
from treecli.families.cart.splits import MOST_ENUMERATED_LEVELS
from treecli.families.cart.state import (
    Candidates,
    ColumnScan,
    Growing,
    GrowthRules,
    LevelScratch,
    Observations,
    RowLists,
    RowNumbers,
)
from treecli.runtime.arrays import Floats, starts_of, unit_of, with_room
from treecli.runtime.parallel import checkpoint, run_parallel

CRITERIA = {
    "squared": state.SQUARED,
    "gini": state.GINI,
    "entropy": state.ENTROPY,
    "misclassification": state.MISCLASSIFICATION,
}
FIRST_ROOM = 256


class SortedRows(NamedTuple):
    """What a tree and its folds' trees share. The target and the weights are divided by their units."""

    table: Observations
    ordered: RowNumbers
    weight: Floats
    classes: int
    y_unit: float
    weight_unit: float
    parameters: Cart


class Job(NamedTuple):
    split: Split
    alpha: float
    is_fold: bool


class GrownTree(NamedTuple):
    tree: Growing
    held: RowNumbers  # in the order of the nodes' stretches


def _sort_columns(data: Dataset) -> RowNumbers:
    ordered = np.empty(data.x.shape, dtype=np.uint32)

    def sort(column: int) -> None:
        values, missing = data.x[column], np.isnan(data.x[column])
        if missing.any():  # numpy's fast sort gives way to a slow one if it meets a NaN
            present = np.flatnonzero(~missing)
            ordered[column] = np.concatenate([present[values[present].argsort()], np.flatnonzero(missing)])
        else:
            ordered[column] = values.argsort()

    run_parallel(sort, range(len(ordered)))
    return ordered


def sort_rows(data: Dataset, parameters: Cart) -> SortedRows:
    classes = data.schema.class_count
    y_unit, weight_unit = 1.0 if classes else unit_of(data.y), unit_of(data.weight)
    is_tick = data.derived("ticks", lambda: np.fmin.reduce(data.x, axis=1) == np.fmax.reduce(data.x, axis=1))
    table = Observations(data.x, data.y / y_unit, starts_of(data.schema.level_counts), is_tick)
    ordered = data.derived("column orders", lambda: _sort_columns(data))
    return SortedRows(table, ordered, data.weight / weight_unit, classes, y_unit, weight_unit, parameters)


def _make_workspace(training_set: SortedRows) -> Workspace:
    parameters, table, weight = training_set.parameters, training_set.table, training_set.weight
    width, level_counts = max(training_set.classes, 1) + 1, np.diff(table.level_starts)
    scan = ColumnScan(
        residual=np.empty(len(weight)),
        label=(table.y if training_set.classes else np.zeros(len(weight))).astype(np.int32),
        weight=weight,
        total=np.empty(width),
        left=np.empty(width),
        criterion=CRITERIA[parameters.criterion or ("gini" if training_set.classes else "squared")],
        min_leaf=parameters.least_leaf,
        weighted=bool((weight != 1).any()),
        least_weight=float(weight.min()),
    )
    most = level_counts.max()
    kinds = (np.int64, np.int64, np.float64, np.int64, np.uint8, np.uint8)
    levels = LevelScratch(np.empty((most, width)), *(np.empty(most, dtype=kind) for kind in kinds))
    splits = np.zeros(len(table.x), dtype=state.SPLIT)
    splits["feature"], splits["by_level"], splits["threshold"] = np.arange(len(splits)), level_counts > 0, 0.5
    candidates = Candidates(
        splits, np.empty(table.level_starts[-1], dtype=np.int16), np.empty(len(splits), dtype=np.int64)
    )
    return Workspace(scan, levels, candidates, np.empty(width))


def _make_lists(ordered: RowNumbers, split: Split) -> RowLists:
    columns, rows = ordered.shape
    is_kept = np.zeros(rows, dtype=bool)
    is_kept[split.train] = True
    kept = np.empty(columns * len(split.train) + 1, dtype=np.uint32)
    select_rows(ordered, is_kept, kept)
    own = (split.train.astype(np.uint32), kept[:-1].reshape(columns, -1), split.test.astype(np.uint32))
    return RowLists(*own, spare=np.empty(rows, dtype=np.uint32), side=np.empty(rows, dtype=np.uint8))


def _with_room(tree: Growing, table: Observations) -> Growing:
    progress = tree.progress[0]
    return Growing(
        with_room(tree.nodes, progress["nodes"], FIRST_ROOM),
        with_room(tree.sums, progress["nodes"], FIRST_ROOM),
        with_room(tree.splits, progress["splits"], FIRST_ROOM + 2 * len(table.x)),
        with_room(tree.ranks, progress["ranks"], 4 * table.level_starts[-1]),
        tree.progress,
    )


def _bare_root(training_set: SortedRows, split: Split) -> Growing:
    nodes = np.zeros(1, dtype=state.GROWING_NODE)
    nodes["parent"], nodes["stop"], nodes["held_stop"] = FINISHED, len(split.train), len(split.test)
    nodes["bound"] = np.inf
    sums = np.zeros((1, max(training_set.classes, 1) + 1))
    return Growing(nodes, sums, np.zeros(0, state.SPLIT), np.zeros(0, np.int16), np.zeros(1, state.PROGRESS))


def _rules(training_set: SortedRows, job: Job) -> GrowthRules:
    parameters, level_counts = training_set.parameters, np.diff(training_set.table.level_starts)
    subsets = (1 << level_counts.clip(max=MOST_ENUMERATED_LEVELS)).sum() if training_set.classes > 2 else 0
    competitors = 0 if job.is_fold else parameters.competitors
    limits = (parameters.least_split, parameters.max_depth, job.alpha, competitors, parameters.surrogates)
    return GrowthRules(*limits, job.is_fold, parameters.risk == "brier", int(level_counts.sum() + subsets))


def root_risk(training_set: SortedRows, rows: np.ndarray) -> float:
    """The risk of these rows in one node, as the kernel measures it."""
    job = Job(Split(rows, rows[:0]), 0.0, False)
    tree, lists = _bare_root(training_set, job.split), _make_lists(training_set.ordered[:1], job.split)
    advance(tree, training_set.table, lists, _make_workspace(training_set), _rules(training_set, job))
    return float(tree.nodes["risk"][0])


def grow(training_set: SortedRows, job: Job) -> GrownTree:
    tree, lists = _bare_root(training_set, job.split), _make_lists(training_set.ordered, job.split)
    work, rules = _make_workspace(training_set), _rules(training_set, job)
    while tree.progress["current"][0] != FINISHED:
        checkpoint()
        tree = tree if has_room(tree, training_set.table) else _with_room(tree, training_set.table)
        advance(tree, training_set.table, lists, work, rules)
    _, nodes, splits, ranks = tree.progress[0].item()
    kept = Growing(tree.nodes[:nodes], tree.sums[:nodes], tree.splits[:splits], tree.ranks[:ranks], tree.progress)
    _cap_complexities(kept.nodes)
    return GrownTree(kept, lists.held)


def _cap_complexities(nodes: np.ndarray) -> None:
    """A node goes when its parent does, at the latest."""
    for depth in range(1, nodes["depth"].max() + 1):
        level = np.flatnonzero(nodes["depth"] == depth)
        nodes["complexity"][level] = np.minimum(nodes["complexity"][level], nodes["complexity"][nodes["parent"][level]])
