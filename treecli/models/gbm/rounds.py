"""The boosting kernel: a batch of rounds, run by every member of a team."""

import math
from typing import NamedTuple

import numpy as np

from treecli.models.gbm.gradients import Figures, encode_rows, list_rows, total_figures
from treecli.models.gbm.grow import Tree, grow, is_drawn, start_bud
from treecli.models.gbm.histograms import sample_size
from treecli.models.gbm.losses import (
    FIGURES,
    GRADIENT_SQUARES,
    HESSIAN_SIZE,
    MEASURES,
    QUANTILE,
    Objective,
    Rows,
    differentiate,
)
from treecli.models.gbm.partition import mark
from treecli.models.gbm.quantile_leaves import leaf_quantile
from treecli.models.gbm.splits import Sums, leaf_value
from treecli.models.gbm.state import (
    NONE,
    RIDER_START,
    SAMPLE_START,
    Desk,
    Harvest,
    Rules,
    Scale,
    Scan,
    Settings,
    Shared,
    Table,
)
from treecli.runtime.arrays import Floats
from treecli.runtime.kernel import helper, inline, kernel, outlined
from treecli.runtime.random import bits_at
from treecli.runtime.team import Team, meet
from treecli.trees.ensemble import make_leaf

LARGEST_TALLY = 2.0**61
LARGEST_COVER = 1e38
LARGEST_PENALTY = 1e100


class Course(NamedTuple):
    """What is being fitted, and how it is going."""

    objective: Objective
    rows: Rows
    block_sums: Floats  # [block, figure], as `differentiate` fills them
    first_round: int
    measures: Floats  # [round of this batch, measure]


@helper
def _make_rules(settings: Settings, scale: Scale, figures: Figures, key: np.uint64) -> Rules:
    per_gain = scale.hessian / scale.gradient / scale.gradient
    least_hessian = max(settings.min_child_weight / scale.hessian, settings.min_leaf * settings.unit_hessians, 1.0)
    useless_gain = figures[GRADIENT_SQUARES] / figures[HESSIAN_SIZE] if figures[HESSIAN_SIZE] else 0.0
    return Rules(
        count_bits=scale.count_bits,
        least_count=settings.min_leaf if scale.count_bits else 0,
        least_hessian=math.ceil(min(least_hessian * (1 - 1e-6 * (not settings.unit_hessians)), LARGEST_TALLY)),
        least_gain=settings.min_gain * per_gain if settings.min_gain else 0.0,
        l1=min(settings.l1 / scale.gradient, LARGEST_PENALTY),
        l2=min(settings.l2 / scale.hessian, LARGEST_PENALTY),
        noise=settings.split_noise * useless_gain * per_gain if settings.split_noise and useless_gain else 0.0,
        is_plain=settings.l1 == 0 and not settings.is_monotone,
        node_columns=settings.node_columns,
        key=key,
    )


@helper
def _draw_columns(columns: np.ndarray, settings: Settings, output: int, key: np.uint64, desk: Desk) -> None:
    counts = desk.counts[0]
    counts["active"] = counts["dense"] = 0
    remaining = settings.columns + 1
    for index in range(len(columns)):
        column = columns[index]
        if column["output"] not in (NONE, output):
            continue
        remaining -= 1
        if is_drawn(key, index, settings.tree_columns - counts["active"], remaining):
            desk.active[counts["active"]] = index
            counts["active"] += 1
            if column["place"] != NONE:
                entry = desk.dense[counts["dense"]]
                entry["place"], entry["start"] = column["place"], column["start"]
                entry["stop"] = column["start"] + column["bins"]
                counts["dense"] += 1


@helper
def _plant(desk: Desk, sums: Sums, tree: Tree) -> None:
    counts, root = desk.counts[0], desk.buds[0]
    counts["buds"], counts["waiting"], counts["free"] = 1, 1, len(desk.free) - 1
    for position in range(len(desk.free)):
        desk.free[position] = len(desk.free) - 1 - position  # low ones first, so that few are ever touched
    desk.waiting[0] = root["depth"] = root["histogram"] = 0
    root["groups"], root["only_feature"] = ~np.uint64(0), NONE
    root["upper"] = tree.settings.largest_step * tree.scale.hessian / tree.scale.gradient
    root["lower"] = -root["upper"]
    start_bud(root, sums, tree.rules)


@helper
def _value_leaves(buds: np.ndarray, tree: Tree, values: Floats) -> None:
    for index in range(len(buds)):
        bud = buds[index]
        step = leaf_value((bud["gradient"], bud["tally"]), (bud["lower"], bud["upper"]), tree.rules)
        values[index] = step * tree.scale.gradient / tree.scale.hessian if bud["tally"] else 0.0


@helper
def _refit_leaves(rows: Rows, shared: Shared, team: Team, buds: np.ndarray, share: float, values: Floats) -> None:
    """Members take leaves in turn, and pass the values on through the spent words."""
    meet(team)
    passed, first, turn = shared.words.view(np.float64), 0, 0
    for bud in range(len(buds)):
        if buds[bud]["is_leaf"]:
            if turn % team.size == team.member:
                passed[bud] = leaf_quantile(rows, shared, team, bud, first, share)
            first, turn = first + sample_size(shared, bud, team), turn + 1
    meet(team)
    for bud in range(len(buds)):
        values[bud] = passed[bud]


@outlined
def _add_leaves(shared: Shared, team: Team, desk: Desk, settings: Settings, scores: Floats) -> None:
    """Marking each row with its leaf and then adding in row order misses the cache less than adding by leaf."""
    for index in range(desk.counts[0]["buds"]):
        desk.values[index] *= settings.learning_rate
        if desk.buds[index]["is_leaf"] and not desk.buds[index]["is_marked"]:
            stretch = shared.stretches[team.member, index]
            for part in (SAMPLE_START, RIDER_START):
                mark(shared.lists[stretch[part] : stretch[part + 1]], index, shared.leaves)
    for start in range(team.member * settings.block, len(scores), team.size * settings.block):
        for row in range(np.uint64(start), np.uint64(min(start + settings.block, len(scores)))):
            scores[row] += desk.values[shared.leaves[row]]


@helper
def _write_leaves(desk: Desk, scale: Scale, harvest: Harvest, number: int) -> None:
    counts, first = desk.counts[0], harvest.starts[number]
    for index in range(counts["buds"]):
        bud, node = desk.buds[index], harvest.nodes[first + index]
        node["cover"] = min((bud["tally"] >> scale.count_bits) * scale.hessian, LARGEST_COVER)
        if bud["is_leaf"]:
            make_leaf(node, index, counts["values"])
            harvest.values[counts["values"]], harvest.gains[first + index] = desk.values[index], 0.0
            counts["values"] += 1
    harvest.starts[number + 1] = first + counts["buds"]


@inline
def _measure(course: Course, block: int, team: Team, step: int) -> None:
    """Refresh the gradients, which also measures the round just done."""
    count = len(course.rows.y)
    for number in range(team.member, len(course.block_sums), team.size):
        stop = min((number + 1) * block, count)
        differentiate(course.objective, course.rows, number * block, stop, course.block_sums[number])
    meet(team)
    if team.member == 0:
        for number in range(len(course.block_sums)):
            for measure in range(MEASURES):
                course.measures[step, measure] += course.block_sums[number, measure]


@kernel
def boost(
    table: Table,
    settings: Settings,
    course: Course,
    shared: Shared,
    desk: Desk,
    scan: Scan,
    team: Team,
    harvest: Harvest,
) -> None:
    """For each round, grow a tree for each output on the gradients as they stood when the round began."""
    rows, outputs, refits = course.rows, len(course.rows.scores), course.objective.kind == QUANTILE
    for step in range(len(course.measures)):
        for output in range(outputs):
            key = bits_at(settings.key, (course.first_round + step) * outputs + output)
            figures = total_figures(course.block_sums, MEASURES + output * FIGURES)
            list_rows(shared, desk.spare, settings, team, len(rows.y), bits_at(key, 1))
            scale, sums = encode_rows(rows.gradients[output], rows.hessians[output], figures, settings, shared, team)
            rules = _make_rules(settings, scale, figures, bits_at(key, 2))
            number = step * outputs + output
            tree = Tree(settings, scale, rules, harvest.starts[number], not refits)

            _draw_columns(table.columns, settings, output, bits_at(key, 3), desk)
            _plant(desk, sums, tree)
            grow(table, tree, shared, desk, scan, team, harvest)

            buds = desk.buds[: desk.counts[0]["buds"]]
            if refits:
                _refit_leaves(rows, shared, team, buds, course.objective.shape, desk.values)
            else:
                _value_leaves(buds, tree, desk.values)
            _add_leaves(shared, team, desk, settings, rows.scores[output])
            if team.member == 0:
                _write_leaves(desk, scale, harvest, number)
            meet(team)
        _measure(course, settings.block, team, step)
