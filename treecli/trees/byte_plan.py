"""Planning bytewise prediction: each tree as a list of steps, and the planes of bytes that the steps read.

A row ends each tree with a label of one byte, which stands for a leaf. Most trees take a step a split. The root has
label 0, a left child keeps its parent's, and a right child gets a new one; so a step relabels those of its own rows
that go right. A tree that asks only a few different questions, as an oblivious one does, is tabulated: it takes a step
a question, and a label has a bit for each answer.

A category of few levels has a bit for each, eight to a plane. A number's plane holds its rank among up to 254 of the
thresholds on its column, or 0 if it is missing. A category of many levels is such a number, once it has been looked
up in `level_ranks`; the splits that share a stretch of those share the plane.
"""

from typing import NamedTuple

import numpy as np

from treecli.runtime.arrays import Bools, Floats, Ints, starts_of
from treecli.runtime.jit import helper, inline, kernel
from treecli.trees.ensemble import Ensemble, Node, Ranks, split_value, value_goes_right

LABELS, LABEL_BITS = 256, 8
FEW_LEVELS = 63  # with a missing value, they fill a word
CUTS_PER_PLANE = 254
RUN = 16  # cuts that are compared at once
LABELS_PER_NODE = 2  # the most that a tabulated tree may have
LEAST_ROWS = 128
LEAST_STEPS = 500_000  # of rows down trees; less is over before the plan is made
STEPS_PER_PLANE = 2  # what making a plane costs a row
NO_RANKS, BY_SUBSET = -1, -2

# A row goes right if `(byte - shift) & mask >= least` in any plane from `plane` on, each with a byte of `masks`.
STEP = np.dtype(
    [
        ("feature", np.int64),
        ("ranks", np.int64),  # where its stretch of `level_ranks` starts, or one of the two marks above
        ("threshold", np.float64),
        ("masks", np.uint64),
        ("plane", np.uint32),
        ("shift", np.uint8),  # 1 wraps a missing value round to 255
        ("least", np.uint8),
        ("old", np.uint8),  # the label that it changes
        ("new", np.uint8),  # what that becomes; in a tabulated tree, the answer's bit
    ]
)


class TreeSteps(NamedTuple):
    steps: np.ndarray
    step_starts: Ints  # [tree + 1]
    is_tabulated: Bools  # [tree]
    leaves: Ints  # each tree's labels' nodes, in the whole ensemble
    values: Floats  # the first value of each of those, weighted
    leaf_starts: Ints  # [tree + 1]


class Planes(NamedTuple):
    """Those of numbers come first."""

    columns: Ints  # [plane]
    ranks: Ints  # [number's plane]: as in a step
    cuts: Floats  # [number's plane, LABELS]: -inf, the thresholds, then NaN
    pivots: Floats  # [number's plane, RUN]: the last cut of each run
    level_ranks: Ranks


class BytePlan(NamedTuple):
    trees: TreeSteps
    planes: Planes
    order: Ints  # of the trees: those that add to one output together, and otherwise as they come


class Seen(NamedTuple):
    """What the rows hold. Splits that differ only over what is not there ask the same question."""

    has_missing: Bools  # [column]
    levels: Ints  # [column]: of a category, how many reach as far as its greatest, or FEW_LEVELS + 1 if more do


@inline
def _write_question(node: Node, level_ranks: Ranks, seen: Seen, step: Node) -> None:
    feature = node["feature"]
    missing_right = node["missing_right"] & seen.has_missing[feature]
    step["feature"], step["ranks"], step["threshold"] = feature, NO_RANKS, node["threshold"]
    step["masks"], step["shift"], step["least"] = 0xFF, missing_right, 1
    if node["by_level"] and seen.levels[feature] > FEW_LEVELS:
        step["ranks"], step["shift"] = node["slot"], node["missing_right"]
    elif node["by_level"]:
        subset = np.uint64(missing_right)
        for level in range(seen.levels[feature]):
            goes_right = value_goes_right(node, split_value(node, level_ranks, level * 1.0))
            subset |= np.uint64(goes_right) << np.uint64(level + 1)
        step["ranks"], step["threshold"], step["masks"], step["shift"] = BY_SUBSET, 0.0, subset, 0


@inline
def _ask_alike(first: Node, second: Node) -> bool:
    same_values = (first["feature"] == second["feature"]) & (first["ranks"] == second["ranks"])
    same_cut = (first["threshold"] == second["threshold"]) & (first["masks"] == second["masks"])
    return same_values & same_cut & (first["shift"] == second["shift"])


@helper
def _step_by_splits(trees: Ensemble, tree: int, seen: Seen, labels: Ints, steps: np.ndarray, leaves: Ints) -> int:
    """Returns the number of steps. `labels[node]` is scratch space."""
    root, count = trees.starts[tree], 0
    labels[0] = 0
    for index in range(trees.starts[tree + 1] - root):
        node, label = trees.nodes[root + index], labels[index]
        if node["left"] == index:
            leaves[label] = root + index
        else:
            _write_question(node, trees.level_ranks, seen, steps[count])
            steps[count]["old"], steps[count]["new"] = label, count + 1
            count += 1
            labels[node["left"]], labels[node["left"] + 1] = label, count
    return count


@helper
def _number_questions(steps: np.ndarray, questions: Ints) -> int:
    """Number each step's question, and count them; but give up when there are more than a label has bits."""
    count = 0
    for at in range(len(steps)):
        earlier = at - 1
        while earlier >= 0 and not _ask_alike(steps[earlier], steps[at]):
            earlier -= 1
        questions[at] = count if earlier < 0 else questions[earlier]
        count += earlier < 0
        if count > LABEL_BITS:
            break
    return count


@helper
def _tabulate(trees: Ensemble, tree: int, questions: Ints, bits: Ints, steps: np.ndarray, leaves: Ints) -> None:
    """Keep a step for each question, and follow each set of answers to its leaf. `bits[node]` is scratch space."""
    root, split, kept = trees.starts[tree], 0, 0
    nodes = trees.nodes[root : trees.starts[tree + 1]]
    for index in range(len(nodes)):
        bits[index] = 0
        if nodes[index]["left"] != index:
            bits[index] = 1 << questions[split]
            if questions[split] == kept:
                steps[kept] = steps[split]
                steps[kept]["new"] = bits[index]
                kept += 1
            split += 1
    for label in range(len(leaves)):
        at = np.uint64(0)
        for _ in range(trees.depths[tree]):
            at = np.uint64(nodes[at]["left"]) + np.uint64(label & bits[at] != 0)
        leaves[label] = root + np.int64(at)


@kernel
def _list_steps(trees: Ensemble, seen: Seen, scratch: Ints, listed: TreeSteps) -> None:
    by_node, questions = scratch[0], scratch[1]
    for tree in range(len(trees.depths)):
        first_step, first_leaf = listed.step_starts[tree], listed.leaf_starts[tree]
        steps, leaves = listed.steps[first_step:], listed.leaves[first_leaf:]
        count = _step_by_splits(trees, tree, seen, by_node, steps, leaves)
        labels, asked = count + 1, _number_questions(steps[:count], questions)
        listed.is_tabulated[tree] = asked <= LABEL_BITS and 1 << asked <= LABELS_PER_NODE * (2 * count + 1)
        if listed.is_tabulated[tree]:
            _tabulate(trees, tree, questions, by_node, steps[:count], leaves[: 1 << asked])
            count, labels = asked, 1 << asked
        for label in range(labels):
            value = trees.values[trees.nodes[leaves[label]]["slot"], 0]
            listed.values[first_leaf + label] = trees.tree_weights[tree] * value
        listed.step_starts[tree + 1], listed.leaf_starts[tree + 1] = first_step + count, first_leaf + labels


def _tree_steps(trees: Ensemble, seen: Seen) -> TreeSteps:
    count, nodes = len(trees.depths), int(trees.starts[-1] - trees.starts[0])
    listed = TreeSteps(
        steps=np.empty(nodes // 2, dtype=STEP),
        step_starts=np.zeros(count + 1, dtype=np.int64),
        is_tabulated=np.empty(count, dtype=bool),
        leaves=np.empty(LABELS_PER_NODE * nodes, dtype=np.int64),
        values=np.empty(LABELS_PER_NODE * nodes),
        leaf_starts=np.zeros(count + 1, dtype=np.int64),
    )
    _list_steps(trees, seen, np.empty((2, 2 * LABELS), dtype=np.int64), listed)
    return listed._replace(steps=listed.steps[: listed.step_starts[-1]])


def _look_over(trees: Ensemble, x: Floats) -> Seen:
    greatest = np.fmax.reduce(x, axis=1, initial=-1.0) if len(trees.level_ranks) else np.zeros(len(x))
    return Seen(np.isnan(x.min(axis=1)), np.fmin(greatest, FEW_LEVELS).astype(np.int64) + 1)


def _number_planes(steps: np.ndarray, width: int, most: int) -> tuple[Ints, Ints, Floats] | None:
    """The planes' columns, ranks and cuts, unless there are more than `most`. Points the steps at them."""
    chosen = np.flatnonzero(steps["ranks"] != BY_SUBSET)
    sources, source = np.unique(steps["ranks"][chosen] * width + steps["feature"][chosen], return_inverse=True)
    thresholds, threshold = np.unique(steps["threshold"][chosen], return_inverse=True)
    pairs, cut = np.unique(source * len(thresholds) + threshold, return_inverse=True)
    cut_source, cut_threshold = np.divmod(pairs, len(thresholds))
    place = (np.arange(len(pairs)) - cut_source.searchsorted(cut_source)) % CUTS_PER_PLANE
    plane, (ranks, columns) = np.cumsum(place == 0) - 1, np.divmod(sources[cut_source[place == 0]], width)
    if len(columns) > most:
        return None
    cuts = np.full((len(columns), LABELS), np.nan)
    cuts[:, 0], cuts[plane, place + 1] = -np.inf, thresholds[cut_threshold]
    steps["plane"][chosen], steps["least"][chosen] = plane[cut], place[cut] + 2 - steps["shift"][chosen]
    return columns, ranks, cuts


def _level_planes(steps: np.ndarray, levels: Ints, first_plane: int) -> Ints:
    """The planes' columns. Points the steps at them."""
    chosen = np.flatnonzero(steps["ranks"] == BY_SUBSET)
    features, counts = steps["feature"][chosen], np.zeros(len(levels), dtype=np.int64)
    counts[features] = levels[features] // 8 + 1
    steps["plane"][chosen] = first_plane + starts_of(counts)[features]
    return np.arange(len(levels)).repeat(counts)


def suits_bytewise(trees: Ensemble, x: Floats) -> bool:
    """Whether bytewise prediction can take these trees, and there are rows enough to plan it."""
    if x.shape[1] < LEAST_ROWS or x.shape[1] * int(trees.depths.sum()) < LEAST_STEPS or len(trees.surrogates):
        return False
    return bool(np.diff(trees.starts).max() < 2 * LABELS)


def plan_bytewise(trees: Ensemble, x: Floats) -> BytePlan | None:
    """A plan for just these rows, or None if walking the trees is quicker."""
    if not suits_bytewise(trees, x):
        return None
    listed = _tree_steps(trees, seen := _look_over(trees, x))
    if not (numbers := _number_planes(listed.steps, len(x), int(trees.depths.sum()) // STEPS_PER_PLANE)):
        return None
    columns, ranks, cuts = numbers
    columns = np.append(columns, _level_planes(listed.steps, seen.levels, len(columns)))
    planes = Planes(columns, ranks, cuts, cuts[:, RUN - 1 :: RUN].copy(), trees.level_ranks)
    return BytePlan(listed, planes, np.argsort(trees.tree_outputs, kind="stable"))
