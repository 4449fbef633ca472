"""The kernels' best splits against trying every split."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import treecli

TASKS = [("squared", 0), *product(["gini", "entropy", "misclassification"], [2, 4])]


def impurity(criterion, y, weight):
    if criterion == "squared":
        return (weight * (y - np.average(y, weights=weight)) ** 2).sum()
    shares = np.bincount(y, weight) / weight.sum()
    shares = shares[shares > 0]
    each = {"gini": 1 - shares @ shares, "entropy": -shares @ np.log(shares), "misclassification": 1 - shares.max()}
    return weight.sum() * each[criterion]


def best_gain(criterion, column, y, weight, min_leaf):
    known = column.notna().to_numpy()
    values, y, weight = column[known], y[known], weight[known]
    distinct = sorted(set(values))
    if pd.api.types.is_numeric_dtype(column):
        sides = [values.to_numpy() < cut for cut in distinct[1:]]
    else:
        codes = pd.Categorical(values).codes
        sides = [(subset >> codes.astype(int)) & 1 == 1 for subset in range(1, 2 ** (len(distinct) - 1))]
    after = [
        impurity(criterion, y[left], weight[left]) + impurity(criterion, y[~left], weight[~left])
        for left in sides
        if min(left.sum(), (~left).sum()) >= min_leaf
    ]
    return impurity(criterion, y, weight) - min(after)


def root_gains(table, y, weight, criterion, min_leaf):
    labels = y if criterion == "squared" else np.array(list("abcd"))[y]
    risk = None if criterion == "squared" else "brier"
    settings = {"criterion": criterion, "risk": risk, "min_leaf": min_leaf, "max_depth": 1, "cp": 0, "xval": 0}
    model = treecli.fit(table.assign(y=labels, w=weight), "y", model="cart", weight="w", **settings)
    return treecli.show(model, "splits").query("role != 'surrogate'").set_index("feature")["improvement"]


@pytest.mark.parametrize(("criterion", "classes"), TASKS)
@pytest.mark.parametrize(("weighted", "rows"), [(False, 60), (True, 60), (False, 330), (True, 330)])
def test_every_column_gets_its_best_split(criterion, classes, weighted, rows):
    random = np.random.default_rng(rows + classes)
    table = pd.DataFrame(
        {
            "smooth": random.normal(size=rows),
            "stepped": random.integers(0, 7, rows) * 1.0,
            "noise": random.random(rows).round(2),
            "level": random.choice(list("pqrstu"), rows),
        }
    )
    signal = table["smooth"] + table["stepped"] / 3 + table["level"].isin(["p", "s"]) + random.normal(size=rows)
    y = pd.qcut(signal, classes, labels=False).to_numpy() if classes else signal.to_numpy()
    table = table.mask(random.random(table.shape) < 0.1).fillna({"noise": 0.5})
    weight = random.lognormal(size=rows) if weighted else np.ones(rows)
    found = root_gains(table, y, weight, criterion, min_leaf=3).reindex(table.columns, fill_value=0)
    expected = [best_gain(criterion, table[name], y, weight, 3) for name in table]
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("levels", [17, 60, 300, 5000])
def test_many_levels_of_three_classes_are_parted_without_enumeration(levels):
    random = np.random.default_rng(levels)
    classes, codes = random.integers(0, 3, levels), np.arange(8 * levels) % levels
    table = pd.DataFrame({"code": [f"c{code}" for code in codes], "y": np.array(list("abc"))[classes[codes]]})
    model = treecli.fit(table, "y", model="cart", xval=3)
    assert len(model.predictor.trees.values) == 3
    assert list(model.predict(table)["prediction"]) == list(table["y"])


def test_levels_beyond_enumeration_can_part_two_classes_from_two():
    codes = np.arange(800) % 40
    y = codes % 4
    table = pd.DataFrame({"code": [f"c{code}" for code in codes]})
    gain = root_gains(table, y, np.ones(800), "entropy", min_leaf=1)["code"]
    assert gain == pytest.approx(800 * np.log(2))  # no ordering by one class's share holds this split
