"""A derived column is what a column of the file would be."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import encoded, mixed_table
from treecli import UserError

DERIVE = {"ratio": "size / count", "mix": "log(abs(Ratio) + noise)"}
QUICK = {"model": "cart", "xval": 0}


def precomputed(table):
    ratio = (table["size"] / table["count"]).replace([np.inf, -np.inf], np.nan)
    return table.assign(ratio=ratio, mix=np.log(ratio.abs() + table.noise))


def assert_same(one, other):
    pd.testing.assert_frame_equal(one, other, check_exact=True)


@pytest.mark.parametrize(
    "settings",
    [
        {"trees": 8, "monotone": {"mix": 1}},
        {"model": "linear", "drop": ["size", "ratio"]},
        {"model": "forest", "trees": 4, "features": ["mix", "colour"]},
    ],
)
def test_it_equals_fitting_on_a_table_that_has_the_columns(settings):
    table, new = mixed_table(), mixed_table(60, seed=1)
    model = treecli.fit(table, "y", derive=DERIVE, valid=new, **settings)
    twin = treecli.fit(precomputed(table), "y", valid=precomputed(new), **settings)
    assert (model.schema.columns, model.fingerprint) == (twin.schema.columns, twin.fingerprint)
    assert_same(model.metrics, twin.metrics)
    assert_same(model.predict(new.drop(columns="y")), twin.predict(precomputed(new)))
    assert_same(model.evaluate(new), twin.evaluate(precomputed(new)))


def test_it_may_be_the_target_the_offset_the_weight_and_a_category():
    table = mixed_table().assign(y=lambda rows: rows.y.abs().round(), hours=lambda rows: rows.noise + 1)
    derive = ["t=2*y", "o=log(hours)", "w=count+1", "half=count/2"]
    whole = table.assign(t=2 * table.y, o=np.log(table.hours), w=table["count"] + 1, half=table["count"] / 2)
    settings = {"offset": "o", "weight": "w", "categorical": "half", "loss": "poisson", "trees": 5}
    model = treecli.fit(table, "t", derive=derive, **settings)
    twin = treecli.fit(whole, "t", drop="y", **settings)
    assert_same(model.predict(table.drop(columns="y")), twin.predict(whole))
    assert_same(model.evaluate(table), twin.evaluate(whole))
    with pytest.raises(UserError, match="lacks the column 'y', from which the model derives 't'"):
        model.evaluate(table.drop(columns="y"))


def test_sources_are_read_in_the_notation_of_training(tmp_path):
    header = "Net Weight;start;end;share;y\n"
    lines = [f"{n},5 kg;01/02/2024;{n + 13}/02/2024;{n}%;{n * n}\n" for n in range(14)]
    (tmp_path / "train.csv").write_text(header + "".join(lines) + "NA;01/02/2024;;1%;7\n")
    derive = ["rate = net weight / (end - start)", "part = share * 2"]
    model = treecli.fit(tmp_path / "train.csv", "y", derive=derive, features=["rate", "part"], **QUICK)
    rows = model.read(tmp_path / "train.csv")
    np.testing.assert_array_equal(rows.x[0], [*(np.arange(14) + 0.5) / (np.arange(14) + 12), np.nan])
    (tmp_path / "new.csv").write_text("net_weight;start;end;share\n1,500 kg;01/02/2024;01/03/2024;4%\n")
    assert model.predict(tmp_path / "new.csv", keep=["rate", "part"]).iloc[0].tolist()[:2] == [1.5 / 29, 8]
    (tmp_path / "new.csv").write_text("net_weight;start;end;share\n1,5 lb;01/02/2024;01/03/2024;4%\n")
    with pytest.raises(UserError, match="line 2, column 'net_weight'"):
        model.predict(tmp_path / "new.csv")


def test_a_file_that_has_the_column_too_is_scored_by_its_sources(tmp_path):
    table = mixed_table()
    model = treecli.fit(table, "y", derive=DERIVE, model="linear")
    table.assign(ratio="stale").to_parquet(tmp_path / "new.parquet")
    found = model.predict(tmp_path / "new.parquet", keep=["mix", "ratio"])
    assert list(found) == ["mix", "ratio", "prediction"] and (found.ratio == "stale").all()
    np.testing.assert_array_equal(found.mix, precomputed(table).mix)
    np.testing.assert_array_equal(found.prediction, model.predict(table).prediction)


def test_a_file_without_a_header_keeps_its_width(tmp_path):
    table = mixed_table().drop(columns="colour").dropna()
    table.to_csv(tmp_path / "train.csv", header=False, index=False)
    model = treecli.fit(tmp_path / "train.csv", "4", derive="x=`1`*`2`", **QUICK)
    assert len(model.predict(tmp_path / "train.csv")) == len(table)
    table.assign(more=1).to_csv(tmp_path / "new.csv", header=False, index=False)
    with pytest.raises(UserError, match="no header and 5 columns, and the training file had 4"):
        model.predict(tmp_path / "new.csv")


def test_the_sources_of_a_derived_target_are_features_only_if_listed(caplog):
    derive = ["part = y / 2", "t = part + noise", "echo = noise * 3", "other = size + 1"]
    with caplog.at_level("INFO"):
        assert encoded(mixed_table(), "t", derive=derive).schema.names == ["size", "count", "colour", "other"]
    assert "'noise', 'y', 'part' (the target is derived from it" in caplog.text
    assert encoded(mixed_table(), "t", derive=derive, features=["noise", "echo"]).schema.names == ["noise", "echo"]


@pytest.mark.parametrize(
    "settings", [{}, {"drop": "a"}, {"features": "b"}, {"drop": "a", "offset": "b"}, {"drop": "a", "time": "b"}]
)
def test_nothing_that_reads_the_target_is_an_input(settings):
    with pytest.raises(UserError, match="reads the target 'y'"):
        encoded(mixed_table(), "y", derive=["a = abs(Y)", "b = a + noise"], **settings)


def test_a_weight_may_read_the_target():
    table = mixed_table()
    np.testing.assert_array_equal(encoded(table, "y", derive="w=abs(y)", weight="w").weight, table.y.abs())


def test_a_value_that_is_not_finite_is_a_blank_with_its_cause(caplog):
    table = mixed_table().assign(y=lambda rows: rows.y.abs().round())
    first = (table["count"] == 0).argmax()
    assert len(encoded(table, "t", derive="t = noise / count")) == (table["count"] > 0).sum()
    assert f"row {first}. It is derived as 'noise / count', and there 'count' is 0" in caplog.text
    table.loc[: first - 1, "y"] = np.nan  # so that rows are left out before the offset is looked at
    with pytest.raises(UserError, match=rf"row {first}, column 'o': the offset is missing.*'count' is 0"):
        encoded(table, "y", derive="o = log(count)", offset="o", task="regression")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"derive": "x = sise * 2"}, "no column 'sise' in the data frame. Did you mean 'size'"),
        ({"derive": "x = colour * 2"}, "'colour' is a category, with labels such as"),
        ({"derive": "x = count * 2", "categorical": "count"}, "'count' is read as a category"),
        ({"derive": "Size = count * 2"}, "already a column 'size'"),
        ({"derive": ["x = size", "x = count"]}, "already a column 'x'"),
        ({"derive": ["a = b", "b = size"]}, "'b' is not yet derived"),
        ({"derive": "a = size, b = count"}, "each column takes its own option"),
        ({"derive": {"a": None}}, "missing at the end"),
        ({"derive": {"a": ["size"]}}, "derive must be"),
    ],
)
def test_mistakes(settings, message):
    with pytest.raises(UserError, match=message):
        encoded(mixed_table(), "y", **settings)


def test_the_command_line_standard_input_and_a_saved_config(tmp_path):
    table = mixed_table().rename(columns={"noise": "a, b"})
    table.to_csv(tmp_path / "train.csv", index=False)
    options = ["--derive", "ratio=size/count", "--derive", 'mix=log(abs(ratio) + "a, b")', "-m", "linear"]
    command = [sys.executable, "-m", "treecli", "fit", "-", "-t", "y", *options, "-o", tmp_path / "run"]
    subprocess.run(command, input=(tmp_path / "train.csv").read_bytes(), check=True, capture_output=True)
    again = treecli.fit(tmp_path / "train.csv", config=tmp_path / "run" / "config.yaml")
    assert again.schema.names[-2:] == ["ratio", "mix"]
    assert_same(treecli.predict(tmp_path / "run", table), again.predict(table))
    listed = treecli.show(tmp_path / "run", "features").set_index("feature").sort_index()
    assert listed[["kind", "columns"]].to_numpy().tolist() == [["derived", "ratio, a, b"], ["derived", "size, count"]]


@pytest.mark.parametrize("written", ["\n    a=b: size + 1", '\n    - "`a=b` = size + 1"', "\n    - a=b: size + 1"])
def test_yaml_takes_a_list_or_a_mapping(written, tmp_path):
    (tmp_path / "config.yaml").write_text(f"data:\n  derive:{written}\n")
    assert treecli.fit(mixed_table(), "y", config=tmp_path / "config.yaml", **QUICK).schema.names[-1] == "a=b"


def test_cv_compares_derived_features_but_not_derived_targets():
    table = mixed_table()
    configs = [{"model": "linear"}, {"model": "linear", "data": {"derive": DERIVE}}]
    scores = treecli.cv(table, "y", config=configs).ranking.set_index("model")["mean"]
    assert scores["linear_2"] == treecli.cv(precomputed(table), "y", model="linear").ranking["mean"][0]
    with pytest.raises(UserError, match="must derive the target"):
        treecli.cv(table, "t", config=[{"model": "linear", "data": {"derive": f"t=y*{n}"}} for n in (1, 2)])


def test_tune_and_the_estimators():
    table = mixed_table()
    found = treecli.tune(table, "y", model="linear", trials=2, derive=DERIVE).model
    twin = treecli.tune(precomputed(table), "y", model="linear", trials=2).model
    assert_same(found.predict(table), twin.predict(precomputed(table)))
    regressor, x = pytest.importorskip("treecli.sklearn").TreeRegressor, table.drop(columns="y")
    predicted = regressor("linear", derive=DERIVE).fit(x, table.y).predict(x)
    np.testing.assert_array_equal(predicted, regressor("linear").fit(precomputed(x), table.y).predict(precomputed(x)))


@pytest.mark.parametrize("derived", [("ratio=size/",), ("ratio=size/other",), ("ratio=ratio",)])
def test_an_edited_expression_is_refused_on_loading(derived, tmp_path):
    model = treecli.fit(mixed_table(), "y", derive="ratio=size/count", **QUICK)
    replace(model, schema=replace(model.schema, derived=derived)).save(tmp_path / "model")
    with pytest.raises(UserError, match="is damaged"):
        treecli.load(tmp_path / "model")
