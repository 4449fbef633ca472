"""cart against rpart's stored results; tests/fixtures/rpart/make.R makes them."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import FIXTURES, ROOT

FOLDER = FIXTURES / "rpart"
CASES = json.loads((FOLDER / "cases.json").read_text())
STORED = json.loads((FOLDER / "rpart.json").read_text())
CLOSE = {"rtol": 1e-8, "atol": 1e-10}  # the fixture keeps eleven digits

pytestmark = pytest.mark.parametrize("name", CASES)


def prepared(case):
    table = pd.read_csv(ROOT / case["path"], keep_default_na=False, na_values=[""])
    table = table.dropna(subset=case["target"]).reset_index(drop=True)
    weight = case.get("weight")
    features = case.get("features") or [name for name in table if name not in (case["target"], weight)]
    position = np.arange(len(table))
    for k, name in enumerate(features if case.get("blanks") else (), 1):
        table[name] = table[name].mask((position * 7 + k * k) % 23 < 2)
    weights = 1 if weight is None else 0.5 + (position * 37) % 101 / 40 if weight == "made" else table[weight]
    table = table[[*features, case["target"]]].assign(weight=weights, fold=(position // 5 + position) % 10)
    return table[position % 5 != 4], table[position % 5 == 4].head(120)


@cache
def fitted(name):
    case = CASES[name]
    train, test = prepared(case)
    control = {key.replace("maxsurrogate", "surrogates"): value for key, value in case.get("control", {}).items()}
    settings = {"weight": "weight", "fold_column": "fold", "criterion": case.get("criterion"), **control}
    model = treecli.fit(train, case["target"], model="cart", threads=1, **settings)
    return model, model.predictor.tables(model.schema), test


def test_nodes(name):
    ours, theirs = fitted(name)[1]["nodes"], pd.DataFrame(STORED[name]["nodes"])
    assert list(ours["node"]) == list(theirs["node"])
    np.testing.assert_allclose(ours[list(theirs)], theirs, **CLOSE)


def test_cp_table(name):
    np.testing.assert_allclose(fitted(name)[1]["cp"].iloc[:, :3], np.array(STORED[name]["cp"])[:, :3], **CLOSE)


def test_cross_validated_errors(name):
    np.testing.assert_allclose(fitted(name)[1]["cp"].iloc[:, 3:], np.array(STORED[name]["cp"])[:, 3:], **CLOSE)


@pytest.mark.parametrize("role", ["primary", "competitor", "surrogate"])
def test_splits(name, role):
    model, tables, _ = fitted(name)
    ours, theirs = (table[table["role"] == role] for table in (tables["splits"], pd.DataFrame(STORED[name]["splits"])))
    assert ours[["node", "feature"]].values.tolist() == theirs[["node", "feature"]].values.tolist()
    if role == "surrogate":
        columns = {"routed": "count", "agreement": "improve", "adjusted": "adjusted"}
    else:
        columns = {"n": "count", "improvement" if model.schema.class_count else "share": "improve"}
    np.testing.assert_allclose(ours[list(columns)].astype(float), theirs[list(columns.values())], **CLOSE)
    for rule, first, threshold in zip(ours["rule"], theirs["first"], theirs["threshold"], strict=True):
        _, sign, rest = rule.split(" ", 2)
        if sign == "in":
            assert set(rest[1:-1].split(", ")) == set(first.split(", "))
        else:
            assert (sign[0], float(rest)) == (first, pytest.approx(threshold, rel=1e-10))


def test_importance(name):
    model = fitted(name)[0]
    theirs = [STORED[name]["importance"].get(column, 0) for column in model.schema.names]
    np.testing.assert_allclose(model.predictor.importances()["impurity"], theirs, **CLOSE)


def test_predictions_of_new_rows(name):
    model, _, test = fitted(name)
    ours = model.predict(test).filter(regex="^p_" if model.schema.class_count else "prediction")
    np.testing.assert_allclose(ours, STORED[name]["predicted"], **CLOSE)
