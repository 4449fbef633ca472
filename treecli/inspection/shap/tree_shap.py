"""Exact Shapley values of trees that add up, an unknown feature being averaged out by the nodes' covers."""

from functools import cache
from typing import Annotated, Any, NamedTuple

import numpy as np

from treecli.runtime.arrays import Bools, Floats, Ints
from treecli.runtime.jit import helper, inline, kernel
from treecli.runtime.jit.simd import WIDTH, Vector, aligned_zeros, load, splat, store, where
from treecli.runtime.parallel import run_blocks, thread_count
from treecli.runtime.progress import task
from treecli.trees.ensemble import Ensemble, goes_right

# Kernels for exact TreeSHAP, many rows at once and without a branch that depends on a row.
#
# For each feature on the path to a leaf, let `share` be the part of the training weight that the path's splits on
# that feature let through, and `on` be 1 if they let this row through, else 0. The feature's Shapley value is
#
#     leaf value × (on − share) × ∫₀¹ ∏ (share + t (on − share)) dt,  the product being over the other features.
#
# The integrand is a polynomial, so a few Gauss-Legendre points t give it exactly. Products are built on the way
# down a tree and summed over leaves on the way up. Where a feature recurs on a path, the lower edge swaps the
# upper one's factor for its own. At an edge a row is in one of three cases: it stays on, it drops off here, or
# an earlier split on the same feature dropped it. Everything else is the same for all rows, and is tabled first.

GROUPS = 8  # vectors of rows, unless the rows fill fewer
LANES = GROUPS * WIDTH
EDGE = np.dtype(
    [
        ("split", np.int64),  # the node above, in the whole ensemble
        ("feature", np.uint32),
        ("depth", np.uint32),  # of the node below
        ("earlier", np.uint32),  # the depth of the last edge above on the same feature; 0 if there is none
        ("is_right", np.bool_),
        ("is_first", np.bool_),  # of the split's edges in the list
        ("is_leaf", np.bool_),
        ("part", np.float64),  # of the split's training weight
        ("share", np.float64),
        ("value", np.float64),
    ],
    align=True,
)
STAY_FACTOR, DROP_FACTOR, STAY_CREDIT, DROP_CREDIT = range(4)

Edges = Annotated[np.ndarray, EDGE]
Edge = Any


class QuadratureRules(NamedTuple):
    """Gauss-Legendre rules on [0, 1]; row `n` has that of `n` points."""

    points: Floats
    weights: Floats


class Listing(NamedTuple):
    """One tree, for one of its outputs."""

    edges: Edges  # depth first, short of branches whose leaves are all zero
    table: Floats  # [edge, 4, point]
    is_live: Bools  # [node]
    pending: Ints  # [place, 3]: the splits, sides and depths yet to list
    path: Ints  # [depth]: the edge that leads to that depth
    distinct: Ints  # [depth]: the count of features on the way there


class Stack(NamedTuple):
    """The rows' state along the current path."""

    right: Floats  # [depth, lane]: 1 where the split at that depth sends the row right
    on: Floats  # [depth, lane]; depth 0 is all ones
    products: Floats  # [depth, group × point, WIDTH]; depth 0 is all ones
    sums: Floats  # likewise: the leaves' values times their products


@inline
def right_part(trees: Ensemble, left: int) -> float:
    """The part of a split's training weight that went right, given its left child in the whole ensemble."""
    left_cover, right_cover = np.float64(trees.nodes[left]["cover"]), np.float64(trees.nodes[left + 1]["cover"])
    return right_cover / (left_cover + right_cover) if left_cover + right_cover > 0 else 0.5


@helper
def _mark_live(trees: Ensemble, tree: int, output: int, is_live: Bools) -> None:
    nodes = trees.nodes[trees.starts[tree] : trees.starts[tree + 1]]
    for index in range(len(nodes) - 1, -1, -1):
        left = np.int64(nodes[index]["left"])
        if left == index:
            is_live[index] = trees.values[nodes[index]["slot"], output] != 0
        else:
            is_live[index] = is_live[left] | is_live[left + 1]


@inline
def _queue_children(trees: Ensemble, root: int, split: int, depth: int, listing: Listing, waiting: int) -> int:
    left = np.int64(trees.nodes[split]["left"])
    for side in range(2 * (root + left != split)):
        if listing.is_live[left + side]:
            listing.pending[waiting, 0], listing.pending[waiting, 1], listing.pending[waiting, 2] = split, side, depth
            waiting += 1
    return waiting


@inline
def _link_to_path(listing: Listing, position: int) -> None:
    edge = listing.edges[position]
    depth = np.int64(edge["depth"])
    earlier = depth - 1
    while earlier and listing.edges[listing.path[earlier]]["feature"] != edge["feature"]:
        earlier -= 1
    edge["earlier"] = earlier
    edge["share"] = edge["part"] * (listing.edges[listing.path[earlier]]["share"] if earlier else 1.0)
    edge["is_first"] = position == 0 or listing.edges[position - 1]["depth"] < depth
    listing.path[depth], listing.distinct[depth] = position, listing.distinct[depth - 1] + (earlier == 0)


@helper
def _list_edges(trees: Ensemble, tree: int, output: int, listing: Listing) -> tuple[int, int]:
    """Returns the count of edges, and the most features on a path."""
    root, count, features = trees.starts[tree], 0, 0
    _mark_live(trees, tree, output, listing.is_live)
    waiting = _queue_children(trees, root, root, 1, listing, 0)
    while waiting:
        waiting -= 1
        split, side, depth = listing.pending[waiting, 0], listing.pending[waiting, 1], listing.pending[waiting, 2]
        left = root + trees.nodes[split]["left"]
        edge, child = listing.edges[count], trees.nodes[left + side]
        edge["split"], edge["feature"], edge["depth"] = split, trees.nodes[split]["feature"], depth
        edge["is_right"], edge["is_leaf"] = side == 1, root + child["left"] == left + side
        edge["part"] = right_part(trees, left) if side else 1 - right_part(trees, left)
        edge["value"] = trees.tree_weights[tree] * trees.values[child["slot"], output] if edge["is_leaf"] else 0.0
        _link_to_path(listing, count)
        waiting = _queue_children(trees, root, left + side, depth + 1, listing, waiting)
        count, features = count + 1, max(features, listing.distinct[depth])
    return count, features


@helper
def _fill_table(listing: Listing, count: int, points: Floats, weights: Floats) -> None:
    for position in range(count):
        edge, table = listing.edges[position], listing.table[position]
        listing.path[edge["depth"]] = position
        share, before = edge["share"], listing.edges[listing.path[edge["earlier"]]]["share"] if edge["earlier"] else 1.0
        for point in range(np.uint64(len(points))):
            t = points[point]
            factor, upper = share + t * (1 - share), before + t * (1 - before)
            inverse = 1 / (factor * upper * (1 - t))  # one division serves for all three
            undo = inverse * factor * (1 - t)
            table[STAY_FACTOR, point] = factor * undo
            table[DROP_FACTOR, point] = share * (1 - t) * undo
            table[STAY_CREDIT, point] = weights[point] * (before - share) * (1 - t) * inverse
            table[DROP_CREDIT, point] = -weights[point] * factor * inverse


@helper
def _route(trees: Ensemble, split: int, x: Floats, right: Floats) -> None:
    node = trees.nodes[split]
    if node["by_level"] or len(trees.surrogates):
        for lane in range(np.uint64(len(right))):
            right[lane] = goes_right(trees, np.uint64(split), x, lane)
        return
    values, threshold, if_missing = x[node["feature"]], node["threshold"], node["missing_right"] * 1.0
    for group in range(len(right) // WIDTH):
        value = load(values, group)
        store(right, group, where(value >= threshold, 1.0, where(value < threshold, 0.0, if_missing)))


@inline
def _case(on: Vector, was_on: Vector, staying: float, dropping: float, dropped: float) -> Vector:
    return where(on > 0.5, staying, where(was_on > 0.5, dropping, dropped))


@inline
def _on_after(edge: Edge, stack: Stack, group: int) -> tuple[Vector, Vector]:
    was_on, right = load(stack.on[edge["earlier"]], group), load(stack.right[edge["depth"]], group)
    return was_on * (right if edge["is_right"] else 1.0 - right), was_on


@inline
def _enter(edge: Edge, table: Floats, points: int, stack: Stack) -> None:
    depth, part = np.int64(edge["depth"]), edge["part"]
    above, products, sums = stack.products[depth - 1], stack.products[depth], stack.sums[depth]
    for group in range(stack.on.shape[1] // WIDTH):
        on, was_on = _on_after(edge, stack, group)
        store(stack.on[depth], group, on)
        for point in range(points):
            at = group * points + point
            factor = _case(on, was_on, table[STAY_FACTOR, point], table[DROP_FACTOR, point], part)
            store(products, at, load(above, at) * factor)
            store(sums, at, splat(0.0))


@inline
def _leave(edge: Edge, table: Floats, points: int, stack: Stack, credits: Floats, is_leaf: bool) -> None:
    """Credit the edge's feature, and hand the sums up. A leaf is entered and left in this one step."""
    depth, part, value = np.int64(edge["depth"]), edge["part"], edge["value"]
    above, sums, sums_above = stack.products[depth - 1], stack.sums[depth], stack.sums[depth - 1]
    for group in range(stack.on.shape[1] // WIDTH):
        on, was_on = _on_after(edge, stack, group)
        credit = load(credits, group)
        for point in range(points):
            at = group * points + point
            if is_leaf:
                factor = _case(on, was_on, table[STAY_FACTOR, point], table[DROP_FACTOR, point], part)
                below = load(above, at) * factor * value
            else:
                below = load(sums, at)
            store(sums_above, at, load(sums_above, at) + below)
            credit = credit + below * _case(on, was_on, table[STAY_CREDIT, point], table[DROP_CREDIT, point], 0.0)
        store(credits, group, credit)


@helper
def _visit(trees: Ensemble, listing: Listing, sizes: tuple[int, int], x: Floats, stack: Stack, values: Floats) -> None:
    """Add one tree's Shapley values for `x[column, lane]` to `values[column, lane]`."""
    count, points = sizes
    for position in range(count):
        edge = listing.edges[position]
        depth = np.int64(edge["depth"])
        if edge["is_first"]:
            _route(trees, edge["split"], x, stack.right[depth])
        if not edge["is_leaf"]:
            listing.path[depth] = position
            _enter(edge, listing.table[position], points, stack)
            continue
        _leave(edge, listing.table[position], points, stack, values[edge["feature"]], True)
        next_depth = np.int64(listing.edges[position + 1]["depth"]) if position + 1 < count else 1
        for finished in range(depth - 1, next_depth - 1, -1):
            above = listing.edges[listing.path[finished]]
            _leave(above, listing.table[listing.path[finished]], points, stack, values[above["feature"]], False)


@kernel
def add_shapley_values(
    trees: Ensemble, work: Ints, rules: QuadratureRules, x: Floats, scratch: tuple[Listing, Stack], values: Floats
) -> None:
    """Each row of `work` is a tree, a column of its leaves, and the output of `values[output, block, column,
    lane]` that they add to. The rows are `x[block, column, lane]`."""
    listing, stack = scratch
    for job in range(len(work)):
        count, features = _list_edges(trees, work[job, 0], work[job, 1], listing)
        points = (features + 1) // 2
        _fill_table(listing, count, rules.points[points, :points], rules.weights[points, :points])
        for block in range(len(x)):
            _visit(trees, listing, (count, points), x[block], stack, values[work[job, 2], block])


@kernel
def add_mean_scores(trees: Ensemble, reach: Floats, means: Floats) -> None:
    """Add the trees' means over the training weight to `means[output]`. `reach` is scratch for a tree's nodes."""
    for tree in range(len(trees.depths)):
        root, reach[0] = trees.starts[tree], trees.tree_weights[tree]
        for index in range(trees.starts[tree + 1] - root):
            node = trees.nodes[root + index]
            left = np.int64(node["left"])
            if left != index:
                reach[left + 1] = reach[index] * right_part(trees, root + left)
                reach[left] = reach[index] - reach[left + 1]
                continue
            for output in range(trees.values.shape[1]):
                means[trees.tree_outputs[tree] + output] += reach[index] * trees.values[node["slot"], output]


MOST_BLOCKS = 8  # of lanes that share one listing of a tree
STEPS_PER_CALL = 1 << 25  # row-nodes


@cache
def _rules(most: int) -> QuadratureRules:
    rules = QuadratureRules(np.zeros((most + 1, most)), np.zeros((most + 1, most)))
    for count in range(1, most + 1):
        points, weights = np.polynomial.legendre.leggauss(count)
        rules.points[count, :count], rules.weights[count, :count] = (points + 1) / 2, weights / 2
    return rules


def _scratch(nodes: int, depths: int, points: int, lanes: int) -> tuple[Listing, Stack]:
    listing = Listing(
        edges=np.empty(nodes, dtype=EDGE),
        table=np.empty((nodes, 4, points)),
        is_live=np.empty(nodes, dtype=np.bool_),
        pending=np.empty((depths + 1, 3), dtype=np.int64),
        path=np.zeros(depths, dtype=np.int64),
        distinct=np.zeros(depths, dtype=np.int64),
    )
    by_lane, by_point = aligned_zeros((2, depths, lanes)), aligned_zeros((2, depths, lanes // WIDTH * points, WIDTH))
    by_lane[:] = by_point[:] = 1
    return listing, Stack(*by_lane, *by_point)


def _work(trees: Ensemble, outputs: Ints) -> Ints:
    """A row for each tree and wanted output that it adds to: the tree, its leaves' column, the output's place."""
    columns = outputs - trees.tree_outputs[:, None]
    tree, place = np.nonzero((columns >= 0) & (columns < trees.values.shape[1]))
    return np.column_stack([tree, columns[tree, place], place])


def _in_lanes(x: Floats) -> Floats:
    """[block, column, lane]. The last row fills the last block: any other filler might be no level's code."""
    blocks, size = -(-x.shape[1] // LANES), min(-(-x.shape[1] // WIDTH) * WIDTH, LANES)
    lanes = aligned_zeros((blocks, len(x), size))
    lanes[:] = x.take(np.arange(blocks * size), axis=1, mode="clip").reshape(len(x), blocks, size).swapaxes(0, 1)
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
        scratch = _scratch(sizes.max(initial=1), depths, rules.points.shape[1], lanes.shape[2])
        values = aligned_zeros((len(outputs), *lanes.shape))
        for some in calls:
            add_shapley_values(trees, some, rules, lanes, scratch, values)
            advance((stop - start) / len(calls))
        results[start:stop] = values.transpose(1, 3, 2, 0).reshape(-1, columns, len(outputs))[: stop - start]

    with task("Shapley values", rows) as advance:
        run_blocks(explain, rows, size)
    return results
