import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import DATASETS, FIXTURES, ROOT, bundled, encoded, mixed_table
from treecli.config.resolve import resolve_config
from treecli.families.forest.bags import Bags, Sampling
from treecli.families.training import Training
from treecli.model.abilities import OutOfBag
from treecli.model.tasks import task_of
from treecli.runtime.errors import UserError
from treecli.trees.predict import find_leaves
from treecli.validation.fitting import fit_whole

TEN_ROWS = pd.DataFrame({"x": range(1, 11), "y": [1, 1, 1, 0, 0, 0, 0, 1, 1, 1]})
FAMILIES = ["forest", "bagging", "adaboost"]


def fitted(data, valid=None, family="forest", **parameters):
    return fit_whole(Training(data, 1, valid), resolve_config({"model": {"family": family, **parameters}}, {}))


def metric(model, part, name):
    return model.metrics.set_index(["data", "metric"])["value"][part, name]


def near_copies(seed=0):
    """Groups of near-identical rows with a random target each: nothing can be learnt."""
    random, group = np.random.default_rng(seed), np.repeat(np.arange(50), 12)
    x = random.normal(size=(50, 3))[group] + random.normal(size=(600, 3)) / 1000
    return pd.DataFrame(x).add_prefix("x").assign(y=random.normal(size=50)[group], g=group)


def test_iris_matches_randomforest():
    models = [treecli.fit(bundled("iris"), "Species", model="forest", seed=seed) for seed in range(9)]
    wrong = [round(150 * (1 - metric(model, "oob", "accuracy"))) for model in models]
    assert 6 <= min(wrong) <= max(wrong) <= 8
    gini = np.mean([model.predictor.importances()["impurity"] for model in models], axis=0)
    assert gini == pytest.approx([10.7, 2.5, 43.1, 42.9], abs=1.5)  # one forest's own spread is about 1.5


def test_a_value_exactly_midway_goes_left_as_in_randomforest():
    model = treecli.fit(pd.DataFrame({"x": [1, 3] * 20, "y": ["a", "b"] * 20}), "y", model="forest", trees=5)
    assert list(model.predict(pd.DataFrame({"x": [2, 2.000001]}))["prediction"]) == ["a", "b"]


def test_the_iris_config_gives_a_curve_and_a_confusion_matrix(cli, tmp_path):
    cli("fit", "-c", ROOT / "configs" / "iris-forest.yaml", "-o", "run")
    log, counts = pd.read_csv(tmp_path / "run" / "log.csv"), cli("show", "run", "--table", "confusion").table
    assert list(log) == ["round", "train_logloss", "train_error", "oob_logloss", "oob_error"] and len(log) == 500
    assert log["train_error"].iloc[-1] == 0
    assert counts["class_error"].mean() == pytest.approx(log["oob_error"].iloc[-1])


def test_bagged_stumps_with_a_cutoff_beat_one_stump():
    stump = treecli.fit(TEN_ROWS, "y", model="bagging", trees=1, max_depth=1, replace=False, subsample=1)
    assert metric(stump, "train", "accuracy") == 0.7
    bagged = treecli.fit(TEN_ROWS, "y", model="bagging", max_depth=1)
    chances = bagged.predict(TEN_ROWS)["p_1"]
    cutoff = (chances[TEN_ROWS.y == 1].min() + chances[TEN_ROWS.y == 0].max()) / 2
    assert list(bagged.predict(TEN_ROWS, cutoff=cutoff)["prediction"].astype(int)) == list(TEN_ROWS.y)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_curves_and_out_of_bag_predictions_equal_a_naive_count(classes):
    frame = mixed_table(900, classes).assign(w=np.arange(900) % 3 + 1)
    data = encoded(frame, "y", weight="w")
    train, valid = data.take(np.arange(701)), data.take(np.arange(701, 900))
    fit = fitted(train, valid, trees=12)
    trees, left_out = (
        fit.predictor.trees,
        np.unpackbits(fit.predictor.out_of_bag(train), axis=1, count=701, bitorder="little"),
    )
    for part, rows in [("valid", valid), ("oob", train)]:
        leaves = trees.values[trees.nodes["slot"][find_leaves(trees, rows.x)]]
        sums, votes = np.zeros_like(leaves[:, 0]), np.zeros(len(rows))
        for tree in range(12):
            judged = left_out[tree] > 0 if part == "oob" else slice(None)
            sums[judged] += leaves[judged, tree]
            votes[judged] += 1
            known = votes > 0
            mean = sums[known] / votes[known, None]
            expected = task_of(data).curve_values(rows.y[known], mean, rows.weight[known])
            assert [curve.values[tree] for curve in fit.curves.only(part)] == pytest.approx(expected)
    assert fit.held_out.values == pytest.approx(mean)
    assert list(fit.held_out.positions) == list(np.flatnonzero(known))


def test_a_rows_own_target_has_no_part_in_its_out_of_bag_prediction():
    frame = mixed_table(600).assign(code=[f"c{row % 150}" for row in range(600)])
    data = encoded(frame, "y")
    changed = replace(data, y=np.where(np.arange(600) == 7, -data.y, data.y))
    before, after = (fitted(rows, trees=30).held_out.values for rows in (data, changed))
    assert before[7] == after[7] and (before != after).any()


def test_bags_are_given_only_for_the_training_rows():
    data = encoded(mixed_table(), "y")
    predictor = fitted(data, trees=3).predictor
    assert (
        isinstance(predictor, OutOfBag) and 0.3 < np.unpackbits(predictor.out_of_bag(data)[2]).sum() / len(data) < 0.45
    )
    assert predictor.out_of_bag(data.take(np.arange(len(data))[::-1])) is None
    assert fitted(data, trees=3, replace=False, subsample=1).predictor.out_of_bag(data) is None


def test_groups_stay_out_of_bag_together():
    assert metric(treecli.fit(near_copies(), "y", model="forest", trees=50, drop=["g"]), "oob", "r2") > 0.95
    assert metric(treecli.fit(near_copies(), "y", model="forest", trees=50, group="g"), "oob", "r2") < 0.2


def test_with_times_the_error_is_that_of_later_rows():
    model = treecli.fit(near_copies().assign(g=range(600)), "y", model="forest", trees=50, time="g")
    assert set(model.metrics["data"]) == {"valid"} and metric(model, "valid", "r2") < 0.2


def test_sample_sizes():
    data = encoded(pd.DataFrame({"x": range(100), "y": ["a"] * 70 + ["b"] * 20 + ["c"] * 10}), "y")
    plain = Bags(data, Sampling(1, 0.3, False, False)).counts(range(400))
    assert (plain.sum(axis=1) == 30).all() and plain.max() == 1
    assert plain.mean(axis=0) == pytest.approx(0.3, abs=0.1)
    for counts in Bags(data, Sampling(1, 1.0, True, True)).counts(range(5)):
        assert list(np.bincount(data.y.astype(int), counts)) == [10, 10, 10]


def test_balanced_sampling_says_that_probabilities_shift(caplog):
    frame = mixed_table().assign(y=lambda rows: np.where(rows.y > rows.y.quantile(0.9), "rare", "usual"))
    with caplog.at_level(logging.WARNING):
        model = treecli.fit(frame, "y", model="forest", trees=50, balanced=True)
    assert "its base rate is 0.1" in caplog.text and model.predict(frame)["p_rare"].mean() > 0.2


@pytest.mark.parametrize("classes", [0, 3])
def test_thousands_of_idle_levels_do_little_harm_and_take_little_room(classes):
    frame = mixed_table(15_000, classes)
    levels = [f"c{level}" for level in np.random.default_rng(1).permutation(15_000) % 5000]
    noise = np.random.default_rng(1).random(15_000)
    fits = [fitted(encoded(frame.assign(extra=extra), "y"), trees=20, min_leaf=5, mtry=2) for extra in (noise, levels)]
    errors = [fit.curves.get("oob", "error" if classes else "rmse").values[-1] for fit in fits]
    assert errors[1] == pytest.approx(errors[0], rel=0.05)
    assert len(fits[1].predictor.trees.level_ranks) <= 20 * (5000 + 4)


@pytest.mark.parametrize("levels", [20, 60, 300])
def test_many_levels_are_learnt(levels):
    level = np.random.default_rng(0).integers(0, levels, 4000)
    frame = pd.DataFrame({"c": [f"c{each}" for each in level], "y": np.array(list("abc"))[level % 3]})
    assert metric(treecli.fit(frame, "y", model="forest", trees=30), "oob", "accuracy") > 0.97


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "pair", [(20240101, 20240102), (0, 1e-9), (1.0, np.nextafter(1, 2)), (1e308, np.inf), (np.nan, 0)]
)
def test_close_values_split(family, pair):
    frame = pd.DataFrame({"x": list(pair) * 40, "y": ["a", "b"] * 40})
    assert list(treecli.fit(frame, "y", model=family, trees=5).predict(frame)["prediction"]) == list(frame.y)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_targets_unit_changes_nothing(family):
    data = encoded(mixed_table(), "y")
    usual = fitted(data, family=family, trees=8).predictor.predict(data.x)
    for unit in (2.0**-600, 2.0**-40, 2.0**40, 2.0**600):
        scaled = fitted(replace(data, y=data.y * unit), family=family, trees=8).predictor.predict(data.x)
        assert np.array_equal(scaled / unit, usual)


def test_a_target_far_from_zero_is_learnt_as_well():
    data = encoded(mixed_table(), "y")
    near, far = (fitted(replace(data, y=data.y + shift), trees=100).curves.get("oob").values[-1] for shift in (0, 1e12))
    assert far == pytest.approx(near, rel=0.03)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("classes", [0, 3])
def test_the_model_file_is_the_same_at_any_threads_and_loads(family, classes, tmp_path):
    frame = mixed_table(700, classes)
    for threads in (1, 2, 4):
        model = treecli.fit(frame, "y", model=family, trees=33, threads=threads)
        model.save(tmp_path / str(threads))
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    pd.testing.assert_frame_equal(treecli.load(tmp_path / "2").predict(frame), model.predict(frame), check_exact=True)


@pytest.mark.parametrize("family", FAMILIES)
def test_rows_of_no_weight_count_for_nothing(family):
    frame = mixed_table().assign(w=1.0)
    padded = pd.concat([frame.head(10).assign(w=0.0, y=1e9, size=1e9), frame])
    first, second = (treecli.fit(rows, "y", model=family, trees=5, weight="w") for rows in (frame, padded))
    assert first.predict(frame).equals(second.predict(frame))


SHARED = {"trees": 6, "min_split": 40, "min_leaf": 9, "max_depth": 2, "max_leaves": 5, "max_bins": 4}
CHANGES = {
    "forest": SHARED | {"mtry": 3, "mtry_share": 0.75, "subsample": 0.5, "replace": False, "balanced": True},
    "adaboost": SHARED | {"learning_rate": 0.3, "resample": True, "temperature": 7},
}


@pytest.mark.parametrize("family", CHANGES)
def test_every_parameter_has_an_effect(family):
    data = encoded(mixed_table(classes=3), "y")
    usual = fitted(data, family=family, trees=5).predictor.predict(data.x)
    for name, value in CHANGES[family].items():
        changed = fitted(data, family=family, **{"trees": 5, name: value}).predictor.predict(data.x)
        assert not np.allclose(changed, usual), name


def test_mistakes_are_refused(cli, monkeypatch):
    iris = [DATASETS / "iris.csv", "-t", "Species"]
    assert "mtry" in cli("fit", *iris, "-m", "bagging", "-s", "mtry=2", status=2).err
    assert "not both" in cli("fit", *iris, "-m", "forest", "-s", "mtry=2", "-s", "mtry_share=1", status=2).err
    monkeypatch.setattr("treecli.runtime.limits.memory_limit", lambda: 1 << 30)
    with pytest.raises(UserError, match="fewer trees"):
        fitted(encoded(mixed_table(), "y"), trees=1_000_000)


@pytest.mark.parametrize("family", ["forest", "bagging"])
def test_a_unanimous_vote_is_not_a_certainty(family):
    iris = bundled("iris")
    chances = treecli.fit(iris, "Species", model=family, trees=50).predict(iris).filter(like="p_")
    assert chances["p_setosa"].agg(["min", "max"]).tolist() == pytest.approx([0.002 / 3, 0.998 + 0.002 / 3], rel=1e-5)
    np.testing.assert_allclose(chances.sum(axis=1), 1)


def test_probabilities_on_few_columns_are_nearly_as_good_as_the_true_ones():
    random = np.random.default_rng(0)
    rank, sex, age = random.integers(0, 3, 2000), random.integers(0, 2, 2000), random.integers(1, 70, 2000)
    chance = 1 / (1 + np.exp(rank + 2.5 * sex + age / 30 - 3.3))
    frame = pd.DataFrame({"rank": rank, "sex": sex, "age": age, "y": random.random(2000) < chance})
    least = -np.log(np.where(frame.y, chance, 1 - chance)).mean()
    assert metric(treecli.fit(frame, "y", model="forest"), "oob", "logloss") < 1.15 * least


def slid(*features):
    table = bundled("slid")[["wages", *features]].dropna()
    return table.assign(y=np.log(table.pop("wages")))


def titanic():
    table = pd.read_csv(FIXTURES / "rpart" / "titanic.csv")
    return table.loc[table.index.repeat(table.pop("Freq"))].rename(columns={"Survived": "y"})


@pytest.mark.parametrize(
    ("table", "name", "score", "leaves"),
    [  # randomForest 4.7-1.1, set.seed(1), randomForest(y ~ ., table): the out-of-bag score and mean(treesize())
        (lambda: slid("age", "education"), "r2", 0.302, 444.9),
        (lambda: slid("age", "education", "sex", "language"), "r2", 0.347, 59.8),
        (titanic, "accuracy", 0.787, 5.7),
    ],
)
def test_few_discrete_columns_match_randomforest(table, name, score, leaves):
    model = treecli.fit(table(), "y", model="forest")
    assert metric(model, "oob", name) == pytest.approx(score, abs=0.01)
    assert model.predictor.summary(model.schema)["mean leaves"] == pytest.approx(leaves, rel=0.1)


def weighted_noise():
    """Half the rows are of each kind, and `y` has a weighted mean of 0.1 everywhere."""
    row = np.arange(600)
    x = np.random.default_rng(0).normal(size=600)
    return pd.DataFrame({"x": x, "y": row % 2, "w": np.where(row % 2, 1, 9), "g": row // 6})


@pytest.mark.parametrize(
    "settings", [{}, {"model": "bagging"}, {"replace": False}, {"group": "g"}, {"task": "regression"}]
)
def test_weights_move_the_predictions_of_full_trees(settings):
    frame = weighted_noise()
    model = treecli.fit(frame, "y", weight="w", features=["x"], **{"model": "forest", "trees": 200} | settings)
    assert model.predict(frame).iloc[:, -1].mean() == pytest.approx(0.1, abs=0.03)


def test_weighted_rows_are_all_judged_and_only_by_trees_without_their_group():
    frame = near_copies().assign(w=np.random.default_rng(1).lognormal(0, 2, 600))
    data = encoded(frame, "y", weight="w", group="g")
    fit = fitted(data, trees=50)
    assert len(fit.held_out.positions) == 600
    assert np.corrcoef(fit.held_out.values[:, 0], data.y)[0, 1] < 0.4
    assert fit.predictor.predict_out_of_bag(data) == pytest.approx(fit.held_out.values)


def test_one_huge_weight_does_not_empty_the_bags():
    frame = mixed_table()
    models = [treecli.fit(frame.assign(w=[top] + [1] * 399), "y", model="forest", weight="w") for top in (1, 1e6)]
    usual, skewed = (model.predictor.summary(model.schema)["mean leaves"] for model in models)
    assert skewed == pytest.approx(usual, rel=0.1)


def test_weights_leave_importances_in_units_of_the_mean_weight():
    frame = weighted_noise().assign(y=lambda rows: np.sign(rows.x) + 0.5)
    model = treecli.fit(frame, "y", model="forest", weight="w", features=["x"], task="regression")
    assert model.predictor.importances()["impurity"][0] == pytest.approx(600, rel=0.05)


def test_a_wide_table_of_dummies_does_not_end_trees_early():
    random = np.random.default_rng(0)
    x = random.random(1000)
    frame = pd.get_dummies(random.integers(0, 40, 1000), prefix="is", dtype=int).assign(x=x, y=x > 0.5)
    assert treecli.fit(frame, "y", model="forest", trees=50, mtry=2).assessments[0].metrics["logloss"] < 0.25
