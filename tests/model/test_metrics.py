"""Metrics against values worked by hand."""

import math

import numpy as np
import pandas as pd
import pytest

import treecli
from treecli.data.schema import LossMetric, Target
from treecli.model import metrics
from treecli.model.tasks import task_of

Y, FITTED, EVEN = np.array([3, -0.5, 2, 7]), np.array([[2.5], [0.0], [2], [8]]), np.ones(4)
EVENTS, CHANCES = np.array([0.0, 0, 1, 1]), np.array([[0.9, 0.1], [0.6, 0.4], [0.65, 0.35], [0.2, 0.8]])


def test_regression_metrics():
    found = task_of(Target("y", "regression")).score(Y, FITTED, EVEN)
    assert found == pytest.approx({"rmse": math.sqrt(1.5 / 4), "mae": 0.5, "r2": 1 - 1.5 / 29.1875})


def test_metrics_of_two_classes():
    found = task_of(Target("y", "classification", ("a", "b"))).score(EVENTS, CHANCES, EVEN)
    logloss = -math.log(0.9 * 0.6 * 0.35 * 0.8) / 4
    assert found == pytest.approx({"logloss": logloss, "accuracy": 0.75, "auc": 0.75, "brier": 0.6325 / 4})


def test_auc_is_the_share_of_pairs_in_order_with_ties_as_halves():
    random = np.random.default_rng(0)
    y, chances, weight = random.integers(0, 3, 60), random.integers(0, 5, (60, 3)) / 4, random.random(60)
    areas = []
    for event in range(3):
        own, other = y == event, y != event
        wins = (np.sign(np.subtract.outer(chances[own, event], chances[other, event])) + 1) / 2
        areas.append(np.average(wins, weights=np.outer(weight[own], weight[other])))
    assert metrics.auc(y, chances, weight) == pytest.approx(np.mean(areas))


def test_pinball_and_deviances():
    assert metrics.pinball(Y, FITTED, EVEN, 0.9) == pytest.approx((0.9 * 0.5 + 0.1 * 0.5 + 0.1 * 1) / 4)
    y, mean, even = np.array([1.0, 4.0]), np.array([[4.0], [1.0]]), np.ones(2)
    assert metrics.deviance(y, mean, even, 1) == pytest.approx(3 * math.log(4))
    assert metrics.deviance(y, mean, even, 2) == pytest.approx(2.25)
    assert metrics.deviance(y, mean, even, 1.5) == pytest.approx(3)  # 4 (√y - √m)² / √m is 2, then 4
    assert metrics.deviance(np.zeros(2), mean, even, 1) == pytest.approx(5)


@pytest.mark.parametrize(
    ("target", "y", "predicted"),
    [
        (Target("y", "regression", loss_metric=LossMetric("pinball", 0.2)), Y, FITTED),
        (Target("y", "classification", ("a", "b")), EVENTS, CHANCES),
    ],
)
def test_a_weight_counts_as_repeats(target, y, predicted):
    repeats = np.array([1, 3, 2, 1])
    repeated = task_of(target).score(y.repeat(repeats), predicted.repeat(repeats, axis=0), np.ones(7))
    assert task_of(target).score(y, predicted, repeats.astype(float)) == pytest.approx(repeated)


def test_a_log_target_is_scored_on_both_scales():
    y, predicted = np.log([1, 100]), np.log([[10], [10]])
    found = task_of(Target("y", "regression", transform="log")).score(y, predicted, np.ones(2))
    assert next(iter(found)) == "log_rmse"
    assert (found["log_rmse"], found["mae"]) == pytest.approx((math.log(10), 49.5))


def test_a_quantile_model_is_judged_by_its_own_loss(tmp_path):
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"x": random.random(600)}).assign(y=lambda f: f.x + random.normal(size=600))
    settings = {"loss": "quantile", "quantile": 0.9, "trees": 30, "max_depth": 2}
    result = treecli.cv(frame, "y", model="linear,gbm", **settings)
    assert result.ranking[["model", "metric"]].to_numpy().tolist() == [["gbm", "pinball"], ["linear", "pinball"]]
    assert result.summary.query("metric == 'rmse'")["mean"].is_monotonic_decreasing  # which would say the opposite
    treecli.fit(frame, "y", **settings).save(tmp_path / "model")
    model = treecli.load(tmp_path / "model")
    misses = frame.y - model.predict(frame).prediction
    assert model.evaluate(frame).iloc[0].tolist() == [
        "pinball",
        pytest.approx(np.maximum(0.9 * misses, -0.1 * misses).mean()),
    ]
