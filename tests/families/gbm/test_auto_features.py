"""The default gbm's own features: what they find, and what they must not disturb."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import encoded, mixed_table
from treecli.config.families.ebm import Ebm
from treecli.config.families.gbm import Gbm
from treecli.families.base import fit_family
from treecli.families.gbm.additive import BINS, as_trees
from treecli.families.gbm.objective import make_objective
from treecli.families.training import Training
from treecli.features.crosses import Cross
from treecli.trees.checks import check_ensemble
from treecli.trees.predict import predict


def table(truth, rows=800, seed=0):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.lognormal(0, 1, (rows, 6)), columns=["a", "b", "c", "d", "e", "noise"])
    shop, item = random.integers(0, 12, (2, rows))
    signal = {
        "ratio": 2 * np.sin(3 * np.log(x.a / x.b)),
        "cross": np.random.default_rng(9).normal(0, 1.5, (12, 12))[shop, item],
        "sum": 3 * np.sin(np.log(x).iloc[:, :4].sum(axis=1)),
    }[truth]
    x = np.log(x) if truth == "sum" else x
    return x.assign(shop=[f"s{k}" for k in shop], item=[f"i{k}" for k in item], y=signal + random.normal(0, 0.2, rows))


@cache
def fitted(truth):
    return treecli.fit(table(truth), "y")


def error(model, truth):
    return model.evaluate(table(truth, 3000, seed=1)).set_index("metric").value["rmse"]


@pytest.mark.parametrize(
    ("truth", "kind", "columns"),
    [("ratio", "arithmetic", {"a", "b"}), ("cross", "cross", {"shop", "item"}), ("sum", "rotation", set("abcd"))],
)
def test_it_finds_what_trees_miss_and_names_it(truth, kind, columns):
    model = fitted(truth)
    assert error(model, truth) < 0.85 * error(treecli.fit(table(truth), "y", auto_features=False), truth)
    best = treecli.show(model, "features").iloc[0]
    assert best.kind == kind and columns <= set(best["columns"].split(", "))


@pytest.mark.parametrize("method", ["own", "shap", "permutation"])
@pytest.mark.parametrize("truth", ["ratio", "cross", "sum"])
def test_a_useless_column_gets_no_credit(truth, method):
    ranking = treecli.importance(fitted(truth), table(truth, 300, seed=2), method=method)
    values = ranking.set_index("feature").importance
    assert sorted(values.index) == sorted(table(truth).columns[:-1])
    assert values["noise"] < 0.08 * values.max()


def test_effects_are_of_the_users_columns():
    model, rows = fitted("ratio"), table("ratio", 40, seed=3)
    curve = treecli.pdp(model, rows, "a", values=[0.5, 2.0])
    expected = [model.predict(rows.assign(a=value)).prediction.mean() for value in (0.5, 2.0)]
    np.testing.assert_allclose(curve.prediction, expected)
    parts = treecli.explain(model, rows)
    assert list(parts) == ["base", *rows.columns[:-1], "prediction"]
    np.testing.assert_allclose(parts.iloc[:, :-1].sum(axis=1), model.predict(rows).prediction, atol=1e-9)


@pytest.mark.parametrize("settings", [{"trees": 20}, {"auto_features": False}, {"interactions": 0}, {"max_depth": 1}])
def test_these_settings_make_no_features(settings):
    assert treecli.show(treecli.fit(table("ratio", 200), "y", **settings), "features").empty


def test_monotone_holds_for_every_row_beside_features():
    frame = table("ratio", 400).assign(y=lambda rows: rows.y + np.log(rows.c * rows.d))
    model, rows = treecli.fit(frame, "y", monotone={"c": 1}), table("ratio", 200, seed=4)
    assert len(treecli.show(model, "features"))
    curves = [model.predict(rows.assign(c=value)).prediction for value in np.geomspace(0.05, 20, 25)]
    assert (np.diff(curves, axis=0) >= -1e-12).all() and np.mean(curves[-1] - curves[0]) > 1


@pytest.mark.parametrize("classes", [0, 3])
def test_the_model_is_the_same_at_any_thread_count_and_after_saving(classes, tmp_path):
    frame = mixed_table(300, classes)
    for threads in 1, 3:
        treecli.fit(frame, "y", threads=threads).save(tmp_path / str(threads))
    assert (tmp_path / "1").read_bytes() == (tmp_path / "3").read_bytes()
    assert len(treecli.show(tmp_path / "1", "features"))


def test_blanks_zeros_and_extremes_give_finite_predictions():
    frame, odd = table("ratio", 300), [np.nan, 0.0, np.inf, -np.inf, 1e308, -1e308, 5e-324]
    for shift, name in enumerate("abc"):
        frame.loc[shift * 3 : shift * 3 + 6, name] = odd
    rows = frame.sample(7, random_state=0).assign(a=odd, b=odd[::-1], d=odd, shop="new")
    for model in treecli.fit(frame, "y"), fitted("ratio"):
        assert np.isfinite(model.predict(rows).prediction).all()
        assert np.isfinite(treecli.explain(model, rows)).all(axis=None)


def test_no_wide_cross_keeps_a_lone_row():
    random = np.random.default_rng(0)
    answers = random.integers(0, 3, (120, 7))[person := random.integers(0, 120, 500)]
    frame = pd.DataFrame(answers).add_prefix("q").assign(y=random.normal(size=120)[person] + random.normal(0, 0.3, 500))
    model = treecli.fit(frame, "y")
    x = model.read(frame).x
    wide = [each for each in model.predictor.stage.transformers if isinstance(each, Cross) and len(each.inputs) > 3]
    assert wide
    for cross in wide:
        assert pd.Series(cross.transform(x[list(cross.inputs)], None)[0]).value_counts().min() >= 2


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_additive_trees_equal_the_terms_that_they_are_made_of(classes):
    data = encoded(mixed_table(300, classes), "y")
    ebm = fit_family(Training(data, 0), Ebm(bags=1, interactions=0, max_bins=BINS)).predictor
    trees, _ = as_trees(ebm, objective := make_objective(data, Gbm()))
    check_ensemble(trees, data.schema.level_counts)
    np.testing.assert_allclose(predict(trees, data.x) * objective.unit + objective.base, ebm.scores(data.x), atol=1e-9)
