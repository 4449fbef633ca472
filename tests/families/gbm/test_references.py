"""gbm against XGBoost's stored output and published figures."""

import json

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import FIXTURES, ROOT

STORED = json.loads((FIXTURES / "xgboost/predictions.json").read_text())
TABLE = pd.read_csv(FIXTURES / "xgboost/table.csv")
COMMON = {"features": list("abcd"), "trees": 12, "learning_rate": 0.3, "max_depth": 4, "min_child_weight": 5}


@pytest.mark.parametrize(
    ("case", "target", "settings"),
    [
        ("squared", "amount", {"base_score": 0.5}),
        ("penalised", "amount", {"base_score": 0.5, "l1": 2, "l2": 8}),
        ("leafwise", "amount", {"base_score": 0.5, "growth": "leafwise", "max_leaves": 7}),
        ("weighted", "amount", {"base_score": 0.5, "weight": "weight"}),
        ("logistic", "event", {"base_score": 0.5}),
        ("softmax", "kind", {"task": "classification"}),
    ],
)
def test_predictions_equal_xgboosts(case, target, settings):
    predicted = treecli.fit(TABLE, target, **COMMON, **settings).predict(TABLE).iloc[:, -1]
    np.testing.assert_allclose(predicted, STORED[case], atol=2e-5)  # XGBoost works in single precision


def test_importances_equal_xgboosts():
    ours = treecli.fit(TABLE, "amount", **COMMON, base_score=0.5).predictor.importances()
    assert list(ours) == ["gain", "cover", "frequency"]
    for shares, totals in zip(ours.values(), STORED["importance"], strict=True):
        np.testing.assert_allclose(shares, np.divide(totals, sum(totals)), atol=1e-5)


def test_published_slid_log():
    model = treecli.fit(config=ROOT / "configs/slid-gbm.yaml")
    published = [1.557, 1.129, 0.841, 0.654, 0.540, 0.471, 0.434, 0.414, 0.402, 0.396]
    np.testing.assert_allclose(model.log["train_rmse"], published, rtol=0.01)


def test_published_ames_log():
    log = treecli.fit(config=ROOT / "configs/ames-gbm.yaml").log.set_index("round")["train_rmse"]
    assert 150_000 <= log[1] <= 152_400
    assert 25_100 <= log[10] <= 26_400
    assert 17_500 <= log[24] <= 18_800
