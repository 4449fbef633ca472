"""Selecting variables, and the files that it leaves."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import DATASETS, bundled, encoded, mixed_table
from treecli.config.resolve import resolve_config
from treecli.inspection.decoys import with_copies
from treecli.validation.resampling import refit_folds

SMALL = {"trees": 40, "max_depth": 3}
SMALL_FLAGS = ("-s", "trees=40", "-s", "max_depth=3")
REAL = {"x1", "x2", "x3", "x4", "x5"}


@pytest.mark.parametrize("rule", ["random", "drop"])
def test_friedmans_columns_are_found_and_fit_accepts_them(cli, rule):
    cli("fit", DATASETS / "friedman.csv", "-t", "y", *SMALL_FLAGS, "-o", "run")
    table = cli("importance", "run", "--select", rule, "--plot").table
    assert list(table)[:4] == ["feature", "importance", "threshold", "verdict"]
    assert set(table["feature"][:5]) == REAL
    assert ((table["importance"] > table["threshold"]) == (table["verdict"] == "keep")).all()
    kept = set(table["feature"][table["verdict"] != "drop"])
    assert kept >= REAL
    assert len(kept) <= 6
    pd.testing.assert_frame_equal(pd.read_csv("run/selection.csv"), table)
    assert "repeated within each fold" in Path("run/selection.md").read_text()
    assert Path("run/selection.png").exists()
    cli("fit", "-c", "run/selected.yaml", "-o", "small")
    assert set(treecli.load("small").schema.names) == kept


def test_errors_before_and_after_are_those_of_cv():
    frame = bundled("friedman")[:400]
    selection = treecli.select(treecli.fit(frame, "y", **SMALL), frame)
    np.testing.assert_allclose(selection.errors["before"], treecli.cv(frame, "y", **SMALL).summary["mean"])
    chosen_on_all = treecli.cv(frame, config=selection.config).summary["mean"]
    np.testing.assert_allclose(selection.errors["after"], chosen_on_all, rtol=0.05)


def test_a_holdout_has_no_part_in_selecting():
    frame = bundled("friedman")[:400].assign(when=range(400))
    spoiled = frame.assign(y=frame["y"].where(frame["when"] < 300, 0))
    models = [treecli.fit(each, "y", time="when", holdout=0.25, **SMALL) for each in (frame, spoiled)]
    first, second = treecli.select(models[0], frame), treecli.select(models[1], spoiled)
    pd.testing.assert_frame_equal(first.table, second.table)
    honest = first.errors.set_index(["data", "metric"]).loc["valid", "rmse"]
    assert honest["before"] == pytest.approx(models[0].metrics["value"][0])
    assert honest["after"] == pytest.approx(treecli.fit(frame, config=first.config).metrics["value"][0])


@pytest.mark.parametrize("method", [None, "permutation"])
def test_probes_show_in_the_ranking_and_the_best_is_the_threshold(method):
    frame = mixed_table().rename(columns={"noise": "Random 1"})
    table = treecli.select(treecli.fit(frame, "y", **SMALL), frame, probes=2, method=method).table
    probes = table[table["verdict"] == "probe"]
    assert set(probes["feature"]) == {"random_2", "random_3"}
    assert (table["threshold"] == probes["importance"].max()).all()
    assert list(table["verdict"][: probes.index[0]]) == ["keep"] * probes.index[0]
    assert "keep" not in set(table["verdict"][probes.index[0] :])


def test_with_nothing_to_keep_the_config_does_not_fall_back_on_every_column(cli):
    pd.DataFrame(np.random.default_rng(0).random((200, 4)), columns=list("abcy")).to_csv("noise.csv", index=False)
    cli("fit", "noise.csv", "-t", "y", "-s", "trees=2", "-s", "min_gain=1000", "-o", "run")
    outcome = cli("importance", "run", "--select", "random")
    assert set(outcome.table["verdict"]) == {"drop"}
    assert "better than chance" in outcome.err
    cli("fit", "-c", "run/selected.yaml", "-o", "small")
    assert len(treecli.load("small").schema.names) == 1


@pytest.mark.parametrize(
    "recipe",
    [
        {"model": "gbm", "monotone": {"X1": 1, "x9": 1}, "interactions": [["x1", "x2", "x8"], ["x9", "x10"]]},
        {"model": "ebm", "monotone": {"x7": 1}, "interactions": ["x1 & x2", "x8 & x9"]},
    ],
)
def test_parameters_forget_dropped_columns(recipe):
    frame = bundled("friedman")[:400]
    selection = treecli.select(treecli.fit(frame, "y", trees=20, **recipe), frame, rule="drop", folds=2)
    assert "x9" not in selection.features
    assert len(selection.config.model.interactions) == 1
    assert treecli.fit(frame, config=selection.config).schema.names == selection.features


def test_a_bare_model_gets_a_config_for_the_data_given(cli):
    frame = mixed_table()
    frame.to_csv("rows.csv", index=False)
    treecli.fit(frame, "y", model="linear").save("bare.treecli")
    assert "Give DATA" in cli("importance", "bare.treecli", "--select", "random", status=2).err
    cli("importance", "bare.treecli", "rows.csv", "--select", "random", "-o", "out")
    cli("fit", "-c", "out/selected.yaml", "-o", "small")
    assert "size" in treecli.load("small").schema.names


def test_awkward_names_stay_text(cli):
    names = ["[red]x", "<b>", "$a$", "a/b|c", "=1+1", "o'neil\"", "no", "null", "a, b", "![x](y)"]
    frame = pd.DataFrame(np.random.default_rng(0).random((200, len(names))), columns=names)
    frame.assign(y=frame.sum(axis=1)).to_csv("odd.csv", index=False)
    cli("fit", "odd.csv", "-t", "y", "-m", "linear", "-o", "run")
    shown = cli("importance", "run", "--select", "random", "--plot", "--format", "table").out
    assert all(name in shown for name in names)
    page = Path("run/selection.md").read_text()
    assert all(text in page for text in ("&lt;b&gt;", r"a/b\|c", r"\$a\$", r"\!\[x\](y)"))
    assert "'=1+1" in set(pd.read_csv("run/selection.csv")["feature"])
    cli("fit", "-c", "run/selected.yaml", "-o", "small")
    assert treecli.load("small").schema.names == names


def test_threads_change_nothing():
    model = treecli.fit(frame := mixed_table(200, classes=3), "y", trees=5)
    pd.testing.assert_frame_equal(*(treecli.select(model, frame, threads=count).table for count in (1, 3)))


def test_noise_with_many_levels_is_dropped_and_does_not_hide_a_weak_column():
    random = np.random.default_rng(0)
    flag, strong = random.integers(0, 2, 600), random.normal(size=600)
    frame = pd.DataFrame(random.normal(size=(600, 12))).add_prefix("noise").assign(flag=flag, strong=strong)
    frame["code"] = np.char.add("c", random.integers(0, 60, 600).astype(str))
    frame["y"] = strong + 0.5 * flag + random.normal(size=600)
    selection = treecli.select(treecli.fit(frame, "y", **SMALL), frame)
    assert sorted(selection.table["feature"]) == sorted(frame.columns[:-1])
    assert {"flag", "strong"} <= set(selection.features)
    assert "code" not in selection.features
    assert "screened again" in selection.screening.method


def test_copies_keep_the_pattern_of_groups():
    group = np.random.default_rng(0).integers(0, 30, 300)
    frame = mixed_table(300).assign(group=group, of_group=np.sqrt(group))
    data = encoded(frame, "y", group="group", features=["noise", "of_group"])
    noise, _, noise_copy, copy = with_copies(data, 0, 1).x
    assert sorted(noise_copy) == sorted(noise) and (noise_copy != noise).mean() > 0.9
    by_group = pd.Series(copy).groupby(group)
    assert (by_group.nunique() == 1).all() and sorted(by_group.first()) == sorted(np.sqrt(np.arange(30)))
    assert (copy != np.sqrt(group)).mean() > 0.8


def test_columns_of_groups_must_beat_probes_of_groups():
    random, group = np.random.default_rng(0), np.arange(400) // 10
    frame = pd.DataFrame(random.normal(size=(40, 6))[group], columns=[*"abcdey"]).assign(x=random.normal(size=400))
    frame = frame.assign(y=frame.y + frame.x, group=group)
    table = treecli.select(treecli.fit(frame, "y", group="group", **SMALL), frame, probes=10).table
    assert (table["verdict"] == "probe").sum() == 20 and table["threshold"].nunique() == 2
    assert "x" in (kept := set(table["feature"][table["verdict"] == "keep"])) and len(kept) <= 2


def test_many_given_folds_are_merged_for_screening():
    data = encoded(mixed_table(100).assign(part=np.arange(100) % 50), "y", fold_column="part")
    folds = refit_folds(data, resolve_config(None, {"fold_column": "part"}), 3).folds
    assert len(folds) == 3 and all(not {*data.fold[fold.split.train]} & {*data.fold[fold.split.test]} for fold in folds)
