"""fit, predict and evaluate, as a user runs them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import DATASETS, bundled
from treecli.output import results

PENGUINS = DATASETS / "penguins.csv"
FIT = ("fit", PENGUINS, "-t", "species", "-s", "trees=5")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_fit_writes_a_run_that_its_config_repeats(cli):
    printed = cli(*FIT, "--holdout", 0.25, "--plot", "-o", "first").table
    assert list(printed["data"].unique()) == ["valid", "train"]
    assert json.loads(Path("first/metrics.json").read_text())["valid"]["logloss"] == printed["value"][0]
    assert pd.read_csv("first/log.csv")["valid_logloss"].iloc[-1] == pytest.approx(printed["value"][0])
    assert Path("first/log.png").read_bytes().startswith(b"\x89PNG")
    cli("fit", "-c", "first/config.yaml", "--plot", "-o", "second")
    assert contents("first") == contents("second")


def test_without_out_each_run_gets_a_new_folder(cli):
    said = [cli(*FIT, "-q").err for _ in range(2)]
    assert sorted(f"Saved in {folder}\n" for folder in Path("runs").iterdir()) == sorted(said)


def test_predict_matches_python_at_full_precision(cli):
    cli(*FIT, "-o", "run")
    text = bundled("penguins").assign(id=[f"{row:03}" for row in range(344)]).to_csv(index=False)
    printed = cli("predict", "run", "-", "--keep", "id", stdin=text)
    assert printed.out.splitlines()[8].startswith("007,Adelie,")
    expected = treecli.load("run").predict(bundled("penguins"))
    pd.testing.assert_frame_equal(printed.table.drop(columns="id"), expected, check_exact=True)
    assert json.loads(cli("predict", "run", PENGUINS, "--format", "json").out) == expected.to_dict("records")


def test_a_log_target_is_predicted_and_scored_on_both_scales(cli):
    cli("fit", DATASETS / "boston.csv", "-t", "medv", "--transform", "log", "-s", "trees=20", "-o", "run")
    predicted, actual = cli("predict", "run", DATASETS / "boston.csv").table["prediction"], bundled("boston")["medv"]
    scored = cli("evaluate", "run", DATASETS / "boston.csv")
    values = scored.table.set_index("metric")["value"]
    assert values["rmse"] == pytest.approx(((predicted - actual) ** 2).mean() ** 0.5)
    assert values["log_rmse"] == pytest.approx((np.log(predicted / actual) ** 2).mean() ** 0.5)
    assert "optimistic" in scored.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", PENGUINS, "-t", "speces"), "species"),
        (("fit", PENGUINS), "--target"),
        (("fit", "absent.csv", "-t", "y"), "absent.csv"),
        ((*FIT, "-s", "max_dept=3"), "max_depth"),
        ((*FIT, "-s", "subsample=2"), "subsample must be"),
        ((*FIT, "-s", "l2"), "KEY=VALUE"),
        ((*FIT, "--threads", 0), "threads"),
        ((*FIT, "--drop", "iland"), "island"),
        (("fit", "-c", "absent.yaml"), "absent.yaml"),
    ],
)
def test_a_mistake_gets_one_message_and_harms_no_earlier_run(cli, arguments, message):
    cli(*FIT, "-o", "run")
    before = contents("run")
    refused = cli(*arguments, "-o", "run", "--overwrite", status=2)
    assert refused.out == "" and refused.err.count("\n") == 1 and message in refused.err
    assert contents("run") == before


def test_a_full_disk_harms_no_earlier_run(cli, monkeypatch):
    def fail(path, value):
        raise OSError(28, "No space left on device")

    cli(*FIT, "-o", "run")
    before = contents("run")
    monkeypatch.setattr(results, "write_json", fail)
    assert "No space left" in cli(*FIT, "-s", "l2=9", "-o", "run", "--overwrite", status=1).err
    assert contents("run") == before


def test_overwrite_touches_only_what_treecli_wrote(cli):
    Path("notes.txt").write_text("mine")
    Path("log.csv").write_text("mine too")
    assert "not empty" in cli(*FIT, "-o", ".", status=2).err
    assert "log.csv is in the way" in cli(*FIT, "-o", ".", "--overwrite", status=2).err
    Path("log.csv").rename("folds.txt")
    cli(*FIT, "-o", ".", "--overwrite", "--plot")
    cli(*FIT, "-o", ".", "--overwrite")
    assert not Path("log.png").exists()
    assert (Path("notes.txt").read_text(), Path("folds.txt").read_text()) == ("mine", "mine too")


def test_labels_stay_text_in_terminals_and_spreadsheets(cli):
    labels = ["=1+1", '[red]o"k,\x1b[2J']
    pd.DataFrame({"x": np.arange(40), "y": np.repeat(labels, 20)}).to_csv("odd.csv", index=False)
    cli("cv", "odd.csv", "-t", "y", "-s", "trees=5", "-o", "folds")
    assert set(pd.read_csv("folds/predictions.csv")["actual"]) == {"'=1+1", labels[1]}
    assert "\x1b" not in cli("fit", "odd.csv", "-t", "y", "-s", "trees=5", "-o", "run").err
    assert set(cli("predict", "run", "odd.csv").table["prediction"]) == set(labels)
    shown = cli("predict", "run", "odd.csv", "--format", "table").out
    assert '[red]o"k,\\x1b[2J' in shown and "\x1b" not in shown
