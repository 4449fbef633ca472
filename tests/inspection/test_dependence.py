import numpy as np
import pandas as pd
import pytest

import treecli
from tests.inspection.fitted import EVERY, fitted
from tests.support import bundled, mixed_table
from treecli.inspection.dependence.partial import cluster_curves


def overwritten(model, frame, names, table):
    """[point, row, output]: `predict` with the columns set to each line of the table in turn."""
    copies = [frame.assign(**{name: line[name] for name in names}) for _, line in table.iterrows()]
    predicted = model.predict(pd.concat(copies, ignore_index=True)).filter(
        regex="^p_" if model.schema.class_count else "^prediction"
    )
    return predicted.to_numpy().reshape(len(table), len(frame), -1)


def assert_is_mean_of_predictions(model, frame, names, **options):
    table = treecli.pdp(model, frame, names, **options)
    expected = np.average(overwritten(model, frame, names, table), axis=1, weights=frame.get("w"))
    np.testing.assert_allclose(table.filter(regex="^p_|^prediction$"), expected, rtol=1e-9, atol=1e-12)
    return table


@pytest.mark.parametrize(("family", "classes"), EVERY)
def test_equals_overwriting_and_averaging_predict(family, classes):
    model, frame = fitted(family, classes)
    for names in (["size"], ["colour"], ["count", "size"], ["colour", "count"]):
        assert_is_mean_of_predictions(model, frame[:80], names, grid=6, blanks=True)


@pytest.mark.parametrize("family", ["gbm", "adaboost", "ebm", "bart"])
def test_each_rows_curve_is_its_predictions(family):
    model, frame = fitted(family)
    (effect,) = treecli.effects(model, frame, "size", grid=5, ice=True)
    expected = overwritten(model, frame, ["size"], effect.table)[:, :, 0].T
    np.testing.assert_allclose(effect.ice.prediction, expected.ravel(), atol=1e-12)
    assert list(effect.ice.row.unique()) == list(range(1, len(frame) + 1))


def test_long_grids_in_any_order():
    model, frame = fitted("forest", 3)
    values = np.random.default_rng(0).normal(size=140)
    table = assert_is_mean_of_predictions(model, frame[:20], ["size"], values=values)
    assert list(table["size"]) == list(values)
    assert_is_mean_of_predictions(model, frame[:3], ["size", "colour"], values=[values[:70], ["red", "blue"]])
    assert_is_mean_of_predictions(model, frame[:3], ["colour", "size"], values=[["red", "blue"], values[:70]])


@pytest.mark.parametrize("family", ["gbm", "bart"])
def test_a_log_target_is_averaged_in_its_own_units(family):
    frame = mixed_table(150).assign(y=lambda table: np.exp(table.y / 3))
    short = {"chains": 1, "burn": 10, "draws": 10} if family == "bart" else {}
    model = treecli.fit(frame, "y", model=family, transform="log", trees=10, **short)
    assert_is_mean_of_predictions(model, frame, ["size"], grid=4)


def test_each_row_keeps_its_offset():
    frame = mixed_table(200).assign(y=lambda table: np.exp(table.y / 4).round(), exposure=np.linspace(-1, 1, 200))
    model = treecli.fit(frame, "y", loss="poisson", offset="exposure", trees=10)
    assert_is_mean_of_predictions(model, frame, ["count"])


def test_correlated_columns_are_averaged_over_all_rows():
    random = np.random.default_rng(0)
    first = random.normal(size=300)
    frame = pd.DataFrame({"a": first, "b": first + random.normal(0, 0.2, 300)}).eval("y = a * b + a")
    assert_is_mean_of_predictions(treecli.fit(frame, "y", trees=20), frame, ["a"], grid=8)


def test_grids_hold_values_that_occur():
    model, frame = fitted("gbm")
    assert list(treecli.pdp(model, frame, "count")["count"]) == [0, 1, 2, 3, 4, 5]
    assert set(treecli.pdp(model, frame, "colour").colour) == set(frame.colour.dropna())
    sizes = treecli.pdp(model, frame, "size", grid=17)["size"]
    assert len(sizes) == sizes.nunique() == 17 and sizes.is_monotonic_increasing and sizes.isin(frame["size"]).all()


def test_rows_need_no_target_and_those_of_weight_zero_do_not_count():
    model, frame = fitted("gbm")
    extreme = frame[:10].assign(size=1e9, w=0)
    padded = pd.concat([frame, extreme], ignore_index=True).drop(columns="y")
    pd.testing.assert_frame_equal(treecli.pdp(model, padded, "size"), treecli.pdp(model, frame, "size"))


def test_friedmans_effects_are_recovered():
    frame = bundled("friedman")
    names, model = frame.columns, treecli.fit(frame, frame.columns[-1], trees=300, max_depth=3, learning_rate=0.1)
    points = np.linspace(0.05, 0.95, 19)
    truths = {
        names[0]: 10 * (1 - np.cos(np.pi * points)) / (np.pi * points),
        names[2]: 20 * (points - 0.5) ** 2,
        names[3]: 10 * points,
        names[4]: 5 * points,
        names[5]: 0 * points,
    }
    for name, truth in truths.items():
        assert np.std(treecli.pdp(model, frame, name, values=points).prediction.to_numpy() - truth) < 0.25, name
    pair = treecli.pdp(model, frame, list(names[:2]), values=[points, points])
    assert np.std(pair.prediction - 10 * np.sin(np.pi * pair[names[0]] * pair[names[1]])) < 0.6


@pytest.mark.parametrize("classes", [0, 2])
def test_a_credible_band_is_the_quantiles_of_the_draws_means(classes):
    model, frame = fitted("bart", classes)
    table, rows = treecli.pdp(model, frame, "count", interval=0.8), model.read(frame)
    for _, line in table.iterrows():
        draws = model.predictor.draws(model.read(frame.assign(count=line["count"])).x)
        limits = np.quantile(np.average(draws, axis=0, weights=rows.weight), [0.1, 0.9])
        np.testing.assert_allclose([line.lower, line.upper], limits)


def test_centred_curves_start_at_zero():
    model, frame = fitted("gbm")
    (plain,), (centred,) = (treecli.effects(model, frame, "size", ice=True, center=each) for each in (False, True))
    np.testing.assert_allclose(centred.table.prediction, plain.table.prediction - plain.table.prediction[0])
    assert (centred.ice.groupby("row").prediction.first() == 0).all()


def test_clusters_find_an_interaction_that_the_mean_hides():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": random.random(400), "sign": np.where(np.arange(400) < 240, 1, -1)})
    frame = frame.assign(height=random.random(400)).eval("y = 4 * dose * sign + 6 * height")
    (effect,) = treecli.effects(treecli.fit(frame, "y", trees=60), frame, "dose", clusters=2)
    assert list(effect.ice.groupby("row").cluster.first()) == [1] * 240 + [2] * 160
    by_cluster = effect.cluster_table.groupby("cluster")
    assert list(by_cluster.share.first()) == [0.6, 0.4]
    np.testing.assert_allclose(by_cluster.prediction.last() - by_cluster.prediction.first(), [4, -4], atol=0.7)


def test_parallel_curves_are_one_cluster():
    curves = np.random.default_rng(0).normal(size=(50, 1, 1)) + np.linspace(0, 1, 7)[:, None]
    assert not cluster_curves(curves, np.ones(50), 3, seed=0).any()


def test_cells_count_their_rows():
    model, frame = fitted("gbm")
    rows = frame[(frame.colour != "red") | (frame["count"] > 2)]
    table = treecli.pdp(model, rows, ["colour", "count"]).set_index(["colour", "count"]).rows
    assert table[table > 0].to_dict() == rows.groupby(["colour", "count"]).size().to_dict()
    assert table["red", 0] == 0


def test_a_lone_trees_steps_are_at_its_published_cuts():
    frame = bundled("boston")[["lstat", "medv"]]
    (effect,) = treecli.effects(treecli.fit(frame, "medv", model="cart", xval=0), frame, "lstat", points=True)
    np.testing.assert_allclose(effect.steps.grids[0].values[1:-1], [3.325, 4.65, 5.495, 9.725, 16.085, 19.9])
    means = [43.98889, 37.31563, 30.47143, 25.84701, 20.302, 16.36667, 12.32533]
    np.testing.assert_allclose(effect.steps.mean[:-1, 0], means, atol=1e-5)


def test_versus_matches_levels_and_classes_by_name():
    model, frame = fitted("gbm", 2)
    fewer = frame.loc[frame.colour != "blue", ["y", "colour", "size", "w"]]
    other = treecli.fit(fewer, "y", model="linear", positive="a", weight="w")
    table = treecli.pdp(model, frame, "colour", versus=other).set_index(["model", "colour"])
    alone = treecli.pdp(other, frame, "colour", blanks=True).fillna({"colour": "blue"}).set_index("colour")
    pd.testing.assert_frame_equal(table.loc["linear"], alone, check_like=True)
    with pytest.raises(treecli.UserError, match="does not use 'count'"):
        treecli.pdp(model, frame, "count", versus=other)
    with pytest.raises(treecli.UserError, match="same target"):
        treecli.pdp(model, frame, "size", versus=fitted("gbm", 3)[0])


def test_threads_change_nothing():
    model, frame = fitted("gbm")[0], mixed_table(2500).assign(w=1)
    assert treecli.pdp(model, frame, "size", threads=1).equals(treecli.pdp(model, frame, "size", threads=3))
