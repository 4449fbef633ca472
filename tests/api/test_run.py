"""Run folders from Python, and the held-out predictions that they keep."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import FIXTURES, mixed_table
from treecli.validation import cross_predict, fitting

QUICK = {"cart": {}, "chaid": {}, "forest": {"trees": 30}, "gbm": {"effort": "low"}, "ebm": {"bags": 2}}


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mixed_table().to_csv("train.csv", index=False)
    return "train.csv"


def forbid_fitting(monkeypatch):
    for module in cross_predict, fitting:
        monkeypatch.setattr(module, "fit_family", lambda *_: pytest.fail("refitted"))


def test_python_writes_the_folder_that_the_command_writes(cli, train):
    cli("fit", train, "-t", "y", "-m", "cart", "--holdout", 0.2, "--drop", "noise", "-o", "shell")
    treecli.fit(train, "y", model="cart", holdout=0.2, drop=["noise"], out="python")
    treecli.Run("shell").save("copy")
    files = [{path.name: path.read_bytes() for path in Path(name).iterdir()} for name in ("shell", "python", "copy")]
    assert files[0] == files[1] == files[2]
    with pytest.raises(treecli.UserError, match="overwrite=True"):
        treecli.fit(train, "y", model="cart", out="python")


def test_nothing_is_written_unasked(train):
    model = treecli.fit(train, "y", model="cart")
    for command in treecli.importance, treecli.pdp, treecli.explain, treecli.evaluate, treecli.report:
        command(model, train)
    assert [path.name for path in Path().iterdir()] == [train]


def test_each_command_saves_in_the_run_folder(train):
    treecli.tune(train, "y", model="cart", trials=3, out="run")
    treecli.tune(resume=True, out="run", trials=5)
    run = treecli.Run("run")
    treecli.importance(run, out=True)
    selection = treecli.select(run, out=True)
    treecli.pdp(run, features="size", out=True)
    treecli.explain(run, train, row=1, plot=True)
    treecli.evaluate(run, train, plot=True)
    treecli.show(run, plot=True)
    assert treecli.report(run, top=0, out=True).path == Path("run/report.html")
    expected = {"importance.csv", "selected.yaml", "pdp_size.png", "waterfall_1.png", "residuals.png", "tree.png"}
    assert expected <= {path.name for path in Path("run").iterdir()}
    assert len(run.trials) == 5
    pd.testing.assert_frame_equal(run.selection, selection.table)


@pytest.mark.parametrize("family", QUICK)
def test_the_kept_predictions_give_the_printed_error_and_the_reports(family, train, monkeypatch):
    printed = treecli.fit(train, "y", model=family, out="run", **QUICK[family]).metrics["value"]
    with monkeypatch.context() as patch:  # the report's ranking of columns may refit
        forbid_fitting(patch)
        kept, judged = treecli.Run("run").held_out, treecli.Run("run").evaluation_rows().predictions()
    misses = mixed_table()["y"].to_numpy()[kept["row"] - 1] - kept["prediction"]
    assert np.sqrt(np.mean(misses**2)) == pytest.approx(printed[0])
    assert judged.values[:, 0].tolist() == kept["prediction"].tolist()
    assert f"miss by {printed[1]:.3g} on average" in treecli.report("run", top=0).verdict


@pytest.mark.parametrize("classes", [0, 2])
def test_pruning_needs_no_refit_and_equals_one(classes, train, monkeypatch):
    mixed_table(classes=classes).to_csv(train, index=False)
    settings = {"model": "cart", "cp": 0.001, "holdout": 0.2} | ({"costs": {"b": 3}} if classes else {})
    treecli.fit(train, "y", out="run", **settings)
    expected = treecli.fit(train, "y", max_leaves=2, **settings)
    forbid_fitting(monkeypatch)
    treecli.prune("run", leaves=5, out="smaller")
    pruned = treecli.prune("smaller", leaves=2)
    pd.testing.assert_frame_equal(pruned.metrics, expected.metrics)
    pd.testing.assert_frame_equal(treecli.Run(pruned).held_out, treecli.Run(expected).held_out)
    assert pruned.cutoff == expected.cutoff


def test_another_models_predictions_are_not_used(train):
    for seed in 1, 2:
        treecli.fit(train, "y", model="cart", seed=seed, out=f"run{seed}")
    shutil.copy("run2/held_out.zip", "run1")
    assert treecli.Run("run1").evaluation_rows().predictions() is None
    Path("run2/held_out.zip").write_text("edited")
    assert "cross-validation" in treecli.report("run2", top=0).verdict


def test_run_folders_of_the_first_release_still_work(cli):
    """They keep no held-out predictions."""
    shutil.copytree(FIXTURES / "runs" / "0.1.0", ".", dirs_exist_ok=True)
    for name, basis in {"gbm": "cross-validation", "cart": "set aside", "tuned": "tuning never saw"}.items():
        assert treecli.Run(name).held_out is None
        assert basis in cli("report", name, "--top", 1).err
        assert cli("importance", name, "--method", "permutation").table["feature"][0] == "size"
    assert "The search ran 3 trials" in Path("tuned/report.html").read_text("utf-8")
    assert {"rmse", "mae"} <= set(cli("prune", "cart", "--leaves", 3).table["metric"])
    assert len(cli("tune", "--resume", "-o", "tuned", "--trials", 5).table) == 5
