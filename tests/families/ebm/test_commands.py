"""The EBM from the command line: its tables, pictures and refusals."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import mixed_table
from treecli.output.plots.terms import term_picture
from treecli.runtime.errors import UserError
from treecli.runtime.progress import Listener, listening


def fit(cli, frame, *assignments, status=0):
    frame.to_csv("data.csv", index=False)
    settings = [word for assignment in ("bags=2", *assignments) for word in ("-s", assignment)]
    return cli("fit", "data.csv", "-t", "y", "-m", "ebm", "-o", "run", *settings, status=status)


def rows_of(table, values, suffix=""):
    """[value, row of the table]: whether the value falls there."""
    values = values.to_numpy()[:, None]
    labels = table[f"bin{suffix}"].to_numpy()
    if f"from{suffix}" not in table:
        return np.where(pd.isna(values), "(missing)", values) == labels
    inside = (table[f"from{suffix}"].to_numpy() <= values) & (values < table[f"below{suffix}"].to_numpy())
    return np.where(np.isnan(values), labels == "(missing)", inside)


def test_the_printed_tables_add_up_to_the_prediction(cli):
    frame = mixed_table()
    fit(cli, frame, "interactions=colour & size")
    total = float(cli("show", "run").table.set_index("property")["value"]["intercept"])
    for name, importance in cli("show", "run", "--table", "terms").table[["term", "importance"]].to_numpy():
        table, columns = cli("show", "run", "--table", name).table, name.split(" & ")
        suffixes = ["_1", "_2"] if len(columns) == 2 else [""]
        found = np.all([rows_of(table, frame[c], suffix) for c, suffix in zip(columns, suffixes, strict=True)], axis=0)
        np.testing.assert_array_equal(found.sum(axis=0), table["weight"])
        assert np.abs(found @ table["score"].to_numpy()).mean() == pytest.approx(importance)
        total = total + found @ table["score"].to_numpy()
    np.testing.assert_allclose(cli("predict", "run", "data.csv").table["prediction"], total)


def test_awkward_names_reach_their_tables_and_pictures(cli):
    names = {"size": "R&D $a$", "count": "metrics", "colour": "a/b"}
    fit(cli, mixed_table(classes=3).drop(columns="noise").rename(columns=names), "interactions=R&D $a$ & a/b")
    assert list(cli("show", "run", "--table", "metrics").table) == ["data", "metric", "value"]
    assert set(cli("show", "run", "--table", "term:metrics").table["class"]) == set("abc")
    assert "each term" in cli("show", "run", "--table", "nothing", status=2).err
    cli("show", "run", "--table", "a/b & R&D $a$", "--plot")
    assert len(list(Path("run").glob("*.png"))) == 1
    cli("show", "run", "--plot")
    assert len(list(Path("run").glob("term*.png"))) == 5


def test_a_curve_shows_its_band_its_density_and_its_missing_bin():
    frame = mixed_table()
    model = treecli.fit(frame, "y", model="ebm", bags=3)
    term = model.predictor.terms[0]
    curve, missing, density, missing_bar = term_picture(term, model.schema).axes
    np.testing.assert_array_equal(curve.lines[1].get_ydata()[::2], term.scores[1:, 0])
    assert curve.collections[0].get_paths()[0].vertices[:, 1].max() == (term.scores + term.spread)[1:].max()
    assert missing.containers[0][0].get_ydata() == term.scores[0]
    assert density.patches[0].get_data().values.sum() == pytest.approx(frame["size"].count())
    assert missing_bar.patches[0].get_height() == frame["size"].isna().sum()


def test_a_run_with_named_pairs_can_be_repeated_from_its_config(cli):
    mixed_table().to_csv("data.csv", index=False)
    model = "{family: ebm, bags: 2, interactions: [[noise, colour], count & noise], monotone: {size: 1}}"
    Path("ebm.yaml").write_text(f"data: {{path: data.csv, target: y}}\nmodel: {model}\n")
    cli("fit", "-c", "ebm.yaml", "-o", "run")
    cli("fit", "-c", "run/config.yaml", "-o", "again")
    assert treecli.load("again").predictor.term_columns()[4:] == [(2, 3), (1, 3)]
    assert cli("predict", "run", "data.csv").out == cli("predict", "again", "data.csv").out


@pytest.mark.parametrize(
    ("assignments", "classes", "message"),
    [
        (["interactions=size"], 0, "as `a & b`"),
        (["interactions=size & sise"], 0, "Did you mean 'size'"),
        (["interactions=size & size"], 0, "two different columns"),
        (["interactions=size & count", "monotone=size:1"], 0, "a pair could undo"),
        (["monotone=colour:1"], 0, "is a category"),
        (["monotone=size:2"], 0, "monotone must be"),
        (["monotone=size:1"], 3, "two classes"),
        (["early_stopping=0"], 0, "needs `trees`"),
        (["trees=5", "smoothing=6"], 0, "among the `trees`"),
        (["interactions=0", "pair_bins=8"], 0, "no effect"),
    ],
)
def test_mistakes_are_named(cli, assignments, classes, message):
    assert message in fit(cli, mixed_table(classes=classes), *assignments, status=2).err


@pytest.mark.parametrize(
    "edit",
    [
        lambda term: replace(term, scores=term.scores[:-1]),
        lambda term: replace(term, scores=term.scores * np.nan),
        lambda term: replace(term, axes=(replace(term.axes[0], column=9), term.axes[1])),
        lambda term: replace(term, axes=(replace(term.axes[0], cuts=term.axes[0].cuts[::-1]), term.axes[1])),
        lambda term: replace(term, axes=(term.axes[0], replace(term.axes[1], level_cells=np.array([-1, 2, 3, 4])))),
    ],
)
def test_an_edited_model_is_refused(edit, tmp_path):
    model = treecli.fit(mixed_table(), "y", model="ebm", trees=2, interactions=["size & colour"])
    *others, pair = model.predictor.terms
    replace(model, predictor=replace(model.predictor, terms=(*others, edit(pair)))).save(tmp_path / "model")
    with pytest.raises(UserError, match="damaged"):
        treecli.load(tmp_path / "model")


def test_an_interrupt_ends_the_fit_within_a_round():
    class Interrupter(Listener):
        rounds = 0

        def advance(self, task, steps):
            self.rounds += 1
            if self.rounds == 5:
                raise KeyboardInterrupt

    with listening(listener := Interrupter()), pytest.raises(KeyboardInterrupt):
        treecli.fit(mixed_table(), "y", model="ebm", trees=100_000, bags=4, threads=2)
    assert listener.rounds < 1000
