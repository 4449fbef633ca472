"""Published figures and known truths."""

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import DATASETS, ROOT, bundled, mixed_table
from treecli.config.resolve import resolve_config


def ebm(frame, target="y", **settings):
    return treecli.fit(frame, target, model="ebm", **settings)


def held_out(model, metric="r2"):
    assert model.assessments[0].part != "train"
    return model.assessments[0].metrics[metric]


def test_ames_terms_rank_as_published():
    config = resolve_config(ROOT / "configs" / "ames-ebm.yaml", {})
    ames = bundled("ames")[[*config.data.features, "Sale_Price"]]
    ames["random"] = np.random.default_rng(0).normal(size=len(ames))
    importance = treecli.show(ebm(ames, "Sale_Price", interactions=3), "terms").set_index("term")["importance"]
    published = {"Year_Built": 23.0, "First_Flr_SF": 15.5, "Gr_Liv_Area": 14.0, "Fireplaces": 8.3, "Garage_Area": 7.7}
    assert list(importance.index[:5]) == list(published)
    np.testing.assert_allclose(importance.iloc[:5] / 1000, list(published.values()), rtol=0.12)
    assert importance["Street"] < importance["random"] < 1500


def test_friedmans_pair_comes_first_and_its_shapes_are_recovered():
    model = ebm(DATASETS / "friedman.csv", interactions=3)
    terms, count = model.predictor.terms, len(model.schema.columns)
    assert terms[count].name(model.schema) == "x1 & x2"
    x = np.random.default_rng(0).random((count, 5000))
    scores = model.predictor.term_scores(x)[..., 0]
    shapes = {
        (0, 1, count): (10 * np.sin(np.pi * x[0] * x[1]), 0.6),
        (2,): (20 * (x[2] - 0.5) ** 2, 0.3),
        (3,): (10 * x[3], 0.3),
        (4,): (5 * x[4], 0.3),
        tuple(range(5, count)): (0, 0.2),
    }
    for positions, (truth, tolerance) in shapes.items():
        assert (scores[:, positions].sum(axis=1) - truth).std() < tolerance


def test_by_default_only_real_pairs_get_a_term():
    model = ebm(DATASETS / "friedman.csv")
    assert model.predictor.term_columns()[len(model.schema.columns) :] == [(0, 1)]


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_prediction_is_the_intercept_plus_centred_terms(classes):
    frame = mixed_table(classes=classes)
    model = ebm(frame, interactions=2)
    predictor, x = model.predictor, model.read(frame).x
    scores = predictor.term_scores(x)
    np.testing.assert_allclose(predictor.intercept + scores.sum(axis=1), predictor.scores(x), atol=1e-12)
    np.testing.assert_allclose(scores.mean(axis=0), 0, atol=1e-12)
    np.testing.assert_allclose(np.abs(scores).mean(axis=(0, 2)), [term.importance for term in predictor.terms])


def test_plain_rounds_equal_round_robin_stumps():
    frame = mixed_table().drop(columns="colour").dropna()
    x, residual = frame.drop(columns="y").to_numpy().T, (frame["y"] - frame["y"].mean()).to_numpy()
    for values in np.tile(x, (15, 1)):
        sides = [values < cut for cut in np.unique(values)[1:]]
        fits = [np.where(left, residual[left].mean(), residual[~left].mean()) for left in sides]
        residual = residual - 0.2 * max(fits, key=lambda fit: fit @ fit)
    model = ebm(frame, trees=15, learning_rate=0.2, l2=0, min_leaf=1)
    np.testing.assert_allclose(model.predict(frame)["prediction"], frame["y"] - residual, atol=1e-9)


@pytest.mark.parametrize(("classes", "metric"), [(0, "rmse"), (2, "logloss"), (5, "logloss")])
def test_the_log_of_one_bag_ends_at_the_models_own_errors(classes, metric):
    frame, valid = mixed_table(classes=classes), mixed_table(classes=classes, seed=1)
    model = ebm(frame, valid=valid, trees=20, interactions=1)
    assert len(model.log) == 40
    for assessment in model.assessments:
        assert model.log[f"{assessment.part}_{metric}"].iloc[-1] == pytest.approx(assessment.metrics[metric], 1e-5)


def test_rounds_past_the_best_are_not_used():
    frame, valid = mixed_table(), mixed_table(seed=1)
    model = ebm(frame, trees=400, early_stopping=20, learning_rate=0.5)
    assert len(model.log) < 380
    assert model.log["valid_rmse"].iloc[-1] == model.log["valid_rmse"].min() < held_out(model, "rmse")
    watched = ebm(frame, valid=valid, trees=400, early_stopping=20, learning_rate=0.5)
    assert watched.log["valid_rmse"].iloc[-1] == pytest.approx(held_out(watched, "rmse"))


@pytest.mark.parametrize("classes", [0, 2])
def test_monotone_columns_are_monotone_in_the_whole_model(classes):
    frame = mixed_table(800, classes)
    model = ebm(frame, monotone={"size": 1, "count": -1}, interactions=6)
    assert model.predictor.term_columns()[4:] == [(2, 3)]
    size, count = (np.diff(term.scores[1:, 0]) for term in model.predictor.terms[:2])
    assert size.min() >= 0 and size.sum() > 3
    assert count.max() <= 0 and count.sum() < -0.5


def test_a_monotone_term_converges_to_isotonic_regression():
    means = np.array([0.0, 2.0, 1.0, 1.0, 5.0, 3.0, 8.0])
    frame = pd.DataFrame({"x": np.repeat(np.arange(7), 10), "y": np.repeat(means, 10)})
    model = ebm(frame, task="regression", monotone={"x": 1}, trees=1500, smoothing=20, learning_rate=0.5, l2=0)
    np.testing.assert_allclose(model.predict(frame)["prediction"][::10], [0, 4 / 3, 4 / 3, 4 / 3, 4, 4, 8], atol=1e-3)


def test_missing_values_have_their_own_score():
    x = np.random.default_rng(0).random(600)
    frame = pd.DataFrame({"x": np.where(np.arange(600) < 100, np.nan, x), "y": np.where(np.arange(600) < 100, 5, x)})
    assert ebm(frame).predict(frame)["prediction"][0] == pytest.approx(5, abs=0.02)


def test_a_pair_finds_what_neither_category_shows_alone():
    random = np.random.default_rng(0)
    a, b = random.integers(0, 4, (2, 1000))
    y = (a + b) % 2 + random.normal(0, 0.1, 1000)
    frame = pd.DataFrame({"a": np.array(list("wxyz"))[a], "b": np.array(list("wxyz"))[b], "y": y})
    assert held_out(ebm(frame), "rmse") < 0.11


def test_noise_columns_cost_little_and_do_not_flatter_the_held_out_error():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.random((2300, 120))).add_prefix("x")
    frame["y"] = 6 * frame["x0"] + random.normal(size=2300)
    model = ebm(frame[:300], bags=7)
    error = model.assess(model.predict_labelled(frame[300:])).metrics["rmse"]
    assert error < 1.1
    assert held_out(model, "rmse") > 0.95 * (frame["y"] - 6 * frame["x0"])[:300].std()
