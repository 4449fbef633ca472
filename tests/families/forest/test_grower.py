"""Every node that the grower makes, against a brute-force search."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from tests.support import encoded
from treecli.families.forest.bags import tree_seeds
from treecli.families.forest.grower import Grower, prepare
from treecli.families.forest.state import EXACT_ROWS, FEWEST_CELLS, MOST_CELLS, TreeLimits
from treecli.trees.checks import check_ensemble
from treecli.trees.ensemble import goes_right, leaf_mask
from treecli.trees.predict import predict


def table(rows, classes, seed=0, columns=11):
    random = np.random.default_rng(seed)
    x = random.normal(size=(columns, rows))
    y = x[0] + x[1] * x[2] + np.sin(3 * x[3]) + random.normal(size=rows) / 2
    x[1], x[2], x[4] = x[1].round(), np.maximum(x[2], 0), x[4] > 1
    x[[0, 3]] = np.where(random.random((2, rows)) < 0.2, np.nan, x[[0, 3]])
    x[3, :6] = [np.inf, -np.inf] * 3
    frame = pd.DataFrame(x.T).add_prefix("x")
    return encoded(frame.assign(y=pd.qcut(y, classes, labels=list("abcde")[:classes]) if classes else y), "y")


def grow(data, limits, counts=None, weight=None):
    counts = np.ones(len(data)) if counts is None else counts
    weight = data.weight if weight is None else weight
    grown = Grower(prepare(data, None), limits).grow(
        counts.astype(np.uint32)[None], weight, tree_seeds(1, "", range(1))
    )
    check_ensemble(grown.ensemble, data.schema.level_counts)
    return grown


def responses(data):
    classes = data.schema.class_count
    return np.eye(classes)[data.y.astype(int)] if classes else data.y[:, None]


def impurity(y, weight):
    return (weight @ (y - np.average(y, axis=0, weights=weight)) ** 2).sum()


def entropy(y, weight):
    shares = np.average(y, axis=0, weights=weight)
    return -weight.sum() * (shares * np.log(np.where(shares > 0, shares, 1))).sum()


def gains_of(y, weight, lefts):
    """For each row of `lefts[cut, row]`."""
    left, total = lefts @ (weight[:, None] * y), weight @ y
    scores = (left**2).sum(axis=1) / (lefts @ weight) + ((total - left) ** 2).sum(axis=1) / (~lefts @ weight)
    return scores - (total**2).sum() / weight.sum()


def naive_cuts(codes):
    present = codes[codes > 0]
    limits = np.unique(codes)
    if len(codes) > EXACT_ROWS and len(present):
        step = np.ptp(present) // np.clip(len(codes), FEWEST_CELLS, MOST_CELLS) + 1
        limits = np.arange(present.min() - 1, present.max(), step)
    lefts = codes <= limits[:, None]
    return np.vstack([lefts, lefts & (codes > 0)])


@pytest.mark.parametrize(
    ("classes", "min_leaf", "measure"), [*product([0, 2, 5], [1, 4], [impurity]), (2, 1, entropy), (5, 4, entropy)]
)
def test_each_node_takes_the_best_cut_and_each_leaf_its_mean(classes, min_leaf, measure):
    data, random = table(500, classes), np.random.default_rng(1)
    counts, own = random.poisson(1.0, len(data)), random.uniform(0.1, 3, len(data))
    trees, reported = grow(data, TreeLimits(len(data.x), 9, min_leaf, 99, 0, measure is entropy), counts, own)
    codes, y, weight = prepare(data, None).table.bins.codes.astype(int), responses(data), counts * own / own.mean()
    waiting, gains = [(0, np.flatnonzero(counts))], np.zeros(len(data.x))
    for index, rows in waiting:
        node = trees.nodes[index]
        assert node["cover"] == pytest.approx(weight[rows].sum(), rel=1e-6)
        lefts = np.vstack([naive_cuts(column[rows]) for column in codes])
        lefts = lefts[np.minimum(lefts @ counts[rows], ~lefts @ counts[rows]) >= min_leaf]
        can_split = len(lefts) and counts[rows].sum() >= 9 and np.ptp(data.y[rows]) > 0
        assert (node["left"] != index) == bool(can_split)
        if not can_split:
            assert trees.values[node["slot"]] == pytest.approx(np.average(y[rows], axis=0, weights=weight[rows]))
            continue
        left = ~np.array([goes_right(trees, index, data.x, row) for row in rows])
        gain, *others = (
            measure(y[rows], weight[rows]) - sum(measure(y[side], weight[side]) for side in (rows[cut], rows[~cut]))
            for cut in [left, *(lefts if measure is entropy else [])]
        )
        assert gain == pytest.approx(max(others or gains_of(y[rows], weight[rows], lefts)), abs=1e-9)
        gains[node["feature"]] += gain
        waiting += [(node["left"], rows[left]), (node["left"] + 1, rows[~left])]
    assert len(waiting) == len(trees.nodes) > 50
    assert reported == pytest.approx(gains)


@pytest.mark.parametrize("classes", [0, 2])
def test_a_stump_finds_the_best_subset_of_levels(classes):
    random = np.random.default_rng(2)
    level = random.integers(0, 8, 300)
    y = random.normal(size=8)[level] + random.normal(size=300)
    data = encoded(pd.DataFrame({"c": np.array(list("abcdefgh"))[level], "y": y > 0 if classes else y}), "y")
    subsets = np.array(list(product([False, True], repeat=8)))[1:-1]
    best = gains_of(responses(data), data.weight, subsets[:, data.x[0].astype(int)]).max()
    assert grow(data, TreeLimits(1, 2, 1, 1, 0)).gains[0] == pytest.approx(best)


def test_max_leaves_makes_the_best_splits_first():
    data = table(300, 0)
    whole = grow(data, TreeLimits(len(data.x), 2, 1, 99, 0)).ensemble
    nodes, reach = whole.nodes, {0: np.arange(len(data))}

    def gain(index):
        rows, left = reach[index], int(nodes[index]["left"])
        if left == index:
            return -1
        right = np.array([goes_right(whole, index, data.x, row) for row in rows])
        reach[left], reach[left + 1] = rows[~right], rows[right]
        return gains_of(data.y[rows, None], data.weight[rows], right[None])[0]

    frontier, total = {0: gain(0)}, 0.0
    for leaves in range(2, 25):
        best = max(frontier, key=frontier.get)
        total += frontier.pop(best)
        frontier |= {child: gain(child) for child in int(nodes[best]["left"]) + np.arange(2)}
        limited = grow(data, TreeLimits(len(data.x), 2, 1, 99, leaves))
        assert leaf_mask(limited.ensemble.nodes).sum() == leaves
        assert limited.gains.sum() == pytest.approx(total)


@pytest.mark.parametrize(("idle", "least", "most"), [(19, 3, 10), (20, 339, 340)])
def test_past_idle_columns_only_a_root_or_a_wide_table_draws_again(idle, least, most):
    random = np.random.default_rng(3)
    x = np.hstack([random.random((200, 1)), np.eye(200)[:, :idle]])
    data = encoded(pd.DataFrame(x).add_prefix("x").assign(y=random.normal(size=200)), "y")
    in_bag = np.arange(200) >= 30  # where only the first column varies
    assert least <= len(grow(data, TreeLimits(1, 2, 1, 999, 0), in_bag).ensemble.nodes) < most
    assert predict(grow(data, TreeLimits(31, 2, 1, 999, 0)).ensemble, data.x)[:, 0] == pytest.approx(data.y)


def test_pure_leaves_share_their_values():
    trees = grow(table(400, 5), TreeLimits(3, 2, 1, 99, 0)).ensemble
    assert len(trees.values) == 5 < leaf_mask(trees.nodes).sum()


def test_a_tree_too_large_for_one_call_is_resumed():
    random = np.random.default_rng(4)
    data = encoded(pd.DataFrame(random.random((8000, 401))).add_prefix("x"), "x0")
    trees = grow(data, TreeLimits(400, 2, 1, 999, 0)).ensemble
    assert predict(trees, data.x)[:, 0] == pytest.approx(data.y)
