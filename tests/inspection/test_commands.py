from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from tests.support import mixed_table

AWKWARD = ["[red]x", "<b>", "$a$", "a/b", "=1+1", "o'neil\"", "x,y"]


@pytest.fixture
def fit(cli):
    def call(frame, *options, out="run"):
        frame.to_csv("train.csv", index=False)
        cli("fit", "train.csv", "-t", "y", "-o", out, *(options or ("-s", "trees=10")))

    return call


def words_in(path):
    """The text of an SVG, which matplotlib writes as comments beside the glyphs."""
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    comments = ElementTree.parse(path, parser).iter(ElementTree.Comment)
    return " ".join(ElementTree.fromstring(f"<a>{each.text.strip()}</a>").text or "" for each in comments)


def test_pdp_reads_the_training_file_and_writes_beside_the_model(cli, fit):
    fit(mixed_table(150))
    done = cli("pdp", "run", "-f", "SIZE", "--grid", 7, "--clusters", 2, "--chart")
    assert list(done.table) == ["size", "prediction"] and len(done.table) == 7
    assert Path("run/pdp_size.csv").read_text() == done.out
    assert Path("run/pdp_size.png").read_bytes().startswith(b"\x89PNG")
    assert len(pd.read_csv("run/ice_size.csv")) == 150 * 7 and len(pd.read_csv("run/clusters_size.csv")) == 2 * 7
    assert "Mean predicted y, by size" in done.err and "┌" in done.err
    mixed_table(150, seed=1).to_csv("train.csv", index=False)
    assert "has changed" in cli("pdp", "run", "-f", "size", status=2).err


def test_pdp_takes_the_leading_columns_by_default(cli, fit):
    fit(mixed_table(300, classes=3))
    table = cli("pdp", "run", "--top", 2, "-o", "out", "--image", "svg").table
    assert list(table) == ["feature", "value", "p_a", "p_b", "p_c"]
    assert list(table.feature.unique()) == ["size", "colour"]
    assert "Mean probability of y" in words_in("out/pdp.svg") and "green (" in words_in("out/pdp_colour.svg")


def test_pdp_of_two_columns_and_two_models(cli, fit):
    fit(frame := mixed_table(150), "-m", "cart", out="tree")
    fit(frame)
    pair = ("-f", "size", "-f", "count", "--image", "svg")
    done = cli("pdp", "tree", *pair, "--values", "-1,0,1", "--versus", "run", "--points", "--chart")
    assert list(done.table) == ["model", "size", "count", "prediction", "rows"] and len(done.table) == 2 * 3 * 6
    assert "Grey cells hold no rows" in words_in("tree/pdp_size_by_count.svg") and "Across: size" in done.err
    cli("pdp", "run", *pair, "--surface")
    assert "on size and count" in words_in("run/pdp_size_by_count.svg")


def test_pdp_spells_dates_and_reads_standard_input(cli, fit):
    days = pd.date_range("2024-01-01", periods=100)
    fit(frame := pd.DataFrame({"day": days, "y": np.arange(100) // 50 + np.linspace(0, 0.1, 100)}))
    rows = frame[["day"]].to_csv(index=False)
    table = cli("pdp", "run", "-", "-f", "day", "--values", "2024-01-10,2024-04-01", "--no-plot", stdin=rows).table
    assert list(table.day) == ["2024-01-10", "2024-04-01"] and table.prediction.diff()[1] > 0.2
    assert not Path("run/pdp_day.png").exists()


def test_awkward_names_stay_text(cli, fit):
    frame = pd.DataFrame(np.random.default_rng(0).random((80, len(AWKWARD))), columns=AWKWARD)
    frame["$a$"] = np.where(frame["$a$"] > 0.5, "=cmd()", "_\x1b[31m$\\b$")
    fit(frame.assign(y=frame.sum(axis=1, numeric_only=True) + (frame["$a$"] == "=cmd()")), "-m", "linear")
    every = [part for name in AWKWARD for part in ("-f", name)]
    done = cli("pdp", "run", *every, "--each", "--grid", 3, "--no-plot", "--chart", "-o", "out")
    assert list(done.table.feature.unique()) == AWKWARD and "\x1b" not in done.err
    assert all(f"by {name}" in done.err for name in AWKWARD)
    files = [path.read_text() for path in Path("out").glob("pdp_*.csv")]
    assert len(files) == len(AWKWARD) and not any(line[0] == "=" for text in files for line in text.splitlines())
    cli("pdp", "run", "-f", "<b>", "-f", "$a$", "--image", "svg", "-o", "pair")
    assert "on <b> and $a$" in words_in(next(Path("pair").glob("*.svg")))
    table = cli("explain", "run", "train.csv", "--row", 1, "--plot", "--image", "svg").table
    assert list(table)[1:-1] == AWKWARD and all(name in words_in("run/waterfall_1.svg") for name in AWKWARD)


def test_features_may_be_named_like_results(cli, fit):
    fit(mixed_table(100, classes=3).rename(columns={"size": "base", "count": "class", "colour": "p_a"}))
    table = cli("explain", "run", "train.csv", "--keep", "noise").table
    terms = ["base (contribution)", "class (contribution)", "p_a", "noise (contribution)"]
    assert list(table) == ["noise", "class", "base", *terms, "prediction"] and list(table["class"][:3]) == list("abc")
    assert list(cli("pdp", "run", "-f", "p_a", "--no-plot").table) == ["p_a (value)", "p_a", "p_b", "p_c"]


def test_explain_names_its_scale_keeps_ids_and_draws_only_when_asked(cli, fit):
    fit(frame := mixed_table(120, classes=2))
    rows, before = frame[:30].assign(id="007").to_csv(index=False), set(Path("run").iterdir())
    done = cli("explain", "run", "-", "--keep", "id", stdin=rows)
    assert done.out.startswith("id,base,size,count,colour,noise,prediction\n007,") and "log-odds of y = b" in done.err
    assert set(Path("run").iterdir()) == before
    cut = cli("explain", "run", "-", "--cutoff", 0.3, stdin=rows).table
    assert list(cut.predicted) == list(np.where(cut.prediction >= np.log(0.3 / 0.7), "b", "a"))
    cli("explain", "run", "train.csv", "--plot", "-f", "size,colour", "--image", "svg")
    for stem in ("contributions", "contributions_size", "contributions_colour"):
        assert "Contribution to log-odds of y = b" in words_in(f"run/{stem}.svg")
    assert (
        cli("explain", "run", "-", stdin=rows.splitlines()[0] + "\n").out == "base,size,count,colour,noise,prediction\n"
    )


def test_explain_adds_predicts_interval(cli, fit):
    fit(mixed_table(200), "-m", "forest", "-s", "trees=30")
    explained, predicted = (cli(name, "run", "train.csv", "--interval", 0.8).table for name in ("explain", "predict"))
    np.testing.assert_array_equal(explained[["predicted", "lower", "upper"]], predicted)


def test_mistakes_get_one_message(cli, fit):
    fit(mixed_table(100))
    for arguments, message in [
        ("pdp run -f sise", "Did you mean 'size'?"),
        ("pdp run -f y", "it is the target"),
        ("pdp run -f size -f size", "same column twice"),
        ("pdp run -f size -f count -f noise", "--each"),
        ("pdp run -f size -f count --ice", "one column"),
        ("pdp run -f size --grid 1", "--grid"),
        ("pdp run -f size --values big", "takes a number"),
        ("pdp run -f colour --values pink", "no level 'pink'"),
        ("pdp run --values 1,2", "needs -f"),
        ("pdp run -f size --clusters 100", "--clusters"),
        ("pdp run -f size --interval 0.5", "posterior draws"),
        ("pdp run -f size --surface", "two columns"),
        ("pdp run -f size --class a", "models of classes"),
        ("pdp run/model.treecli -f size --rows 0", "--rows"),
        ("explain run train.csv --row 101", "no row 101"),
        ("explain run train.csv --row 0", "counts from 1"),
        ("explain run train.csv -f size", "Add --plot"),
        ("explain run train.csv --cutoff 0.5", "two classes"),
    ]:
        done = cli(*arguments.split(), status=2)
        assert message in done.err and not done.out, arguments
