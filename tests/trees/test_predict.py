"""The walk and the bytewise against a row-by-row reading of the routing rule."""

import numpy as np
import pytest

from treecli.trees.byte_plan import plan_bytewise
from treecli.trees.checks import check_ensemble
from treecli.trees.ensemble import NODE, SURROGATE, goes_right, leaf_mask, make_ensemble
from treecli.trees.predict import add_trees, find_leaves, make_lanes, predict

VALUES = np.concatenate([np.linspace(-1, 1, 700), [-np.inf, np.inf, 0.0, np.nextafter(1, 2)]])


def random_tree(random, leaves, level_counts, ranks):
    nodes, open_leaves = np.zeros(2 * leaves - 1, dtype=NODE), [0]
    nodes["threshold"], nodes["left"] = np.nan, np.arange(len(nodes))
    for left in range(1, len(nodes), 2):
        node = nodes[open_leaves.pop(random.integers(len(open_leaves)))]
        node["left"], node["feature"] = left, random.integers(len(level_counts))
        node["threshold"], node["missing_right"] = random.choice(VALUES), random.random() < 0.5
        if levels := level_counts[node["feature"]]:
            node["by_level"], node["slot"], node["threshold"] = True, len(ranks), random.choice([0, 0.5, 2])
            ranks.extend(random.integers(-1, 4, levels))
        open_leaves += [left, left + 1]
    return nodes


def oblivious_tree(random, leaves, level_counts, ranks):
    """Some nodes skip a level, and in some levels each node has its own side for missing values."""
    nodes, waiting, size = np.zeros(2 * leaves - 1, dtype=NODE), [0], 1
    nodes["threshold"], nodes["left"] = np.nan, np.arange(len(nodes))
    for _ in range(leaves.bit_length() - 1):
        question, is_mixed = random_tree(random, 2, level_counts, ranks)[0], random.random() < 0.3
        for index in [index for index in waiting if random.random() < 0.9]:
            nodes[index] = question
            nodes[index]["left"] = size
            nodes[index]["missing_right"] ^= is_mixed and random.random() < 0.5
            waiting.remove(index)
            waiting += [size, size + 1]
            size += 2
    return nodes[:size]


def random_case(sizes, level_counts, missing, width=1, outputs=1, rows=600, grow=random_tree):
    random, ranks = np.random.default_rng(len(sizes)), []
    parts = [grow(random, leaves, level_counts, ranks) for leaves in sizes]
    nodes, starts = np.concatenate(parts), np.cumsum([0, *map(len, parts)])
    nodes["slot"][leaf_mask(nodes)] = random.integers(50, size=leaf_mask(nodes).sum())
    values, base = random.normal(size=(50, width)), random.normal(size=outputs)
    trees = make_ensemble(nodes, starts, values, np.array(ranks, dtype=np.int16), base)._replace(
        tree_weights=random.random(len(sizes)), tree_outputs=random.integers(outputs - width + 1, size=len(sizes))
    )
    check_ensemble(trees, np.array(level_counts))
    x = np.array([random.choice(np.arange(levels * 1.0) if levels else VALUES, rows) for levels in level_counts])
    x[random.random(x.shape) < missing] = np.nan
    return trees, x


def naive_leaves(trees, x):
    def leaf(root, row):
        at = root
        while root + trees.nodes[at]["left"] != at:
            at = root + trees.nodes[at]["left"] + goes_right(trees, at, x, row)
        return at

    return np.array([[leaf(root, row) for root in trees.starts[:-1]] for row in range(x.shape[1])])


def scores_at(trees, leaves):
    scores, width = np.tile(trees.base, (len(leaves), 1)), trees.values.shape[1]
    for tree, first in enumerate(trees.tree_outputs):
        scores[:, first : first + width] += (
            trees.tree_weights[tree] * trees.values[trees.nodes["slot"][leaves[:, tree]]]
        )
    return scores


@pytest.mark.parametrize(
    ("level_counts", "missing"), [([0, 0], 0), ([0, 0], 0.2), ([0, 5, 300], 0), ([0, 5, 300], 0.2), ([3, 1], 1)]
)
def test_walk_equals_the_rule(level_counts, missing):
    trees, x = random_case([1, 2, 9, 2500], level_counts, missing, width=2, outputs=3, rows=140)
    leaves = naive_leaves(trees, x)
    assert np.array_equal(find_leaves(trees, x), leaves)
    assert np.array_equal(predict(trees, x), scores_at(trees, leaves))


def test_walk_tries_surrogates():
    trees, x = random_case([40], [0, 0, 0], 0.3, rows=140)
    surrogates = np.zeros(39, dtype=SURROGATE)
    surrogates["feature"], surrogates["flipped"] = np.arange(39) % 3, np.arange(39) % 2
    helped = trees._replace(surrogates=surrogates, surrogate_starts=np.cumsum([0, *~leaf_mask(trees.nodes)]))
    assert np.array_equal(find_leaves(helped, x), naive_leaves(helped, x))
    assert not np.array_equal(find_leaves(helped, x), find_leaves(trees, x))


@pytest.mark.parametrize(("width", "outputs"), [(1, 1), (1, 3), (3, 4)])
@pytest.mark.parametrize("level_counts", [[0, 0], [0, 5, 300, 0, 0, 7, 8], [4, 40, 63], [0, 0, 0, 1, 2, 3, 64]])
@pytest.mark.parametrize(
    ("grow", "leaves", "missing"), [(random_tree, 12, 0.1), (oblivious_tree, 64, 0), (oblivious_tree, 64, 0.1)]
)
def test_bytewise_equals_the_walk_to_the_last_bit(level_counts, width, outputs, grow, leaves, missing):
    trees, x = random_case([1, 2, 256, *[leaves] * 150], level_counts, missing, width, outputs, 1234, grow)
    walked = np.tile(trees.base, (x.shape[1], 1))
    add_trees(trees, (0, len(trees.depths)), x, make_lanes(), walked)
    assert (plan_bytewise(trees, x).trees.is_tabulated.mean() > 0.5) == (grow is oblivious_tree)
    assert np.array_equal(predict(trees, x), walked)
    assert np.array_equal(predict(trees, x[:, -1:]), walked[-1:])
    assert np.array_equal(scores_at(trees, find_leaves(trees, x)), walked)


def test_bytewise_finds_the_leaves_of_a_stretch_of_trees():
    trees, x = random_case([12] * 150, [0, 5, 0], 0.1, rows=1234)
    later = {name: getattr(trees, name)[30:] for name in ("starts", "depths", "tree_weights", "tree_outputs")}
    assert plan_bytewise(trees._replace(**later), x)
    assert np.array_equal(find_leaves(trees._replace(**later), x)[:9], naive_leaves(trees, x[:, :9])[:, 30:])


@pytest.mark.parametrize(("sizes", "level_counts"), [([257, *[12] * 150], [0, 0]), ([12] * 150, [300])])
def test_bytewise_declines_too_many_leaves_or_planes(sizes, level_counts):
    assert plan_bytewise(*random_case(sizes, level_counts, 0, rows=1234)) is None
