"""Means from samples of the rows, against the means over all of them."""

import logging
from functools import cache

import numpy as np
import pandas as pd
import pytest

import treecli
from treecli.inspection import importance, permutation
from treecli.inspection.dependence import estimate, partial

ROWS = 12_000


@cache
def fitted(target="y", weight=None):
    random = np.random.default_rng(0)
    a, b, c = random.normal(size=(3, ROWS))
    y = 2 * a + 0.5 * a * b + 3 * c + random.normal(size=ROWS)
    table = pd.DataFrame({"a": a, "b": b, "c": c, "y": y, "w": random.exponential(size=ROWS) * (1 + (c > 0))})
    table["kind"] = np.array(["low", "middle", "high"])[np.digitize(y, [-2, 2])]
    return treecli.fit(table, target, features=["a", "b", "c"], weight=weight, trees=30, max_depth=3), table


@pytest.fixture
def nothing_is_cheap(monkeypatch):
    for module in (partial, permutation, importance):
        monkeypatch.setattr(module, "CHEAP_STEPS", 0)


@pytest.mark.parametrize("columns", [["a"], ["a", "b"]])
@pytest.mark.parametrize(("target", "weight"), [("y", None), ("y", "w"), ("kind", None)])
def test_a_sampled_effect_is_within_its_error_of_the_whole(nothing_is_cheap, target, weight, columns):
    model, table = fitted(target, weight)
    found, whole = (treecli.effects(model, table, columns, grid=8, rows=rows)[0].first for rows in (None, ROWS))
    assert found.used < whole.used == ROWS
    assert np.abs(found.mean - whole.mean).max() < 4 * found.error < 0.1 * np.ptp(whole.mean)
    if target == "kind":
        np.testing.assert_allclose(found.mean.sum(axis=1), 1)


def test_the_error_covers_rows_that_were_not_predicted(nothing_is_cheap, monkeypatch):
    model, table = fitted()
    usual, whole = (treecli.effects(model, table, "c", grid=8, rows=rows)[0].first for rows in (None, ROWS))
    monkeypatch.setattr(estimate, "PREDICTED_STEPS", 0)
    found = treecli.effects(model, table, "c", grid=8)[0].first
    assert found.error > usual.error
    assert np.abs(found.mean - whole.mean).max() < 4 * found.error


def test_a_sample_is_told_of_and_is_the_same_on_any_threads(nothing_is_cheap, caplog):
    model, table = fitted()
    with caplog.at_level(logging.INFO, "treecli"):
        one, three = (treecli.pdp(model, table, "a", threads=threads) for threads in (1, 3))
    pd.testing.assert_frame_equal(one, three, check_exact=True)
    assert "a: estimated from a random 512 of 12,000 rows" in caplog.text


@pytest.mark.parametrize(("rows", "options"), [(ROWS, {"rows": ROWS}), (ROWS, {"ice": True}), (5000, {})])
def test_rows_that_are_asked_for_or_few_are_all_used(nothing_is_cheap, rows, options):
    model, table = fitted()
    found = treecli.pdp(model, table[:rows], "a", grid=3, **options)
    np.testing.assert_allclose(
        found.prediction, [model.predict(table[:rows].assign(a=a)).prediction.mean() for a in found.a]
    )


def test_a_cheap_effect_uses_every_row():
    model, table = fitted()
    assert treecli.effects(model, table, "a")[0].first.used == ROWS


def test_sampled_permutation_importance_is_near_the_whole(nothing_is_cheap):
    model, table = fitted()
    rows, metric = model.read(table), model.task.metric("rmse")
    found = importance.permute_held_out(model.predictor, rows, metric, 5, 0)
    whole = permutation.increases(model.predictor, permutation.draw_shuffles(rows, 5, 0), metric).mean(axis=0)
    assert found.basis == "a random 4,000 of 12,000 held-out rows"
    np.testing.assert_allclose(found.values, whole, atol=0.06 * whole.max())


def test_a_noisier_permutation_importance_takes_more_rows(nothing_is_cheap, monkeypatch):
    model, table = fitted()
    monkeypatch.setattr(permutation, "TOLERANCE", 0.005)
    found = importance.permute_held_out(model.predictor, model.read(table), model.task.metric("rmse"), 5, 0)
    assert 4000 < int(found.basis.split()[2].replace(",", "")) < ROWS


def test_sampled_mean_shap_is_near_the_whole(nothing_is_cheap):
    model, table = fitted()
    found = importance.shap_ranking(model.predictor, model.schema, model.read(table).x, None, 0)
    whole = treecli.explain(model, table)[["a", "b", "c"]].abs().mean()
    assert found.basis.startswith("a random 1,")
    np.testing.assert_allclose(found.values, whole, atol=0.06 * whole.max())
