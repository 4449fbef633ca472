import json
import sys
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest

import treecli
from tests.output.export.engines import assert_agrees, in_sqlite
from tests.support import DATASETS, mixed_table
from treecli.config.families import FAMILIES
from treecli.config.resolve import resolve_config


@pytest.fixture
def run(cli):
    mixed_table(classes=2).to_csv("table.csv", index=False)
    cli("fit", "table.csv", "-t", "y", "-s", "trees=8", "--missing", "-200", "-o", "run")
    return "run"


def test_a_table_of_text_is_read_as_predict_reads_it(cli, run, database):
    sizes, colours = ["", " 1.5 ", "NA", "-200", "-2e0", "1,5"], [" RED ", "", "Blue", "pink", "grey", "red"]
    rows = pd.DataFrame({"id": list("abcdef"), "size": sizes, "count": "3", "colour": colours, "noise": "0.5"})
    flags = ["--table", 'my "rows"', "--keep", "id", "--cutoff", "0.2"]
    if database.dialect:
        flags += ["--dialect", database.dialect]
    found = database.run(cli("export", run, "--to", "sql", *flags).out, rows, 'my "rows"')
    assert_agrees(found[:5], treecli.load(run).predict(rows[:5], keep=["id"], cutoff=0.2))
    assert found.iloc[5, 1:].isna().all()  # not read as 1, or as 0


def test_a_missing_column_is_an_error_in_sqlite(run):
    with pytest.raises(pd.errors.DatabaseError, match=r"no such column: source\.size"):
        in_sqlite(treecli.export(run, "sql"), mixed_table().drop(columns="size"))


def test_files_are_not_replaced_unasked(cli, run):
    cli("export", run, "--to", "json", "-o", "out/model.json")
    assert json.loads(Path("out/model.json").read_text())["family"] == "gbm"
    assert "--overwrite" in cli("export", run, "--to", "sql", "-o", "out/model.json", status=2).err
    cli("export", run, "--to", "sql", "-o", "out/model.json", "--overwrite")
    assert Path("out/model.json").read_text().startswith("WITH")


def test_refusals(cli, run, monkeypatch):
    assert "only to --to sql" in cli("export", run, "--to", "json", "--table", "t", status=2).err
    assert "dialect" in cli("export", run, "--to", "json", "--dialect", "duckdb", status=2).err
    assert "Did you mean 'postgres'" in cli("export", run, "--to", "sql", "--dialect", "postgresql", status=2).err
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "[onnx]" in cli("export", run, "--to", "onnx", status=2).err
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "--out model.onnx" in cli("export", run, "--to", "onnx", status=2).err
    posterior = treecli.fit("table.csv", "y", model="bart", trees=3, chains=1, burn=5, draws=10)
    with pytest.raises(treecli.UserError, match="posterior draws"):
        treecli.export(posterior, "sql")
    twins = treecli.fit(mixed_table().rename(columns={"noise": "SIZE"}), "y", model="linear")
    with pytest.raises(treecli.UserError, match="differ only in case"):
        treecli.export(twins, "sql")


@pytest.mark.parametrize("family", FAMILIES)
def test_init_prints_the_defaults_and_every_line_can_be_switched_on(cli, family):
    text = cli("init", DATASETS / "boston.csv", "-t", "medv", "-m", family).out
    expected = resolve_config(None, {"path": DATASETS / "boston.csv", "target": "medv", "model": family})
    switched_on = [line if after else line.replace("  # ", "  ") for line, after in pairwise(text.splitlines())]
    for written in text, "\n".join(switched_on):
        Path("config.yaml").write_text(written)
        assert resolve_config("config.yaml", {}) == expected


def test_fit_takes_the_config_from_any_folder_whatever_the_names(cli):
    names = {"y": "no: #1", "size": "a\nseed: 5", "noise": "null"}
    mixed_table().rename(columns=names).to_csv("table.csv", index=False)
    flags = ["table.csv", "-t", names["y"], "--drop", "null", "-s", "trees=3"]
    Path("configs").mkdir()
    Path("configs/first.yaml").write_text(cli("init", *flags).out)
    assert cli("fit", "-c", "configs/first.yaml").out == cli("fit", *flags).out
    assert "Did you mean 'colour'" in cli("init", "table.csv", "-t", "color", status=2).err


def test_shell_completion_and_version(cli, monkeypatch):
    assert cli("--version").out == f"treecli {treecli.__version__}\n"
    for name, value in {"_TREECLI_COMPLETE": "complete_bash", "COMP_WORDS": "treecli exp", "COMP_CWORD": "1"}.items():
        monkeypatch.setenv(name, value)
    assert cli().out.split() == ["explain", "export"]


def test_the_deepest_query_leaves_sqlite_room_to_wrap_it():
    table = mixed_table(1500, classes=3).assign(
        day=lambda rows: (pd.Timestamp("2020-01-01") + pd.to_timedelta(rows.noise * 900, "D")).dt.strftime("%F %R"),
        shop=lambda rows: "s" + (rows.index % 90).astype(str),
        y=lambda rows: rows.y.sample(frac=1, random_state=0).to_numpy(),
    )
    model = treecli.fit(table, "y", trees=40, max_depth=14, min_leaf=1, min_child_weight=0)
    query = f"SELECT * FROM ({treecli.export(model, 'sql')}) AS scored"
    assert_agrees(in_sqlite(query, table[:20]), model.predict(table[:20]))
