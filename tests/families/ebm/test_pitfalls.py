"""Faults that users of tree tools meet."""

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import mixed_table


def ebm(frame, **settings):
    return treecli.fit(frame, "y", model="ebm", **settings)


def scores(model, frame):
    return model.predict(frame).select_dtypes("number").to_numpy()


def held_out(model, metric="r2"):
    assert model.assessments[0].part != "train"
    return model.assessments[0].metrics[metric]


@pytest.mark.parametrize("levels", [60, 5000])
def test_many_levels_are_learnt_and_those_of_noise_are_not(levels):
    random, rows = np.random.default_rng(0), 5 * levels + 1000
    real, noise = random.integers(0, levels, (2, rows))
    frame = pd.DataFrame({"real": [f"r{k}" for k in real], "noise": [f"n{k}" for k in noise]})
    model = ebm(frame.assign(y=np.array(list("abc"))[real % 3]), bags=2, interactions=1)
    assert held_out(model, "accuracy") > 0.95
    model = ebm(frame.assign(y=real % 3 + random.normal(0, 0.5, rows)), bags=2)
    assert held_out(model) > 0.6
    assert model.predictor.terms[1].importance < 0.05 * model.predictor.terms[0].importance


def test_unseen_levels_and_new_blanks_have_the_average_effect():
    frame = mixed_table().dropna()
    model = ebm(frame, interactions=["size & colour"])
    x = model.read(frame[:5].assign(colour="mauve", size=np.nan)).x
    assert not model.predictor.term_scores(x)[:, [0, 2, 4]].any()


@pytest.mark.parametrize("values", [(20240101, 20240102), (0, 1e-9), (1.0, np.nextafter(1, 2)), (-np.inf, np.inf)])
def test_any_two_values_are_told_apart(values, tmp_path):
    frame = pd.DataFrame({"x": np.tile(values, 30), "y": ["a", "b"] * 30})
    ebm(frame).save(tmp_path / "model")
    model = treecli.load(tmp_path / "model")
    assert list(model.predict(frame)["prediction"]) == list(frame["y"])
    assert values[0] < treecli.show(model, "x")["from"].iloc[-1] <= values[1]


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1e200, 0), (1, 1e6)])
def test_rescaling_the_target_changes_nothing(scale, shift):
    frame = mixed_table()
    moved = scores(ebm(frame.assign(y=frame["y"] * scale + shift), bags=2), frame)
    np.testing.assert_allclose((moved - shift) / scale, scores(ebm(frame, bags=2), frame), atol=1e-6)


def test_weights_count_only_relatively_and_zero_deletes():
    frame = mixed_table().assign(w=np.tile([1.0, 3.0], 200))
    expected = scores(ebm(frame, weight="w", bags=2), frame)
    extreme = frame[:10].assign(size=1e9, y=1e9, w=0.0)
    np.testing.assert_array_equal(scores(ebm(pd.concat([frame, extreme]), weight="w", bags=2), frame), expected)
    np.testing.assert_allclose(scores(ebm(frame.assign(w=frame["w"] * 1e-6), weight="w", bags=2), frame), expected)


def test_a_weight_of_two_is_a_repeated_row():
    frame = mixed_table().drop(columns="colour").assign(w=np.tile([1, 2], 200))
    plain = {"trees": 20, "l2": 0, "min_leaf": 1}
    repeated = ebm(pd.concat([frame, frame[1::2]]).drop(columns="w"), **plain)
    np.testing.assert_allclose(scores(ebm(frame, weight="w", **plain), frame), scores(repeated, frame), atol=1e-9)


def test_an_offset_is_taken_out_of_what_the_terms_learn():
    frame = mixed_table().assign(extra=np.random.default_rng(5).normal(100, 10, 400))
    shifted = frame.assign(y=frame["y"] + frame["extra"])
    with_offset, without = ebm(shifted, offset="extra", bags=7), ebm(frame, drop=["extra"], bags=7)
    np.testing.assert_allclose(scores(with_offset, shifted)[:, 0] - frame["extra"], scores(without, frame)[:, 0])
    assert held_out(with_offset, "rmse") == pytest.approx(held_out(without, "rmse"))


def test_an_offset_of_true_log_odds_leaves_nothing_to_learn():
    random = np.random.default_rng(0)
    x = random.normal(size=3000)
    frame = pd.DataFrame({"x": x, "known": 2 * x - 3, "y": random.logistic(size=3000) < 2 * x - 3})
    predictor = ebm(frame, offset="known").predictor
    assert abs(predictor.intercept[0]) < 0.25 and predictor.terms[0].importance < 0.2


def test_watched_rows_steer_nothing():
    frame = mixed_table()
    watched = ebm(frame, valid=mixed_table(seed=1), interactions=2, bags=2)
    np.testing.assert_array_equal(scores(watched, frame), scores(ebm(frame, interactions=2, bags=2), frame))


def test_a_folds_labels_do_not_reach_its_predictions():
    frame = mixed_table().assign(fold=np.arange(400) % 2)
    changed = frame.assign(y=frame["y"].where(frame["fold"] == 1, -frame["y"]))
    first, second = (
        treecli.cv(each, "y", model="ebm", fold_column="fold", bags=2, interactions=2).predictions["prediction"][::2]
        for each in (frame, changed)
    )
    np.testing.assert_array_equal(first, second)


def twins(seed):
    """50 units of near-identical rows, with a random target for each unit."""
    random, unit = np.random.default_rng(seed), np.repeat(np.arange(50), 20)
    frame = pd.DataFrame(random.normal(size=(50, 3))[unit] + random.normal(0, 1e-4, (1000, 3))).add_prefix("x")
    return frame.assign(unit=unit, y=random.normal(size=50)[unit])


@pytest.mark.parametrize("role", ["group", "time"])
def test_groups_and_time_govern_the_bags(role):
    frames = [twins(seed) for seed in range(3)]
    assert held_out(ebm(frames[0], drop=["unit"], bags=2, interactions=0)) > 0.9
    careful = [ebm(frame, bags=7, **{role: "unit"}) for frame in frames]
    assert np.mean([held_out(model) for model in careful]) < 0.35
    assert all(len(term.axes) == 1 for model in careful for term in model.learner.terms)


def test_with_time_the_latest_rows_are_learnt_from_too():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"day": np.arange(700), "x": random.normal(size=700), "shop": ["old"] * 620 + ["new"] * 80})
    frame["y"] = 3 * frame["x"] + 2 * (frame["shop"] == "new") + random.normal(0, 0.1, 700)
    model = ebm(frame, time="day")
    assert (
        model.assessments[0].rows == 350 and held_out(model, "rmse") > 2 * (10 / 350) ** 0.5
    )  # ten rows of a shop unseen
    assert model.assessments[-1].metrics["rmse"] < 0.6
    assert model.learner.terms[0].spread.any()


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_model_is_the_same_at_any_thread_count_and_after_saving(classes, tmp_path):
    frame = mixed_table(classes=classes)
    for threads in (1, 2, 4):
        (model := ebm(frame, interactions=2, bags=4, threads=threads)).save(tmp_path / str(threads))
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    np.testing.assert_array_equal(scores(treecli.load(tmp_path / "1"), frame), scores(model, frame))


@pytest.mark.parametrize(
    "change",
    [
        {"interactions": 1},
        {"monotone": {"count": 1}},
        {"bags": 3},
        {"trees": 30},
        {"early_stopping": 1},
        {"learning_rate": 0.2},
        {"smoothing": 0},
        {"min_leaf": 30},
        {"l2": 30},
        {"max_bins": 8},
        {"pair_bins": 4},
        {"seed": 99},
    ],
    ids=str,
)
def test_every_parameter_has_an_effect(change):
    frame, usual = mixed_table(), {"bags": 2, "interactions": 3}
    assert not np.allclose(scores(ebm(frame, **usual), frame), scores(ebm(frame, **usual | change), frame))


@pytest.mark.parametrize("rows", [2, 3, 9])
def test_tiny_tables_and_lone_classes_give_finite_probabilities(rows):
    frame = pd.DataFrame({"x": np.arange(rows) / 2, "y": list(("ab" * rows)[: rows - 1] + "c")})
    np.testing.assert_allclose(scores(ebm(frame, learning_rate=1, l2=0, min_leaf=1), frame).sum(axis=1), 1)


@pytest.mark.parametrize("labels", ["ab", "abc"])
def test_separable_classes_stay_finite_however_long_the_boosting(labels):
    frame = pd.DataFrame(
        {"x": np.arange(90) / 90, "z": np.arange(90) % 7, "y": np.repeat([*labels], 90 // len(labels))}
    )
    model = ebm(frame, trees=1000, interactions=1, learning_rate=1, l2=0, min_leaf=1)
    assert np.isfinite(model.log.to_numpy()).all()
    assert list(model.predict(frame)["prediction"]) == list(frame["y"])
