"""The boosting kernel: a batch of rounds, run by every member of a team."""

import math
from typing import NamedTuple

import numpy as np

from treecli.families.gbm.grow import TreeContext, grow, is_drawn, start_node
from treecli.families.gbm.histograms import Figures, encode_rows, list_rows, sample_size, total_figures
from treecli.families.gbm.losses import (
    FIGURES,
    GRADIENT_SQUARES,
    HESSIAN_SIZE,
    HUBER,
    MEASURES,
    QUANTILE,
    Derivatives,
    ScoredRows,
    differentiate,
)
from treecli.families.gbm.splits import Sums, leaf_value, mark
from treecli.families.gbm.state import (
    NONE,
    SAMPLE_START,
    SAMPLE_STOP,
    UNSAMPLED_START,
    BinnedTable,
    FixedPoint,
    OutputTrees,
    Record,
    SharedState,
    SplitRules,
    SplitScratch,
    ThreadState,
    TreeSettings,
)
from treecli.runtime.arrays import Floats
from treecli.runtime.jit import helper, inline, kernel, outlined
from treecli.runtime.jit.team import Team, barrier
from treecli.runtime.random import bits_at
from treecli.trees.ensemble import make_leaf


@helper
def weighted_quantile(values: Floats, weights: Floats, share: float) -> float:
    """The least value with `share` of the weight at or below it, by quickselect. Reorders both arrays."""
    wanted = 0.0
    for weight in weights:
        wanted += share * weight
    start, stop = 0, len(values)
    while True:
        pivot, less, at, more = values[(start + stop) // 2], start, start, stop
        below = equal = 0.0
        while at < more:
            value, weight = values[at], weights[at]
            if value > pivot:
                more -= 1
                values[at], weights[at], values[more], weights[more] = values[more], weights[more], value, weight
                continue
            if value < pivot:
                values[at], weights[at], values[less], weights[less] = values[less], weights[less], value, weight
                less, below = less + 1, below + weight
            else:
                equal += weight
            at += 1
        # The margin keeps the answer the same in whatever order the weights were added.
        if wanted <= below * (1 + 1e-10) and less > start:
            stop = less
        elif wanted <= (below + equal) * (1 + 1e-10) or more == stop:
            return pivot
        else:
            start, wanted = more, wanted - below - equal


@helper
def leaf_quantile(rows: ScoredRows, shared: SharedState, team: Team, leaf: int, first: int, share: float) -> float:
    """The quantile of a leaf's residuals. The spent gradients and hessians from `first` on serve as scratch."""
    stop = first + sample_size(shared, leaf, team)
    residuals, weights, filled = rows.gradients[0, first:stop], rows.hessians[0, first:stop], 0
    for member in range(team.size):
        stretch = shared.stretches[member, leaf]
        for row in shared.lists[stretch[SAMPLE_START] : stretch[SAMPLE_STOP]]:
            residuals[filled], weights[filled] = rows.y[row] - rows.scores[0, row], rows.weight[row]
            filled += 1
    return weighted_quantile(residuals, weights, share) if filled else 0.0


LARGEST_HESSIAN_SUM = 2.0**61
LARGEST_COVER = 1e38
LARGEST_PENALTY = 1e100
STRANDED_SLOPE = 0.8  # of Huber's delta: a leaf of a steeper mean gradient lies far to one side of most of its rows
LEAST_STRANDED_ROWS = 10  # fewer may be outliers that the tree has gathered


class BoostingState(NamedTuple):
    """What is being fitted, and how it is going."""

    derivatives: Derivatives
    rows: ScoredRows
    block_sums: Floats  # [block, figure], as `differentiate` fills them
    first_round: int
    measures: Floats  # [round of this batch, measure]


@helper
def _make_rules(settings: TreeSettings, scale: FixedPoint, figures: Figures, key: np.uint64) -> SplitRules:
    per_gain = scale.hessian / scale.gradient / scale.gradient
    least_hessian = max(settings.min_child_weight / scale.hessian, settings.min_leaf * settings.unit_hessians, 1.0)
    useless_gain = figures[GRADIENT_SQUARES] / figures[HESSIAN_SIZE] if figures[HESSIAN_SIZE] else 0.0
    return SplitRules(
        count_bits=scale.count_bits,
        least_count=settings.min_leaf if scale.count_bits else 0,
        least_hessian=math.ceil(min(least_hessian * (1 - 1e-6 * (not settings.unit_hessians)), LARGEST_HESSIAN_SUM)),
        least_gain=settings.min_gain * per_gain if settings.min_gain else 0.0,
        l1=min(settings.l1 / scale.gradient, LARGEST_PENALTY),
        l2=min(settings.l2 / scale.hessian, LARGEST_PENALTY),
        noise=settings.split_noise * useless_gain * per_gain if settings.split_noise and useless_gain else 0.0,
        is_plain=settings.l1 == 0 and not settings.is_monotone,
        node_columns=settings.node_columns,
        key=key,
    )


@helper
def _draw_columns(columns: np.ndarray, settings: TreeSettings, output: int, key: np.uint64, local: ThreadState) -> None:
    counts = local.counts[0]
    counts["active"] = counts["dense"] = 0
    remaining = settings.columns + 1
    for index in range(len(columns)):
        column = columns[index]
        if column["output"] not in (NONE, output):
            continue
        remaining -= 1
        if is_drawn(key, index, settings.tree_columns - counts["active"], remaining):
            local.active[counts["active"]] = index
            counts["active"] += 1
            if column["place"] != NONE:
                entry = local.dense[counts["dense"]]
                entry["place"], entry["start"] = column["place"], column["start"]
                entry["stop"] = column["start"] + column["bins"]
                counts["dense"] += 1


@helper
def _start_tree(local: ThreadState, sums: Sums, tree: TreeContext) -> None:
    counts, root = local.counts[0], local.nodes[0]
    counts["nodes"], counts["waiting"], counts["free"] = 1, 1, len(local.free) - 1
    for position in range(len(local.free)):
        local.free[position] = len(local.free) - 1 - position  # low ones first, so that few are ever touched
    local.waiting[0] = root["depth"] = root["histogram"] = 0
    root["groups"], root["only_feature"] = ~np.uint64(0), NONE
    root["upper"] = tree.settings.largest_step * tree.scale.hessian / tree.scale.gradient
    root["lower"] = -root["upper"]
    start_node(root, sums, tree.rules)


@helper
def _value_leaves(nodes: np.ndarray, tree: TreeContext, values: Floats) -> None:
    for index in range(len(nodes)):
        node = nodes[index]
        step = leaf_value((node["gradient"], node["hessian_count"]), (node["lower"], node["upper"]), tree.rules)
        values[index] = step * tree.scale.gradient / tree.scale.hessian if node["hessian_count"] else 0.0


@inline
def _mean_slope(node: Record, scale: FixedPoint) -> float:
    return node["gradient"] * scale.gradient / (max(node["hessian_count"] >> scale.count_bits, 1) * scale.hessian)


@inline
def _step_to_median(node: Record, tree: TreeContext, median: float) -> float:
    """Huber's own step is at most delta, however far off a leaf is. This one has the same penalties and bounds."""
    unit = tree.scale.gradient / tree.scale.hessian
    step = leaf_value((node["gradient"], node["hessian_count"]), (-np.inf, np.inf), tree.rules)
    stretch = max(-median / _mean_slope(node, tree.scale), 1.0)
    return min(max(step * stretch, node["lower"]), node["upper"]) * unit


@helper
def _refit_leaves(
    boosting: BoostingState, tree: TreeContext, shared: SharedState, team: Team, nodes: np.ndarray, values: Floats
) -> None:
    """Set leaves by their residuals: all for a quantile, the stranded ones for Huber's loss.

    Members take leaves in turn, and pass the values on through the spent words."""
    rows, (kind, shape) = boosting.rows, boosting.derivatives
    barrier(team)
    passed, first, turn = shared.words.view(np.float64), 0, 0
    for node in range(len(nodes)):
        leaf = nodes[node]
        if leaf["is_leaf"]:
            size = sample_size(shared, node, team)
            if turn % team.size == team.member:
                if kind == QUANTILE:
                    passed[node] = leaf_quantile(rows, shared, team, node, first, shape)
                elif size >= LEAST_STRANDED_ROWS and abs(_mean_slope(leaf, tree.scale)) > STRANDED_SLOPE * shape:
                    passed[node] = _step_to_median(leaf, tree, leaf_quantile(rows, shared, team, node, first, 0.5))
                else:
                    passed[node] = values[node]
            first, turn = first + size, turn + 1
    barrier(team)
    for node in range(len(nodes)):
        values[node] = passed[node]


@outlined
def _add_leaves(shared: SharedState, team: Team, local: ThreadState, settings: TreeSettings, scores: Floats) -> None:
    """Marking each row with its leaf and then adding in row order misses the cache less than adding by leaf."""
    for index in range(local.counts[0]["nodes"]):
        local.values[index] *= settings.learning_rate
        if local.nodes[index]["is_leaf"] and not local.nodes[index]["is_marked"]:
            stretch = shared.stretches[team.member, index]
            for part in (SAMPLE_START, UNSAMPLED_START):
                mark(shared.lists[stretch[part] : stretch[part + 1]], index, shared.leaves)
    for start in range(team.member * settings.block, len(scores), team.size * settings.block):
        for row in range(np.uint64(start), np.uint64(min(start + settings.block, len(scores)))):
            scores[row] += local.values[shared.leaves[row]]


@helper
def _write_leaves(local: ThreadState, scale: FixedPoint, output_trees: OutputTrees, number: int) -> None:
    counts, first = local.counts[0], output_trees.starts[number]
    for index in range(counts["nodes"]):
        node, written = local.nodes[index], output_trees.nodes[first + index]
        written["cover"] = min((node["hessian_count"] >> scale.count_bits) * scale.hessian, LARGEST_COVER)
        if node["is_leaf"]:
            make_leaf(written, index, counts["values"])
            output_trees.values[counts["values"]], output_trees.gains[first + index] = local.values[index], 0.0
            counts["values"] += 1
    output_trees.starts[number + 1] = first + counts["nodes"]


@inline
def _measure(boosting: BoostingState, block: int, team: Team, step: int) -> None:
    """Refresh the gradients, which also measures the round just done."""
    count = len(boosting.rows.y)
    for number in range(team.member, len(boosting.block_sums), team.size):
        stop = min((number + 1) * block, count)
        differentiate(boosting.derivatives, boosting.rows, number * block, stop, boosting.block_sums[number])
    barrier(team)
    if team.member == 0:
        for number in range(len(boosting.block_sums)):
            for measure in range(MEASURES):
                boosting.measures[step, measure] += boosting.block_sums[number, measure]


@kernel
def boost(
    table: BinnedTable,
    settings: TreeSettings,
    boosting: BoostingState,
    shared: SharedState,
    local: ThreadState,
    scan: SplitScratch,
    team: Team,
    output_trees: OutputTrees,
) -> None:
    """For each round, grow a tree for each output on the gradients as they stood when the round began."""
    rows, outputs = boosting.rows, len(boosting.rows.scores)
    refits = boosting.derivatives.kind in (HUBER, QUANTILE)
    for step in range(len(boosting.measures)):
        for output in range(outputs):
            key = bits_at(settings.key, (boosting.first_round + step) * outputs + output)
            figures = total_figures(boosting.block_sums, MEASURES + output * FIGURES)
            list_rows(shared, local.spare, settings, team, len(rows.y), bits_at(key, 1))
            scale, sums = encode_rows(rows.gradients[output], rows.hessians[output], figures, settings, shared, team)
            rules = _make_rules(settings, scale, figures, bits_at(key, 2))
            number = step * outputs + output
            tree = TreeContext(settings, scale, rules, output_trees.starts[number], not refits)

            _draw_columns(table.columns, settings, output, bits_at(key, 3), local)
            _start_tree(local, sums, tree)
            grow(table, tree, shared, local, scan, team, output_trees)

            nodes = local.nodes[: local.counts[0]["nodes"]]
            _value_leaves(nodes, tree, local.values)
            if refits:
                _refit_leaves(boosting, tree, shared, team, nodes, local.values)
            _add_leaves(shared, team, local, settings, rows.scores[output])
            if team.member == 0:
                _write_leaves(local, scale, output_trees, number)
            barrier(team)
        _measure(boosting, settings.block, team, step)
