import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import ROOT, bundled, mixed_table
from treecli.families.gbm import bagging
from treecli.trees.ensemble import leaf_mask

GROWTHS = ["depthwise", "leafwise", "oblivious"]


def predictions(frame, **settings):
    return treecli.fit(frame, "y", **settings).predict(frame).iloc[:, -1].to_numpy()


@pytest.mark.parametrize(
    "settings",
    [
        *({"growth": growth, "subsample": 0.7, "colsample_node": 0.7, "split_noise": 1} for growth in GROWTHS),
        {"loss": "quantile", "subsample": 0.8},
        {"max_levels": 2, "colsample": 0.7, "early_stopping": 2, "learning_rate": 1, "bags": 2},
    ],
)
def test_the_model_file_is_the_same_however_the_work_is_cut(settings, tmp_path, monkeypatch):
    frame, files = mixed_table(70_000), set()
    for threads, batch_seconds in ((1, 10), (2, 0), (4, 10)):
        monkeypatch.setattr(bagging, "BATCH_SECONDS", batch_seconds)
        treecli.fit(frame, "y", trees=8, threads=threads, **settings).save(tmp_path / "model")
        files.add((tmp_path / "model").read_bytes())
    assert len(files) == 1


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("growth", GROWTHS)
def test_the_log_ends_at_the_errors_of_the_saved_trees(growth, classes):
    train, valid = mixed_table(classes=classes), mixed_table(classes=classes, seed=1)
    model = treecli.fit(train, "y", valid=valid, trees=15, growth=growth, subsample=0.5, max_bins=16)
    last, metric = model.log.iloc[-1], "logloss" if classes else "rmse"
    assert len(model.log) == 15
    assert last[f"train_{metric}"] == pytest.approx(model.evaluate(train).value[0])
    assert last[f"valid_{metric}"] == pytest.approx(model.evaluate(valid).value[0])


def test_early_stopping_keeps_the_best_round_of_the_full_run():
    settings = {"valid": mixed_table(seed=1), "trees": 200, "learning_rate": 0.3}
    full = treecli.fit(mixed_table(), "y", **settings).log["valid_rmse"]
    stopped = treecli.fit(mixed_table(), "y", early_stopping=20, **settings)
    assert len(stopped.log) == len(stopped.predictor.trees.depths) == full.idxmin() + 1 < 100
    assert stopped.evaluate(settings["valid"]).value[0] == pytest.approx(full.min())


def test_validation_rows_do_not_steer_the_default_fit():
    frame = mixed_table(150)
    np.testing.assert_array_equal(predictions(frame, valid=mixed_table(seed=1)), predictions(frame))


@pytest.mark.parametrize("huge", [1e6, 1e9, 1e14])
def test_one_huge_target_does_not_spoil_the_other_rows(huge):
    frame, fresh = mixed_table(30_000).assign(odd=0), mixed_table(5000, seed=1).assign(odd=0)
    spoilt = pd.concat([frame, frame[:1].assign(odd=1, y=huge)])
    errors = [
        treecli.fit(table, "y", trees=40, l2=0, learning_rate=0.5).evaluate(fresh).value[0] for table in (frame, spoilt)
    ]
    assert errors[1] < 1.02 * errors[0]


@pytest.mark.parametrize(("factor", "shift"), [(1e-12, 0), (1e12, 0), (1e200, 0), (1, 1e9)])
def test_the_targets_unit_and_origin_change_nothing(factor, shift):
    frame = mixed_table()
    moved = predictions(frame.assign(y=frame.y * factor + shift), trees=10, min_leaf=10)
    np.testing.assert_allclose((moved - shift) / factor, predictions(frame, trees=10, min_leaf=10), atol=1e-5)


def test_whole_weights_equal_repeated_rows():
    frame = mixed_table(200).assign(w=np.arange(200) % 3 + 1)
    repeated = treecli.fit(frame.loc[frame.index.repeat(frame.w)], "y", drop="w", trees=10, max_depth=3)
    np.testing.assert_allclose(
        predictions(frame, weight="w", trees=10, max_depth=3), repeated.predict(frame).prediction
    )


def test_weights_that_are_shares_of_a_whole_still_learn():
    frame = mixed_table()
    np.testing.assert_allclose(predictions(frame.assign(w=1 / 512), weight="w", trees=5), predictions(frame, trees=5))


@pytest.mark.parametrize("growth", GROWTHS)
def test_monotone_constraints_hold_on_a_dense_grid(growth):
    frame = mixed_table(600)
    model = treecli.fit(frame, "y", trees=40, growth=growth, monotone={"size": 1, "noise": -1})
    for column, direction in (("size", 1), ("noise", -1)):
        grid = frame[:40].drop(columns=column).merge(pd.DataFrame({column: np.linspace(-3, 3, 300)}), how="cross")
        steps = direction * np.diff(model.predict(grid)["prediction"].to_numpy().reshape(40, 300))
        assert steps.min() >= -1e-12 and steps.max() > 0


@pytest.mark.parametrize("growth", GROWTHS)
def test_only_grouped_columns_interact(growth):
    frame = bundled("friedman")
    model = treecli.fit(frame, "y", trees=40, growth=growth, interactions=[["x1", "x2"], ["x2", "x3"]])

    def interaction(first, second):
        corners = [frame[:200].assign(**{first: a, second: b}) for a in (0.1, 0.6) for b in (0.1, 0.6)]
        low_low, low_high, high_low, high_high = (model.predict(rows)["prediction"] for rows in corners)
        return (low_low - low_high - high_low + high_high).abs().max()

    assert interaction("x1", "x2") > 1
    assert max(interaction("x1", "x3"), interaction("x1", "x4"), interaction("x4", "x5")) < 1e-9


def test_trees_keep_to_their_size():
    for growth in ("depthwise", "leafwise"):
        trees = treecli.fit(mixed_table(), "y", trees=5, growth=growth, max_leaves=9, min_leaf=12).predictor.trees
        assert set(np.diff(trees.starts)) == {17}
        assert trees.nodes["cover"][leaf_mask(trees.nodes)].min() >= 12


@pytest.mark.parametrize("classes", [0, 3])
def test_target_statistics_find_signal_in_many_levels_and_none_in_noise(classes):
    random = np.random.default_rng(0)
    shop, noise = random.integers(0, 300, 6000), random.integers(0, 2000, 6000)
    y = shop % 3 + random.normal(0, 0.3, 6000)
    frame = pd.DataFrame({"shop": [f"s{k}" for k in shop], "noise": [f"n{k}" for k in noise]})
    frame["y"] = np.array(list("abc"))[np.digitize(y, [0.5, 1.5])] if classes else y
    model = treecli.fit(frame, "y", trees=50, max_depth=3, holdout=0.2)
    assert model.metrics.value[0] < 0.45
    assert model.predictor.importances()["gain"][1] < 0.03


def test_class_weights_shift_probabilities_and_say_so(caplog):
    frame = mixed_table().assign(y=lambda f: np.where(f.y > 4, "rare", "common"))
    plain, weighted = (
        treecli.fit(frame, "y", trees=5, class_weight=choice).predict(frame)["p_rare"].mean()
        for choice in (None, "balanced")
    )
    assert plain == pytest.approx((frame.y == "rare").mean(), abs=0.02)
    assert weighted > 2 * plain
    assert "base rate" in caplog.text


def test_monotone_is_refused_for_three_classes():
    with pytest.raises(treecli.UserError, match="two classes"):
        treecli.fit(ROOT / "datasets" / "penguins.csv", "species", trees=3, monotone={"body_mass_g": 1})
