"""Setting up the kernels' arrays, and growing one tree with them."""

from typing import NamedTuple

import numpy as np

from treecli.config.families.cart import Cart
from treecli.data.dataset import Dataset
from treecli.data.splits import Split
from treecli.models.cart import records
from treecli.models.cart.kernels import FINISHED, Workspace, advance, has_room, select_rows
from treecli.models.cart.records import Contest, Growing, Levels, Lists, Rows, Rules, Scan, Table
from treecli.models.cart.subsets import MOST_ENUMERATED_LEVELS
from treecli.runtime.arrays import Floats
from treecli.runtime.executor import checkpoint, run_parallel
from treecli.runtime.layout import starts_of, with_room
from treecli.runtime.scaling import unit_of

CRITERIA = {
    "squared": records.SQUARED,
    "gini": records.GINI,
    "entropy": records.ENTROPY,
    "misclassification": records.MISCLASSIFICATION,
}
FIRST_ROOM = 256


class Problem(NamedTuple):
    """What a tree and its folds' trees share. The target and the weights are divided by their units."""

    table: Table
    ordered: Rows
    weight: Floats
    classes: int
    y_unit: float
    weight_unit: float
    parameters: Cart


class Job(NamedTuple):
    split: Split
    alpha: float
    is_fold: bool


class Grown(NamedTuple):
    tree: Growing
    held: Rows  # in the order of the nodes' stretches


def _sort_columns(data: Dataset) -> Rows:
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


def make_problem(data: Dataset, parameters: Cart) -> Problem:
    classes = data.schema.class_count
    y_unit, weight_unit = 1.0 if classes else unit_of(data.y), unit_of(data.weight)
    table = Table(data.x, data.y / y_unit, starts_of(data.schema.level_counts))
    ordered = data.derived("column orders", lambda: _sort_columns(data))
    return Problem(table, ordered, data.weight / weight_unit, classes, y_unit, weight_unit, parameters)


def _make_workspace(problem: Problem) -> Workspace:
    parameters, table, weight = problem.parameters, problem.table, problem.weight
    width, level_counts = max(problem.classes, 1) + 1, np.diff(table.level_starts)
    scan = Scan(
        residual=np.empty(len(weight)),
        label=(table.y if problem.classes else np.zeros(len(weight))).astype(np.int32),
        weight=weight,
        total=np.empty(width),
        left=np.empty(width),
        criterion=CRITERIA[parameters.criterion or ("gini" if problem.classes else "squared")],
        min_leaf=parameters.least_leaf,
        weighted=bool((weight != 1).any()),
        least_weight=float(weight.min()),
    )
    most = level_counts.max()
    kinds = (np.int64, np.int64, np.float64, np.int64, np.uint8, np.uint8)
    levels = Levels(np.empty((most, width)), *(np.empty(most, dtype=kind) for kind in kinds))
    splits = np.zeros(len(table.x), dtype=records.SPLIT)
    splits["feature"], splits["by_level"], splits["threshold"] = np.arange(len(splits)), level_counts > 0, 0.5
    contest = Contest(splits, np.empty(table.level_starts[-1], dtype=np.int16), np.empty(len(splits), dtype=np.int64))
    return Workspace(scan, levels, contest, np.empty(width))


def _make_lists(ordered: Rows, split: Split) -> Lists:
    columns, rows = ordered.shape
    is_kept = np.zeros(rows, dtype=bool)
    is_kept[split.train] = True
    kept = np.empty(columns * len(split.train) + 1, dtype=np.uint32)
    select_rows(ordered, is_kept, kept)
    own = (split.train.astype(np.uint32), kept[:-1].reshape(columns, -1), split.test.astype(np.uint32))
    return Lists(*own, spare=np.empty(rows, dtype=np.uint32), side=np.empty(rows, dtype=np.uint8))


def _with_room(tree: Growing, table: Table) -> Growing:
    progress = tree.progress[0]
    return Growing(
        with_room(tree.nodes, progress["nodes"], FIRST_ROOM),
        with_room(tree.tallies, progress["nodes"], FIRST_ROOM),
        with_room(tree.splits, progress["splits"], FIRST_ROOM + 2 * len(table.x)),
        with_room(tree.ranks, progress["ranks"], 4 * table.level_starts[-1]),
        tree.progress,
    )


def _seedling(problem: Problem, split: Split) -> Growing:
    nodes = np.zeros(1, dtype=records.GROWING_NODE)
    nodes["parent"], nodes["stop"], nodes["held_stop"] = FINISHED, len(split.train), len(split.test)
    nodes["bound"] = np.inf
    tallies = np.zeros((1, max(problem.classes, 1) + 1))
    return Growing(nodes, tallies, np.zeros(0, records.SPLIT), np.zeros(0, np.int16), np.zeros(1, records.PROGRESS))


def _rules(problem: Problem, job: Job) -> Rules:
    parameters, level_counts = problem.parameters, np.diff(problem.table.level_starts)
    subsets = (1 << level_counts.clip(max=MOST_ENUMERATED_LEVELS)).sum() if problem.classes > 2 else 0
    competitors = 0 if job.is_fold else parameters.competitors
    limits = (parameters.least_split, parameters.max_depth, job.alpha, competitors, parameters.surrogates)
    return Rules(*limits, job.is_fold, parameters.risk == "brier", int(level_counts.sum() + subsets))


def root_risk(problem: Problem, rows: np.ndarray) -> float:
    """The risk of these rows in one node, as the kernel measures it."""
    job = Job(Split(rows, rows[:0]), 0.0, False)
    tree, lists = _seedling(problem, job.split), _make_lists(problem.ordered[:1], job.split)
    advance(tree, problem.table, lists, _make_workspace(problem), _rules(problem, job))
    return float(tree.nodes["risk"][0])


def grow(problem: Problem, job: Job) -> Grown:
    tree, lists = _seedling(problem, job.split), _make_lists(problem.ordered, job.split)
    work, rules = _make_workspace(problem), _rules(problem, job)
    while tree.progress["current"][0] != FINISHED:
        checkpoint()
        tree = tree if has_room(tree, problem.table) else _with_room(tree, problem.table)
        advance(tree, problem.table, lists, work, rules)
    _, nodes, splits, ranks = tree.progress[0].item()
    kept = Growing(tree.nodes[:nodes], tree.tallies[:nodes], tree.splits[:splits], tree.ranks[:ranks], tree.progress)
    _cap_complexities(kept.nodes)
    return Grown(kept, lists.held)


def _cap_complexities(nodes: np.ndarray) -> None:
    """A node goes when its parent does, at the latest."""
    for depth in range(1, nodes["depth"].max() + 1):
        level = np.flatnonzero(nodes["depth"] == depth)
        nodes["complexity"][level] = np.minimum(nodes["complexity"][level], nodes["complexity"][nodes["parent"][level]])
