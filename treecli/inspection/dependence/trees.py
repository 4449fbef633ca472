"""An ensemble's scores at every point of a grid, each tree by the quickest walk that its features allow."""

from collections.abc import Callable
from itertools import pairwise, product
from math import prod

import numpy as np

from treecli.inspection.dependence.row_walk import VISIT, VaryingRows, Visits, add_row_steps
from treecli.inspection.dependence.walk import MOST_POINTS, GridPlan, Queues, add_steps, make_plan
from treecli.runtime.arrays import Bools, Floats, Ints
from treecli.runtime.parallel import checkpoint
from treecli.trees.ensemble import Ensemble, leaf_mask, take_trees
from treecli.trees.predict import LANES

STEPS_PER_CALL = 1 << 20  # row-trees
NODES_PER_CALL = 1 << 13  # few enough to stay in the cache while the rows pass

Varied = dict[int, Floats]  # by feature, for those that the grids change; each broadcasts to [row, *sizes]
Scorer = Callable[[Floats, Varied], Floats]  # from x[feature, row] to scores [row, point, output]


def _slots(features: list[int], count: int) -> Ints:
    slots = np.full(count, -1)
    slots[features] = np.arange(len(features))
    return slots


def _stretches(size: int) -> list[slice]:
    return [slice(start, min(start + MOST_POINTS, size)) for start in range(0, size, MOST_POINTS)]


def _plan(trees: Ensemble, along: list[Varied], tile: tuple[slice, ...], count: int) -> GridPlan:
    """The kernels' first axis is the one that changes fastest. A lone grid gets a second of one point."""
    plan = GridPlan(np.empty(len(trees.nodes), dtype=np.uint8), np.empty((len(trees.nodes), 2), dtype=np.uint64))
    axes = [*zip(along[::-1], tile[::-1], strict=True), (Varied(), slice(0, 1))][:2]
    first, second = (
        np.reshape([each.ravel()[part] for each in varied.values()], (-1, part.stop - part.start))
        for varied, part in axes
    )
    plan.points[trees.starts[:-1]] = [(1 << each.shape[1]) - 1 for each in (first, second)]
    make_plan(trees, np.array([_slots(list(varied), count) for varied, _ in axes]), (first, second), plan)
    return plan


def _walk(trees: Ensemble, plan: GridPlan, sizes: list[int], x: Floats) -> Floats:
    """[row, output, *sizes]: the trees' sums."""
    rows, count = x.shape[1], len(trees.depths)
    steps = np.zeros((rows, len(trees.base), *(size + 1 for size in sizes)))
    shape = np.array([len(trees.base), steps.shape[2] if len(sizes) == 2 else 1, steps.shape[-1]])
    visits = min(np.diff(trees.starts).max(initial=0), np.prod(sizes) * (trees.depths.max(initial=0) + 1))
    queues = Queues(*np.empty((2, LANES * visits + 2), dtype=np.uint64))
    per_call = max(STEPS_PER_CALL // rows, 1)
    for first in range(0, count, per_call):
        checkpoint()
        add_steps(trees, plan, (first, min(first + per_call, count)), x, queues, (steps.reshape(-1), shape))
    for axis in range(2, steps.ndim):
        np.cumsum(steps, axis=axis, out=steps)
    return steps[..., :-1] if len(sizes) == 1 else steps[..., :-1, :-1]


def _walk_by_row(trees: Ensemble, sizes: list[int], x: Floats, varied: Varied) -> Floats:
    """[row, output, point]: the trees' sums."""
    rows, by_row, slots = x.shape[1], x.T.copy(), _slots(list(varied), len(x))
    values = np.stack([np.broadcast_to(each, (rows, *sizes)).reshape(rows, -1) for each in varied.values()], axis=1)
    firsts = np.r_[np.unique(trees.starts[:-1] // NODES_PER_CALL, return_index=True)[1], len(trees.depths)]
    visits, sums = Visits(*np.empty((3, np.diff(trees.starts[firsts]).max() + 2), dtype=VISIT)), []
    for points in _stretches(prod(sizes)):
        varying = VaryingRows(by_row, slots, np.ascontiguousarray(values[:, :, points]))
        steps = np.zeros((rows, len(trees.base), points.stop - points.start + 1))
        for which in pairwise(firsts.tolist()):
            checkpoint()
            add_row_steps(trees, which, varying, visits, steps.reshape(-1))
        sums.append(steps.cumsum(axis=2)[..., :-1])
    return np.concatenate(sums, axis=2)


def trees_reading(trees: Ensemble, is_wanted: Bools) -> Bools:
    """[tree]: whether it splits on any of the wanted features."""
    return np.logical_or.reduceat(is_wanted[trees.nodes["feature"]] & ~leaf_mask(trees.nodes), trees.starts[:-1])


def tree_scorer(trees: Ensemble, sizes: list[int], count: int, example: Varied) -> Scorer:
    """For trees that add up, over `count` features. The `example` is of several rows: a feature that is the same for
    all of them and follows one grid can be planned for."""
    along, varies_by_row = [Varied() for _ in sizes], np.zeros(count, dtype=bool)
    for feature, values in example.items():
        axes = [axis for axis, size in enumerate(sizes) if values.size == values.shape[axis + 1] == size]
        if axes:
            along[axes[0]][feature] = values
        varies_by_row[feature] = not axes
    planned, unplanned = trees, None
    if varies_by_row.any() and (reads := trees_reading(trees, varies_by_row)).any():
        planned, unplanned = take_trees(trees, np.flatnonzero(~reads)), take_trees(trees, np.flatnonzero(reads))
    tiles = [(tile, _plan(planned, along, tile, count)) for tile in product(*map(_stretches, sizes))]

    def score(x: Floats, varied: Varied) -> Floats:
        sums = np.empty((x.shape[1], len(trees.base), *sizes))
        for tile, plan in tiles:
            sums[slice(None), slice(None), *tile] = _walk(planned, plan, [part.stop - part.start for part in tile], x)
        by_point = sums.reshape(*sums.shape[:2], -1)
        if unplanned is not None:
            by_point += _walk_by_row(unplanned, sizes, x, varied)
        return by_point.transpose(0, 2, 1) + trees.base

    return score
