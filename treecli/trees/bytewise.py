"""Many rows through many small trees: every step of a plan is put to every row, a byte a row.

That is far more work than walking each row down its own path, but a processor does it for 32 or 64 rows at
once, and neither missing values nor categories slow it. A row's leaves are added in the order of the trees, as the
walk adds them, so the two agree to the last bit.
"""

from typing import NamedTuple

import numpy as np

from treecli.runtime.arrays import Bytes, Floats, Ints
from treecli.runtime.jit import helper, inline, kernel, outlined
from treecli.runtime.jit.intrinsics import count_bits
from treecli.runtime.jit.simd import Vector, aligned_zeros, filler, loader, mask_bits, storer, where
from treecli.trees.byte_plan import LABELS, NO_RANKS, RUN, BytePlan, Planes, TreeSteps
from treecli.trees.ensemble import AS_MISSING, Ensemble, Node, Ranks

BLOCK = 512  # rows
GROUP = 8  # trees whose leaves a row takes in one go

load_block, store_block, fill_block = loader(BLOCK, BLOCK), storer(BLOCK), filler(BLOCK)
load_run = loader(RUN, RUN)


class ByteScratch(NamedTuple):
    planes: Bytes  # [plane, row]
    ranked: Floats  # [row]: a category's values as numbers
    labels: Bytes  # [tree of a group, row]
    values: Floats  # [tree of a group, label]
    totals: Floats  # [row]: of one output


def make_scratch(plan: BytePlan) -> ByteScratch:
    planes, labels = (aligned_zeros((count, BLOCK), np.uint8) for count in (len(plan.planes.columns), GROUP))
    return ByteScratch(planes, np.empty(BLOCK), labels, aligned_zeros((GROUP, LABELS)), aligned_zeros((BLOCK,)))


@outlined
def _rank_among_cuts(values: Floats, pivots: Floats, cuts: Floats, codes: Bytes) -> None:
    """Count the cuts at or below each value: first whole runs of them, then within one."""
    run_ends = load_run(pivots, 0)
    for row in range(len(values)):
        run = count_bits(mask_bits(run_ends <= values[row]))
        codes[row] = RUN * run + count_bits(mask_bits(load_run(cuts, run) <= values[row]))


@helper
def _look_up_ranks(levels: Floats, ranks: Ranks, ranked: Floats) -> None:
    for row in range(len(levels)):
        rank = AS_MISSING if np.isnan(levels[row]) else ranks[np.uint32(levels[row])]
        ranked[row] = np.nan if rank == AS_MISSING else rank


@helper
def _mark_levels(levels: Floats, part: int, codes: Bytes) -> None:
    """The `part`-th byte of a word whose bit 0 is for a missing value, and the next bits for the levels."""
    for row in range(len(levels)):
        bit = np.int32(levels[row] + 1 if levels[row] >= 0 else 0.0)
        codes[row] = 1 << (bit & 7) if bit >> 3 == part else 0


@helper
def _fill_planes(planes: Planes, x: Floats, start: int, stop: int, scratch: ByteScratch) -> None:
    numbers, part = len(planes.cuts), 0
    for plane in range(numbers):
        values = x[planes.columns[plane], start:stop]
        if planes.ranks[plane] != NO_RANKS:
            _look_up_ranks(values, planes.level_ranks[planes.ranks[plane] :], scratch.ranked)
            values = scratch.ranked[: stop - start]
        _rank_among_cuts(values, planes.pivots[plane], planes.cuts[plane], scratch.planes[plane])
    for plane in range(numbers, len(planes.columns)):
        part = part + 1 if plane > numbers and planes.columns[plane] == planes.columns[plane - 1] else 0
        _mark_levels(x[planes.columns[plane], start:stop], part, scratch.planes[plane])


@inline
def _answers(step: Node, planes: Bytes) -> Vector:
    """A mask of the rows that would go right."""
    plane, masks = np.int64(step["plane"]), step["masks"]
    codes = (load_block(planes, plane) - step["shift"]) & masks
    while masks > np.uint64(0xFF):
        plane, masks = plane + 1, masks >> np.uint64(8)
        codes = codes | (load_block(planes, plane) & masks)
    return codes >= step["least"]


@inline
def _label_rows(trees: TreeSteps, tree: int, scratch: ByteScratch, member: int) -> None:
    steps = range(np.uint64(trees.step_starts[tree]), np.uint64(trees.step_starts[tree + 1]))
    labels = fill_block(np.uint8(0))
    if trees.is_tabulated[tree]:
        for at in steps:
            labels = where(_answers(trees.steps[at], scratch.planes), labels | trees.steps[at]["new"], labels)
    else:
        for at in steps:
            step = trees.steps[at]
            labels = where(_answers(step, scratch.planes) & (labels == step["old"]), step["new"], labels)
    store_block(scratch.labels, member, labels)


@outlined
def _add_group(labels: Bytes, values: Floats, totals: Floats) -> None:
    for row in range(np.uint64(len(totals))):
        total = totals[row]
        for member in range(GROUP):
            label = labels.flat[np.uint64(member * BLOCK) + row]
            total += values.flat[np.uint64(member * LABELS) + label]
        totals[row] = total


@helper
def _add_to_output(listed: TreeSteps, chosen: Ints, scratch: ByteScratch, scores: Floats, output: int) -> None:
    totals = scratch.totals[: len(scores)]
    for row in range(len(scores)):
        totals[row] = scores[row, output]
    for first in range(0, len(chosen), GROUP):
        for member in range(GROUP):
            if first + member < len(chosen):
                tree = chosen[first + member]
                _label_rows(listed, tree, scratch, member)
                values = listed.values[listed.leaf_starts[tree] : listed.leaf_starts[tree + 1]]
                for label in range(len(values)):
                    scratch.values[member, label] = values[label]
            else:
                store_block(scratch.labels, member, fill_block(np.uint8(0)))
                scratch.values[member, 0] = -0.0  # adding it changes nothing, not even the sign of a zero
        _add_group(scratch.labels, scratch.values, totals)
    for row in range(len(scores)):
        scores[row, output] = totals[row]


@helper
def _add_wide_leaves(trees: Ensemble, listed: TreeSteps, scratch: ByteScratch, scores: Floats) -> None:
    for tree in range(len(trees.depths)):
        _label_rows(listed, tree, scratch, 0)
        leaves, weight = listed.leaves[listed.leaf_starts[tree] :], trees.tree_weights[tree]
        output = np.uint64(trees.tree_outputs[tree])
        for row in range(len(scores)):
            slot = trees.nodes[np.uint64(leaves[scratch.labels[0, row]])]["slot"]
            for part in range(np.uint64(trees.values.shape[1])):
                scores[row, output + part] += weight * trees.values[slot, part]


@kernel
def add_trees_bytewise(
    trees: Ensemble, plan: BytePlan, x: Floats, start: int, scratch: ByteScratch, scores: Floats
) -> None:
    """Add all the trees to `scores[row, output]`, whose rows are those of `x` from `start` on."""
    for first in range(0, len(scores), BLOCK):
        block = scores[first : first + BLOCK]
        _fill_planes(plan.planes, x, start + first, start + first + len(block), scratch)
        if trees.values.shape[1] > 1:
            _add_wide_leaves(trees, plan.trees, scratch, block)
            continue
        done = 0
        for stop in range(1, len(plan.order) + 1):
            output = trees.tree_outputs[plan.order[done]]
            if stop == len(plan.order) or trees.tree_outputs[plan.order[stop]] != output:
                _add_to_output(plan.trees, plan.order[done:stop], scratch, block, output)
                done = stop


@kernel
def find_leaves_bytewise(plan: BytePlan, x: Floats, start: int, scratch: ByteScratch, leaves: Ints) -> None:
    """Fill `leaves[row, tree]`, whose rows are those of `x` from `start` on."""
    listed = plan.trees
    for first in range(0, len(leaves), BLOCK):
        block = leaves[first : first + BLOCK]
        _fill_planes(plan.planes, x, start + first, start + first + len(block), scratch)
        for group in range(0, leaves.shape[1], GROUP):
            size = min(GROUP, leaves.shape[1] - group)
            for member in range(size):
                _label_rows(listed, group + member, scratch, member)
            for row in range(len(block)):
                for member in range(np.uint64(size)):
                    tree = np.uint64(group) + member
                    block[row, tree] = listed.leaves[np.uint64(listed.leaf_starts[tree] + scratch.labels[member, row])]
