"""The kernels against boosting written in the plainest way, in floating point and without histograms."""

import numpy as np
import pandas as pd
import pytest

import treecli

L2, RATE, MIN_LEAF, DEPTH, ROUNDS = 2.0, 0.5, 5, 3, 3


def score(gradient, hessian):
    return gradient.sum() ** 2 / (hessian.sum() + L2)


def candidates(values, is_category, gradient, hessian):
    """Every allowed way of sending some of these rows left."""
    if is_category:
        codes = np.nan_to_num(values, nan=-1)
        levels = sorted(
            set(codes), key=lambda level: gradient[codes == level].sum() / (hessian[codes == level].sum() + L2)
        )
        return [np.isin(codes, levels[:count]) for count in range(1, len(levels))]
    below = [values < cut for cut in np.unique(values[~np.isnan(values)])]
    return below + [left | np.isnan(values) for left in below]


def gain(left, gradient, hessian):
    if min(left.sum(), (~left).sum()) < MIN_LEAF:
        return 0
    return score(gradient[left], hessian[left]) + score(gradient[~left], hessian[~left]) - score(gradient, hessian)


def tree(x, categories, gradient, hessian, depth):
    """Each row's leaf value."""
    splits = [left for c in range(x.shape[1]) for left in candidates(x[:, c], c in categories, gradient, hessian)]
    left = max(splits, key=lambda left: gain(left, gradient, hessian), default=None) if depth else None
    if left is None or gain(left, gradient, hessian) <= 1e-9:
        return np.full(len(x), -gradient.sum() / (hessian.sum() + L2))
    values = np.empty(len(x))
    for side in (left, ~left):
        values[side] = tree(x[side], categories, gradient[side], hessian[side], depth - 1)
    return values


def oblivious_tree(x, categories, gradient, hessian, depth):
    groups = [np.ones(len(x), dtype=bool)]
    splits = [left for values in x.T for left in candidates(values, False, gradient, hessian)]
    for _ in range(depth):
        gains = np.array([[max(gain(s[g], gradient[g], hessian[g]), 0) for g in groups] for s in splits])
        best = gains.sum(axis=1).argmax()
        halves = [
            [g & splits[best], g & ~splits[best]] if own else [g] for g, own in zip(groups, gains[best], strict=True)
        ]
        groups = [half for pair in halves for half in pair]
    return sum(g * -gradient[g].sum() / (hessian[g].sum() + L2) for g in groups)


def naive_boosting(x, categories, y, weight, is_logistic, grow=tree):
    scores = np.full(len(y), 0.0 if is_logistic else 0.5)
    for _ in range(ROUNDS):
        mean = 1 / (1 + np.exp(-scores)) if is_logistic else scores
        hessian = mean * (1 - mean) if is_logistic else 1
        scores = scores + RATE * grow(x, categories, weight * (mean - y), weight * hessian, DEPTH)
    return 1 / (1 + np.exp(-scores)) if is_logistic else scores


def random_table(rows, sparse_columns, seed):
    random = np.random.default_rng(seed)
    dense = random.integers(0, 9, (rows, 4)).astype(float)
    x = np.hstack(
        [dense, random.integers(1, 3, (rows, sparse_columns)) * (random.random((rows, sparse_columns)) < 0.1)]
    )
    y = np.sin(x[:, 0]) + x[:, 1] * (x[:, 2] > 3) / 4 + x[:, 3] % 3 + 2 * x[:, -1] + random.normal(size=rows)
    x[:, 1:4][random.random((rows, 3)) < 0.15] = np.nan
    return x, y, random.uniform(1, 3, rows)


def fast_boosting(x, categories, y, weight, **settings):
    frame = pd.DataFrame(x).add_prefix("x").assign(y=y, w=weight)
    settings |= {"trees": ROUNDS, "max_depth": DEPTH, "l2": L2, "learning_rate": RATE, "min_leaf": MIN_LEAF}
    model = treecli.fit(
        frame,
        "y",
        weight="w",
        categorical=[f"x{c}" for c in categories],
        min_child_weight=0,
        base_score=0.5,
        **settings,
    )
    return model.predict(frame).iloc[:, -1]


# Between them the sizes reach wide and packed cells, sparse columns, and teams that share rows or columns.
@pytest.mark.parametrize(("rows", "sparse_columns"), [(300, 0), (2000, 16), (32_000, 0)])
@pytest.mark.parametrize("kind", ["squared", "weighted", "logistic"])
def test_depthwise(rows, sparse_columns, kind):
    x, y, weight = random_table(rows, sparse_columns, seed=rows)
    y = (y + np.random.default_rng(1).logistic(size=rows) > np.median(y)) * 1.0 if kind == "logistic" else y
    weight = np.ones(rows) if kind == "squared" else weight
    expected = naive_boosting(x, {3}, y, weight, kind == "logistic")
    is_rounded = rows > 20_000 and kind != "squared"  # packed gradients keep about four digits
    np.testing.assert_allclose(fast_boosting(x, {3}, y, weight, threads=2), expected, atol=1e-3 if is_rounded else 1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_oblivious(seed):
    x, y, weight = random_table(400, 0, seed)
    expected = naive_boosting(x, set(), y, weight, False, oblivious_tree)
    np.testing.assert_allclose(fast_boosting(x, set(), y, weight, growth="oblivious"), expected, atol=1e-7)
