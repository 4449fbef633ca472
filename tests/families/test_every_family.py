"""Faults that users of other tree tools have met, held for every family."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.families.every_family import QUICK, every_family, most_classes, numbers, quick_fit, usual_model
from tests.support import ROOT, mixed_table
from treecli.config.families import FAMILIES

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ROWS = mixed_table(200)
TREE_FAMILIES = [family for family in FAMILIES if family != "linear"]


def held_out_rmse(model):
    """The headline, if it is a held-out figure."""
    first = model.assessments[0]
    return None if first.part == "train" else first.metrics["rmse"]


@every_family
def test_rows_and_columns_may_come_in_any_company(family):
    model = usual_model(family)
    expected = numbers(model, ROWS)
    respelled = ROWS.assign(colour=" " + ROWS["colour"].str.upper(), extra=1).drop(columns="y")
    np.testing.assert_array_equal(numbers(model, respelled.rename(columns=str.upper).iloc[:, ::-1]), expected)
    for row in ROWS.drop_duplicates("colour").index:
        np.testing.assert_array_equal(numbers(model, ROWS.loc[[row]]), expected[[row]])


@every_family
def test_unseen_levels_go_as_blanks_do_however_levels_are_spelled(family, caplog):
    whole = ROWS.dropna()
    model = quick_fit(family, whole)
    blank = numbers(model, whole.assign(colour=None))
    for unseen in ("aaa", "zzz", "0"):
        np.testing.assert_array_equal(numbers(model, whole.assign(colour=unseen)), blank)
    assert "colour" in caplog.text and np.isfinite(blank).all()


@every_family
def test_a_new_blank_is_not_read_as_zero(family):
    """Moving the column's origin moves zero from one end to the other, and must not move the blanks."""
    whole = ROWS.dropna().assign(size=lambda frame: (frame["size"] * 64).round() / 64)
    plain = {"auto_features": False} if family == "gbm" else {}  # ratios and products do depend on the origin
    above, below = (quick_fit(family, whole.assign(size=whole["size"] + shift), **plain) for shift in (16, -16))
    blanks = whole.assign(size=np.nan)
    np.testing.assert_allclose(numbers(above, blanks), numbers(below, blanks), atol=1e-6)


@every_family
@pytest.mark.parametrize("levels", [300, 5000])
def test_many_levels_have_no_cap(family, levels):
    code = np.arange(20_000) % levels
    labels = np.array(list("abc"))[code * 7 % 11 % most_classes(family)]
    frame = pd.DataFrame({"shop": [f"s{each}" for each in code], "y": labels})
    model = quick_fit(family, frame)
    assert (model.predict(frame)["prediction"] == labels).mean() > 0.9


@pytest.mark.parametrize("family", TREE_FAMILIES)
def test_close_values_split(family):
    for pair in [(20240101, 20240102), (0, 1e-9), (1.0, np.nextafter(1, 2))]:
        frame = pd.DataFrame({"x": np.tile(pair, 40), "y": ["no", "yes"] * 40})
        assert list(quick_fit(family, frame).predict(frame)["prediction"]) == list(frame["y"])


@every_family
def test_the_targets_unit_changes_nothing(family):
    for unit in (2.0**40, 2.0**-40):
        scaled = numbers(quick_fit(family, ROWS.assign(y=ROWS["y"] * unit)), ROWS) / unit
        np.testing.assert_allclose(scaled, numbers(usual_model(family), ROWS), atol=1e-6)


@every_family
def test_labels_come_back_and_a_lone_one_survives_folds(family, caplog):
    labels = np.append(5, np.where(ROWS["y"][1:] > 0, 1, 2 if most_classes(family) > 2 else 1))
    frame = ROWS.assign(y=labels)
    model = quick_fit(family, frame, task="classification", calibrate=True)
    predicted = model.predict(frame)
    assert list(predicted) == ["prediction", *(f"p_{label}" for label in np.unique(labels))]
    assert list("p_" + predicted["prediction"].astype(str)) == list(predicted.iloc[:, 1:].idxmax(axis=1))
    assert (predicted["prediction"] == labels).mean() > 0.7 and "rare" in caplog.text


@every_family
def test_rows_of_no_weight_or_no_target_are_as_if_deleted(family):
    frame = ROWS.assign(weight=1 + ROWS.index % 3)
    wild = frame[:10].assign(size=1e9, colour="pink", y=-1e9)
    spoiled = pd.concat([wild.assign(weight=0), frame, wild.assign(y=np.nan)], ignore_index=True)
    with_them, without = (quick_fit(family, rows, weight="weight") for rows in (spoiled, frame))
    np.testing.assert_array_equal(numbers(with_them, ROWS), numbers(without, ROWS))


@every_family
@pytest.mark.parametrize("classes", [0, 2])
def test_a_folds_labels_do_not_reach_its_predictions(family, classes):
    frame = mixed_table(200, classes).assign(fold=np.arange(200) % 2)
    changed = frame.assign(y=frame["y"].mask(frame["fold"] == 0, frame["y"].to_numpy()[::-1]))
    before, after = (
        treecli.cv(rows, "y", model=family, fold_column="fold", threads=1, **QUICK[family]).predictions
        for rows in (frame, changed)
    )
    column, is_held = "p_b" if classes else "prediction", before["fold"] == 1
    assert before[column][is_held].equals(after[column][is_held])
    assert not before[column][~is_held].equals(after[column][~is_held])


@every_family
def test_a_validation_files_labels_do_not_steer_the_model(family):
    """Early stopping that the user asks for is the one exception, and says so."""
    valid, settings = mixed_table(60, seed=1), {"early_stopping": None} if family == "gbm" else {}
    one, other = (quick_fit(family, ROWS, valid=rows, **settings) for rows in (valid, valid.assign(y=-valid["y"])))
    np.testing.assert_array_equal(numbers(one, ROWS), numbers(other, ROWS))
    errors = numbers(one, valid)[:, 0] - valid["y"]
    assert held_out_rmse(one) == pytest.approx((errors**2).mean() ** 0.5)


@every_family
def test_the_reported_error_finds_nothing_in_noise(family):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.random((400, 6))).add_prefix("x")
    frame = frame.assign(shop=[f"s{code}" for code in random.integers(0, 90, 400)], y=random.normal(size=400))
    error = held_out_rmse(quick_fit(family, frame, calibrate=family in ("adaboost", "bart", "linear")))
    assert error > 0.97 * frame["y"].std()


@every_family
@pytest.mark.parametrize("role", ["group", "time"])
def test_twins_do_not_flatter_the_reported_error(family, role):
    """Each of 150 groups has a target of its own, which only its other rows could give away."""
    random, group = np.random.default_rng(0), np.arange(1200) // 8
    frame = pd.DataFrame(random.random((150, 3))[group] + random.normal(0, 1e-4, (1200, 3))).add_prefix("x")
    frame = frame.assign(twins=group, y=random.choice([-1, 1], 150)[group] + random.normal(0, 0.01, 1200))
    model = quick_fit(family, frame, calibrate=family in ("adaboost", "bart", "linear"), **{role: "twins"})
    assert held_out_rmse(model) > 0.85


@every_family
def test_the_model_file_is_the_same_at_any_thread_count_and_predicts_alike(family, tmp_path):
    frame = mixed_table(1500, most_classes(family))
    settings = {"subsample": 0.7} if family in ("bagging", "forest", "gbm") else {}
    for threads in (1, 2, 4):
        model = quick_fit(family, frame, threads=threads, **settings)
        model.save(tmp_path / str(threads))
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    pd.testing.assert_frame_equal(treecli.load(tmp_path / "1").predict(frame), model.predict(frame), check_exact=True)


def test_a_new_process_predicts_alike(tmp_path):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    for family in FAMILIES:
        usual_model(family).save(tmp_path / family)
    script = "import sys, treecli\nfor path in sys.argv[2:]: print(*treecli.load(path).predict(sys.argv[1]).prediction)"
    call = [sys.executable, "-c", script, *(tmp_path / name for name in ("rows.csv", *FAMILIES))]
    printed = subprocess.run(call, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    expected = [numbers(usual_model(family), ROWS)[:, 0] for family in FAMILIES]
    np.testing.assert_array_equal(np.loadtxt(printed.splitlines()), expected)


@every_family
def test_permutation_prefers_a_weak_flag_to_noise_and_lists_every_column(family):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"noise": random.random(800), "constant": 1, "flag": random.integers(0, 2, 800)})
    frame["y"] = 0.7 * frame["flag"] + random.normal(size=800)
    ranking = treecli.importance(quick_fit(family, frame), frame, method="permutation", repeats=2, folds=3, threads=1)
    values = ranking.set_index("feature")["importance"]
    assert sorted(values.index) == ["constant", "flag", "noise"] and values.index[0] == "flag"
    assert values["constant"] == 0 and values["noise"] < values["flag"] / 2


@every_family
def test_separable_classes_stay_finite(family):
    frame = pd.DataFrame({"x": np.arange(90.0), "y": np.repeat(["a", "b"], 45)})
    model = quick_fit(family, frame)
    assert np.isfinite(numbers(model, frame.assign(x=frame["x"] * 1e9))).all()
    assert np.isfinite(model.log.tail(1).to_numpy()).all() and np.isfinite(model.metrics["value"]).all()
