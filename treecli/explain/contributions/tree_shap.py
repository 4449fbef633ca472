"""Exact Shapley values of trees that add up, an unknown feature being averaged out by the nodes' covers."""

from functools import cache

import numpy as np

from treecli.explain.contributions.quadrature import (
    EDGE,
    GROUPS,
    LANES,
    Listing,
    Rules,
    Stack,
    add_mean_scores,
    add_shapley_values,
)
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.executor import run_blocks, thread_count
from treecli.runtime.progress import task
from treecli.runtime.vectors import WIDTH, aligned_zeros
from treecli.trees.ensemble import Ensemble

MOST_BLOCKS = 8  # of lanes that share one listing of a tree
STEPS_PER_CALL = 1 << 25  # row-nodes


@cache
def _rules(most: int) -> Rules:
    rules = Rules(np.zeros((most + 1, most)), np.zeros((most + 1, most)))
    for count in range(1, most + 1):
        points, weights = np.polynomial.legendre.leggauss(count)
        rules.points[count, :count], rules.weights[count, :count] = (points + 1) / 2, weights / 2
    return rules


def _scratch(nodes: int, depths: int, points: int) -> tuple[Listing, Stack]:
    listing = Listing(
        edges=np.empty(nodes, dtype=EDGE),
        table=np.empty((nodes, points, 4)),
        is_live=np.empty(nodes, dtype=np.bool_),
        pending=np.empty((depths + 1, 3), dtype=np.int64),
        path=np.zeros(depths, dtype=np.int64),
        distinct=np.zeros(depths, dtype=np.int64),
    )
    by_lane, by_point = aligned_zeros((2, depths, LANES)), aligned_zeros((2, depths, GROUPS * points, WIDTH))
    by_lane[:] = by_point[:] = 1
    return listing, Stack(*by_lane, *by_point)


def _work(trees: Ensemble, outputs: Ints) -> Ints:
    """A row for each tree and wanted output that it adds to: the tree, its leaves' column, the output's place."""
    columns = outputs - trees.tree_outputs[:, None]
    tree, place = np.nonzero((columns >= 0) & (columns < trees.values.shape[1]))
    return np.column_stack([tree, columns[tree, place], place])


def _in_lanes(x: Floats) -> Floats:
    """[block, column, lane]. The last row fills the last block: any other filler might be no level's code."""
    blocks = -(-x.shape[1] // LANES)
    lanes = aligned_zeros((blocks, len(x), LANES))
    lanes[:] = x.take(np.arange(blocks * LANES), axis=1, mode="clip").reshape(len(x), blocks, LANES).swapaxes(0, 1)
    return lanes


def mean_scores(trees: Ensemble) -> Floats:
    """[output]: the score when no feature is known."""
    means = trees.base.copy()
    add_mean_scores(trees, np.empty(np.diff(trees.starts).max(initial=1)), means)
    return means


def tree_shap(trees: Ensemble, x: Floats, outputs: Ints) -> Floats:
    """[row, column, output] for `x[column, row]` and the wanted outputs."""
    columns, rows = x.shape
    sizes, depths, work = np.diff(trees.starts), int(trees.depths.max(initial=0)) + 1, _work(trees, outputs)
    rules = _rules((min(depths, columns) + 1) // 2)
    size = LANES * int(np.clip(-(-rows // (LANES * thread_count())), 1, MOST_BLOCKS))
    calls = np.split(work, np.flatnonzero(np.diff(np.cumsum(sizes[work[:, 0]]) * size // STEPS_PER_CALL)) + 1)
    results = np.empty((rows, columns, len(outputs)))

    def explain(start: int, stop: int) -> None:
        lanes = _in_lanes(x[:, start:stop])
        scratch = _scratch(sizes.max(initial=1), depths, rules.points.shape[1])
        values = aligned_zeros((len(outputs), *lanes.shape))
        for some in calls:
            add_shapley_values(trees, some, rules, lanes, scratch, values)
            advance((stop - start) / len(calls))
        results[start:stop] = values.transpose(1, 3, 2, 0).reshape(-1, columns, len(outputs))[: stop - start]

    with task("Shapley values", rows) as advance:
        run_blocks(explain, rows, size)
    return results
