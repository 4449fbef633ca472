"""Many rows through many small trees: every split is put to every row, a byte a row.

That is far more work than walking each row down its own path, but a processor does it for 32 or 64 rows at
once, and neither missing values nor categories slow it. A block of rows is first rewritten as planes of
bytes. A number's plane holds its rank among up to 254 of the thresholds on its column, or 0 if it is missing.
A category's plane holds the answers of eight of its splits, a bit each.

Each row then carries a label. The root has label 0, a left child keeps its parent's, and a right child gets a
new one; so a split only has to relabel those of its own rows that go right.
"""

from typing import NamedTuple

import numpy as np

from treecli.data.binning import assign_bins
from treecli.runtime.arrays import Bytes, Floats, Ints
from treecli.runtime.jit import helper, inline, kernel
from treecli.runtime.jit.simd import aligned_zeros
from treecli.trees.ensemble import AS_MISSING, Ensemble, Node, Nodes, leaf_mask

BLOCK = 512  # rows
LABELS = 256
CUTS_PER_PLANE = 254
LEAST_ROWS = 2048
LEAST_STEPS = 10_000_000  # of rows down trees; less is over before the planes are planned
STEPS_PER_PLANE = 5  # what making a number's plane costs a row
MOST_TABLE_BYTES = 1 << 25

# A row goes right if `(byte - shift) & mask >= least`. A shift of 1 wraps a missing value round to 255.
TEST = np.dtype([("plane", np.uint32), ("shift", np.uint8), ("mask", np.uint8), ("least", np.uint8)], align=True)


class BytePlan(NamedTuple):
    tests: np.ndarray  # [node]
    columns: Ints  # [plane]: those of numbers come first
    cuts: Floats  # [number's plane, LABELS]: as `assign_bins` takes them
    answers: Bytes  # for each category's plane: the byte of a missing value, then that of each level
    answer_starts: Ints  # [category's plane]


class ByteScratch(NamedTuple):
    planes: Bytes  # [plane, row]
    places: np.ndarray  # [row]: where its level is in a plane's `answers`
    labels: Bytes  # [row]
    node_labels: Bytes  # [node of one tree]
    leaves: Floats  # [label, width], already weighted


def _by_column(nodes: Nodes, chosen: np.ndarray) -> list[tuple[int, Ints]]:
    found = np.flatnonzero(chosen)
    found = found[np.argsort(nodes["feature"][found], kind="stable")]
    columns, starts = np.unique(nodes["feature"][found], return_index=True)
    return list(zip(columns.tolist(), np.split(found, starts[1:]), strict=False))


def _number_planes(nodes: Nodes, splits: Ints, first_plane: int, tests: np.ndarray) -> Floats:
    thresholds, ranks = np.unique(nodes["threshold"][splits], return_inverse=True)
    shift = nodes["missing_right"][splits]
    tests["plane"][splits] = first_plane + ranks // CUTS_PER_PLANE
    tests["shift"][splits], tests["mask"][splits] = shift, 0xFF
    tests["least"][splits] = 2 + ranks % CUTS_PER_PLANE - shift
    cuts = np.full((-(-len(thresholds) // CUTS_PER_PLANE), LABELS), np.nan)
    cuts[:, 1] = -np.inf
    cuts[:, 2:].flat[: len(thresholds)] = thresholds
    return cuts


def _category_planes(trees: Ensemble, splits: Ints, levels: int, first_plane: int, tests: np.ndarray) -> Bytes:
    nodes, position = trees.nodes[splits], np.arange(len(splits))
    tests["plane"][splits] = first_plane + position // 8
    tests["mask"][splits], tests["least"][splits] = 1 << position % 8, 1
    ranks, if_missing = trees.level_ranks[nodes["slot"][:, None] + np.arange(levels)], nodes["missing_right"][:, None]
    goes_right = np.where(ranks == AS_MISSING, if_missing, ranks >= nodes["threshold"][:, None])
    return np.packbits(np.hstack([if_missing, goes_right]), axis=0, bitorder="little")


def plan_bytewise(trees: Ensemble, x: Floats) -> BytePlan:
    """For trees of at most `LABELS` leaves and no surrogates, and the levels that occur in `x`."""
    nodes, tests = trees.nodes, np.zeros(len(trees.nodes), dtype=TEST)
    columns: list[int] = []
    cuts, answers = [np.empty((0, LABELS))], [np.empty(0, dtype=np.uint8)]
    for column, splits in _by_column(nodes, ~leaf_mask(nodes) & ~nodes["by_level"]):
        cuts.append(_number_planes(nodes, splits, len(columns), tests))
        columns += [column] * len(cuts[-1])
    for column, splits in _by_column(nodes, nodes["by_level"]):
        planes = _category_planes(trees, splits, _levels_seen(x[column]), len(columns), tests)
        answers += list(planes)
        columns += [column] * len(planes)
    starts = np.cumsum([len(plane) for plane in answers])[:-1].copy()
    return BytePlan(tests, np.array(columns, dtype=np.int64), np.concatenate(cuts), np.concatenate(answers), starts)


def _levels_seen(values: Floats) -> int:
    return int(np.fmax.reduce(values, initial=-1.0)) + 1


def suits_bytewise(trees: Ensemble, x: Floats) -> bool:
    """Whether bytewise prediction can take these trees, and would be quicker than walking them."""
    rows, steps = x.shape[1], int(trees.depths.sum())
    if rows < LEAST_ROWS or rows * steps < LEAST_STEPS or len(trees.surrogates) or trees.by_median:
        return False
    if np.diff(trees.starts).max() >= 2 * LABELS:
        return False
    features, by_level = trees.nodes["feature"], trees.nodes["by_level"]
    level_splits = np.bincount(features[by_level])
    answers = sum(_levels_seen(x[column]) * level_splits[column] for column in np.flatnonzero(level_splits))
    planes = np.count_nonzero(np.bincount(features[~by_level]))
    return bool(planes * STEPS_PER_PLANE < steps and answers < min(rows * steps / 8, MOST_TABLE_BYTES))


def make_scratch(plan: BytePlan, width: int) -> ByteScratch:
    planes, labels = aligned_zeros((len(plan.columns), BLOCK), np.uint8), aligned_zeros((BLOCK,), np.uint8)
    places = np.empty(BLOCK, dtype=np.uint32)
    return ByteScratch(planes, places, labels, np.empty(2 * LABELS, dtype=np.uint8), np.empty((LABELS, width)))


@helper
def _fill_planes(plan: BytePlan, x: Floats, start: int, stop: int, planes: Bytes, places: np.ndarray) -> None:
    numbers = len(plan.cuts)
    for plane in range(numbers):
        size = LABELS
        while np.isnan(plan.cuts[plane, size // 2]):
            size //= 2
        assign_bins(x[plan.columns[plane], start:stop], plan.cuts[plane, :size], planes[plane])
    for plane in range(numbers, len(planes)):
        if plane == numbers or plan.columns[plane] != plan.columns[plane - 1]:
            values = x[plan.columns[plane], start:stop]
            for row in range(len(values)):
                places[row] = np.uint32(values[row] + 1 if values[row] >= 0 else 0.0)
        answers, codes = plan.answers[plan.answer_starts[plane - numbers] :], planes[plane]
        for row in range(stop - start):
            codes[row] = answers[places[row]]


@inline
def _relabel(codes: Bytes, test: Node, old: np.uint8, new: np.uint8, labels: Bytes) -> None:
    shift, mask, least = test["shift"], test["mask"], test["least"]
    for row in range(BLOCK):
        goes_right = np.uint8(np.uint8(codes[row] - shift) & mask) >= least
        labels[row] ^= np.uint8(old ^ new) if goes_right & (labels[row] == old) else np.uint8(0)


@inline
def _label_rows(trees: Ensemble, tree: int, tests: np.ndarray, scratch: ByteScratch) -> None:
    """Leave each row's label, and each label's weighted leaf."""
    root, labels, node_labels, newest = trees.starts[tree], scratch.labels, scratch.node_labels, 0
    node_labels[0] = 0
    for row in range(BLOCK):
        labels[row] = 0
    for index in range(trees.starts[tree + 1] - root):
        node, label = trees.nodes[root + index], node_labels[index]
        if node["left"] == index:
            for part in range(trees.values.shape[1]):
                scratch.leaves[label, part] = trees.tree_weights[tree] * trees.values[node["slot"], part]
        else:
            newest += 1
            node_labels[node["left"]], node_labels[node["left"] + 1] = label, newest
            _relabel(scratch.planes[tests[root + index]["plane"]], tests[root + index], label, np.uint8(newest), labels)


@kernel
def add_trees_bytewise(
    trees: Ensemble, plan: BytePlan, x: Floats, start: int, scratch: ByteScratch, scores: Floats
) -> None:
    """Add all the trees to `scores[row, output]`, whose rows are those of `x` from `start` on."""
    width, outputs = np.uint64(trees.values.shape[1]), np.uint64(scores.shape[1])
    labels, leaves = scratch.labels, scratch.leaves
    for first in range(0, len(scores), BLOCK):
        block = scores[first : first + BLOCK]
        _fill_planes(plan, x, start + first, start + first + len(block), scratch.planes, scratch.places)
        for tree in range(len(trees.depths)):
            _label_rows(trees, tree, plan.tests, scratch)
            output = np.uint64(trees.tree_outputs[tree])
            if outputs == 1:
                for row in range(len(block)):
                    block.flat[row] += leaves.flat[labels[row]]
                continue
            for part in range(width):
                for row in range(len(block)):
                    block[row, output + part] += leaves[labels[row], part]
