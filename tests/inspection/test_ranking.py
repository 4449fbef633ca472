"""The importance command, and which rows it judges a model on."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import DATASETS, encoded, mixed_table
from treecli.config.families import FAMILIES
from treecli.data.sketch import exact_sketch, stored_sketch

MEMORISING = ("-s", "trees=30", "-s", "learning_rate=0.5", "-s", "max_depth=8")
SMALL = {"bart": {"trees": 10, "burn": 20, "draws": 20, "chains": 1}, "cart": {}, "chaid": {}, "linear": {}}


def weak_table(rows=600, seed=0):
    random = np.random.default_rng(seed)
    flag = random.integers(0, 2, rows)
    return pd.DataFrame({"noise": random.random(rows), "flag": flag, "y": flag + random.normal(size=rows)})


def values(table, column="importance"):
    return table.set_index("feature")[column]


@pytest.fixture
def overfitted(cli):
    """A run whose model leans on `noise` for its training rows, and for no others."""
    weak_table().to_csv("train.csv", index=False)
    cli("fit", "train.csv", "-t", "y", *MEMORISING, "-o", "run")


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_by_every_method(family):
    frame = mixed_table(200)
    model = treecli.fit(frame, "y", model=family, **SMALL.get(family, {"trees": 10}))
    for method in ("own", "permutation", "shap", "drop"):
        table = treecli.importance(model, frame, method=method, folds=2)
        assert sorted(table["feature"]) == ["colour", "count", "noise", "size"]
        assert table["importance"].is_monotonic_decreasing
        assert table["feature"][0] == "size" or (method, family) == ("own", "bart")
        assert table["method"][0] in (method, *model.predictor.importances())


def test_own_measures(cli, tmp_path):
    cli("fit", DATASETS / "iris.csv", "-t", "Species", "-m", "forest", "-s", "trees=50", "-o", "forest")
    own = cli("importance", "forest", "--method", "own").table
    assert list(own) == ["feature", "importance", "impurity", "oob_permutation", "oob_std", "method"]
    table = cli("importance", "forest", "--plot").table
    assert table["importance"].equals(table["oob_permutation"])
    assert values(table, "impurity").to_dict() == values(own).to_dict()
    assert values(table, "oob_permutation").idxmax().startswith("Petal")
    pd.testing.assert_frame_equal(pd.read_csv("forest/importance.csv"), table)
    assert (tmp_path / "forest/importance.png").read_bytes().startswith(b"\x89PNG")
    cli("fit", DATASETS / "iris.csv", "-t", "Species", "-s", "trees=5", "-o", "gbm")
    table = cli("importance", "gbm", "--method", "cover").table
    assert table["importance"].equals(table["cover"])
    np.testing.assert_allclose(table[["gain", "cover", "frequency"]].sum(), 1)


def test_terms_include_pairs():
    model = treecli.fit(mixed_table(), "y", model="ebm", trees=10, interactions="size & count")
    assert "size & count" in set(treecli.importance(model, method="terms")["feature"])


def test_shap_of_a_linear_model_is_its_mean_absolute_term():
    model = treecli.fit(frame := mixed_table(), "y", model="linear")
    by_shap = treecli.importance(model, frame.drop(columns="y"), method="shap")
    pd.testing.assert_series_equal(values(by_shap), values(treecli.importance(model)))


def test_drop_is_the_difference_of_two_cross_validations():
    model = treecli.fit(frame := mixed_table(), "y", model="linear")
    full, without = (treecli.cv(frame, "y", model="linear", drop=drop).summary["mean"][0] for drop in (None, "size"))
    assert values(treecli.importance(model, frame, method="drop"))["size"] == pytest.approx(without - full)


@pytest.mark.parametrize("is_bare", [False, True])
@pytest.mark.parametrize("rows", ["same", "reordered", "subset", "superset", "few new", "new"])
def test_training_rows_never_judge_the_model(cli, overfitted, tmp_path, rows, is_bare):
    train, new = weak_table(), weak_table(400, seed=1)
    tables = {"same": [train], "reordered": [train[::-1]], "subset": [train[100:500]], "superset": [train, new]}
    pd.concat((tables | {"few new": [train, new[:5]], "new": [new]})[rows]).to_csv("data.csv", index=False)
    outcome = cli("importance", (tmp_path / "run/model.treecli").rename("bare") if is_bare else "run", "data.csv")
    assert abs(values(outcome.table)["noise"]) < 0.15 < values(outcome.table)["flag"]  # 0.8 on the training rows
    assert ("refitted" in outcome.err) == (rows not in ("superset", "new"))
    assert (outcome.table["std"] > 0).all()


def test_a_holdout_judges_the_model_in_whatever_order_it_comes(cli):
    weak_table().to_csv("train.csv", index=False)
    weak_table()[::-1].to_csv("reversed.csv", index=False)
    cli("fit", "train.csv", "-t", "y", *MEMORISING, "--holdout", "0.25", "-o", "run")
    outcome = cli("importance", "run", "--method", "permutation")
    assert "150 held-out rows" in outcome.err
    assert cli("importance", "run", "reversed.csv").out == outcome.out
    unsure = treecli.importance(treecli.load("run"), "reversed.csv")
    assert abs(values(unsure)["noise"]) < 0.15


def test_refits_keep_groups_together(cli):
    random = np.random.default_rng(0)
    group = np.repeat(np.arange(60), 6)
    frame = pd.DataFrame({"g": group, "tag": random.random(60)[group], "z": random.random(360)})
    frame.assign(y=random.normal(size=60)[group]).to_csv("train.csv", index=False)
    cli("fit", "train.csv", "-t", "y", "--group", "g", *MEMORISING, "-o", "run")
    assert values(cli("importance", "run", "train.csv").table)["tag"] < 0.4  # over 1 if groups were cut
    pd.read_csv("train.csv", dtype=str).drop(columns="g")[:200].to_csv("part.csv", index=False)
    assert "group column 'g'" in cli("importance", "run", "part.csv", status=2).err


@pytest.mark.parametrize("make_sketch", [exact_sketch, stored_sketch])
def test_sketches_tell_overlap_from_coincidence(make_sketch):
    for levels in (300, 10**9):  # with few, new rows often equal old ones
        frame = pd.DataFrame(np.random.default_rng(0).integers(0, levels, (24_000, 2)), columns=["x", "y"])
        data = encoded(frame, "y")
        sketch = make_sketch(data.take(np.arange(20_000)))
        assert not sketch.overlap(data.take(np.arange(20_000, 24_000))).is_found
        assert sketch.overlap(data.take(np.arange(500))).is_found
        assert sketch.overlap(data).is_found


def test_versus(cli, overfitted):
    cli("fit", "train.csv", "-t", "y", "-m", "linear", "--drop", "noise", "-o", "line")
    weak_table(seed=1).to_csv("test.csv", index=False)
    table = cli("importance", "run", "test.csv", "--versus", "line", "--plot").table
    assert list(table) == ["feature", "importance_run", "std_run", "importance_line", "std_line"]
    assert values(table, "importance_line")["flag"] == cli("importance", "line", "test.csv").table["importance"][0]
    assert np.isnan(values(table, "importance_line")["noise"])
    np.testing.assert_allclose(
        cli("importance", "run", "--versus", "line", "--method", "own").table.iloc[:, 1:].sum(), 1
    )
    cli("fit", "train.csv", "-t", "noise", "-m", "linear", "-o", "other")
    assert "cannot be compared" in cli("importance", "run", "--versus", "other", status=2).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "gian"], "Did you mean 'gain'"),
        (["train.csv", "--metric", "auc"], "no metric 'auc'"),
        (["train.csv", "--repeats", "0"], "repeats must be"),
        (["train.csv", "--folds", "1"], "folds must be"),
        (["--probes", "0"], "--probes takes"),
        (["--probes", "1000000000000"], "fewer --probes"),
        (["--select", "drop", "--probes", "1"], "--select random"),
        (["--select", "random", "--versus", "run"], "one model at a time"),
        (["--select", "random", "--method", "shap"], "cannot rank by 'shap'"),
    ],
)
def test_mistakes(cli, overfitted, arguments, message):
    assert message in cli("importance", "run", *arguments, status=2).err


def test_a_changed_training_file_is_refused(cli, overfitted):
    weak_table(seed=1).to_csv("train.csv", index=False)
    assert "has changed" in cli("importance", "run", "--method", "permutation", status=2).err
    assert len(cli("importance", "run").table) == 2


@pytest.mark.parametrize("family", ["bagging", "gbm", "adaboost"])
def test_by_default_a_weak_flag_outranks_noise_that_the_model_splits_on(cli, family):
    weak_table().to_csv("train.csv", index=False)
    cli("fit", "train.csv", "-t", "y", "-m", family, "-s", "trees=100", "-o", "run")
    table, own = cli("importance", "run").table, cli("importance", "run", "--method", "own").table
    assert (table["feature"][0], own["feature"][0]) == ("flag", "noise")
    assert values(table, own["method"][0]).to_dict() == values(own).to_dict()
    Path("train.csv").unlink()
    assert cli("importance", "run").table["importance"].equals(own["importance"])


@pytest.mark.parametrize(("method", "idle"), [("own", "folds"), ("shap", "repeats"), ("drop", "repeats")])
def test_an_option_that_the_method_would_ignore_is_mentioned(method, idle, caplog):
    model = treecli.fit(frame := mixed_table(), "y", model="linear")
    treecli.importance(model, frame, method=method, **{idle: 3})
    assert f"`{idle}` has no effect" in caplog.text
