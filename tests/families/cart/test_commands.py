"""`show` and `prune`."""

import json
import shutil
from pathlib import Path

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import treecli
from tests.support import DATASETS, mixed_table
from treecli.output.plots.tree import tree_drawing

PNG = b"\x89PNG"


@pytest.fixture
def boston(cli):
    shutil.copy(DATASETS / "boston.csv", "boston.csv")
    cli("fit", "boston.csv", "-t", "medv", "-m", "cart", "-s", "cp=0.001", "-o", "run")
    return cli("show", "run", "--table", "cp").table


def leaf_count(cli, run):
    return cli("show", run, "--table", "nodes").table["leaf"].sum()


def test_a_tree_is_shown_as_text_and_nothing_is_written(cli, boston):
    before = sorted(Path().rglob("*"))
    lines = [line.split() for line in cli("show", "run").out.splitlines()]
    assert lines[1] == ["1)", "root", "506", "42716.3", "22.53281"]
    assert lines[2] == ["2)", "rm", "<", "6.941", "430", "17317.32", "19.93372"]
    assert sum(line[-1:] == ["*"] for line in lines) == boston["nsplit"].iloc[-1] + 1
    assert sorted(Path().rglob("*")) == before
    assert json.loads(cli("show", "run", "--format", "json").out)[0]["n"] == 506


def test_pictures_go_to_the_run_folder_or_beside_the_file_or_to_out(cli, boston):
    cli("prune", "run", "--leaves", 3, "-o", "small", "--plot")
    Path("bare").mkdir()
    shutil.copy("small/model.treecli", "bare/tree.treecli")
    cli("show", "bare/tree.treecli", "--plot")
    cli("show", "small", "--plot", "-o", "pictures")
    for folder in ("small", "bare", "pictures"):
        assert [Path(folder, name).read_bytes()[:4] for name in ("tree.png", "cp.png")] == [PNG, PNG]
    assert "--plot" in cli("show", "small", "-o", "pictures", status=2).err


@pytest.mark.parametrize("cp", [0.001, 0])
def test_no_two_labels_of_a_drawing_overlap(cp):
    model = treecli.fit(DATASETS / "ames.csv", "Sale_Price", model="cart", cp=cp, xval=0, max_leaves=30 if cp else None)
    figure = tree_drawing(model.predictor.outline(model.schema), model.schema.target)
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = [text.get_window_extent(renderer) for text in figure.axes[0].texts]
    assert len(boxes) > 80
    assert all(box.count_overlaps(boxes) == 1 and figure.bbox.contains(*box.max) for box in boxes)


def test_other_families_get_a_summary_and_their_own_tables(cli):
    mixed_table(classes=2).assign(same=1, id=[f"row {k}" for k in range(400)]).to_csv("t.csv", index=False)
    cli("fit", "t.csv", "-t", "y", "-m", "linear", "-o", "run")
    facts = cli("show", "run").table.set_index("property")["value"]
    assert list(facts[["family", "target", "train rows"]]) == ["linear", "y", "400"]
    schema = cli("show", "run", "--table", "schema").table.set_index("column")
    assert list(schema.loc["colour", ["kind", "levels"]]) == ["category", "blue, green, grey, red"]
    assert schema["missing"]["size"] == mixed_table()["size"].isna().sum()
    assert schema["role"]["id"] == "left out"
    assert cli("show", "run", "--table", "confusion").table.filter(like="predicted").sum().sum() == 400
    assert "confusion" in cli("show", "run", "--table", "cp", status=2).err
    assert "-m cart" in cli("prune", "run", "--leaves", 2, status=2).err


def test_names_stay_text(cli):
    name = "[red]$a$\x1b[2J\n<b>"
    mixed_table().rename(columns={"size": name}).replace("red", "a, b").to_csv("t.csv", index=False)
    cli("fit", "t.csv", "-t", "y", "-m", "cart", "-o", "run")
    text = cli("show", "run", "--plot").out
    assert "[red]$a$\\x1b[2J\\n<b> <" in text
    assert "'a, b'" in text


@pytest.mark.parametrize("way", ["cp", "leaves", "min", "1se"])
def test_a_pruned_run_is_the_chosen_subtree_and_its_config_refits_it(cli, boston, way):
    least = boston["xerror"].idxmin()
    within = (boston["xerror"] <= boston["xerror"][least] + boston["xstd"][least]).idxmax()
    flags, row = {
        "cp": (["--cp", boston["cp"][4]], 4),
        "leaves": (["--leaves", 3], 2),
        "min": (["--rule", "min"], least),
        "1se": (["--rule", "1se"], within),
    }[way]
    metrics = cli("prune", "run", *flags, "-o", "pruned").table.set_index(["data", "metric"])["value"]
    assert leaf_count(cli, "pruned") == boston["nsplit"][row] + 1
    if way in ("min", "1se"):  # each fold is pruned as the others say, which the table's own choice flatters
        assert boston["xerror"][row] < 1 - metrics["valid", "r2"] < boston["xerror"][row] + boston["xstd"][row]
    else:
        assert 1 - metrics["valid", "r2"] == pytest.approx(boston["xerror"][row])
    evaluated = cli("evaluate", "pruned", "boston.csv").table.set_index("metric")["value"]
    assert dict(metrics["train"]) == pytest.approx(dict(evaluated))
    cli("fit", "-c", "pruned/config.yaml", "-o", "again")
    for name in ("model.treecli", "metrics.json", "log.csv"):
        assert Path("pruned", name).read_bytes() == Path("again", name).read_bytes()


def test_without_its_rows_a_tree_is_pruned_with_the_metrics_that_it_holds(cli, boston):
    whole = cli("prune", "run", "--leaves", 4, "-o", "whole").table.set_index(["data", "metric"])["value"]
    Path("boston.csv").rename("moved.csv")
    outcome = cli("prune", "run", "--leaves", 4, "-o", "alone")
    alone = outcome.table.set_index(["data", "metric"])["value"]
    assert "no longer there" in outcome.err
    assert len(alone) == 4
    assert list(alone) == pytest.approx(list(whole[alone.index]))
    assert cli("show", "alone").out == cli("show", "whole").out
    assert len(cli("prune", "run", "moved.csv", "--leaves", 4, "-o", "given").table) == len(whole)
    Path("fewer.csv").write_text("".join(Path("moved.csv").read_text().splitlines(keepends=True)[:300]))
    assert "not the ones" in cli("prune", "run", "fewer.csv", "--leaves", 4, status=2).err


def test_pruning_keeps_categories_surrogates_and_class_metrics():
    table = mixed_table(classes=3)
    pruned = treecli.prune(treecli.fit(table, "y", model="cart", cp=0), leaves=8)
    direct = treecli.fit(table, "y", model="cart", cp=0, max_leaves=8)
    assert pruned.predict(table).equals(direct.predict(table))
    assert pruned.assessments[1].metrics == pytest.approx(direct.assessments[1].metrics)
    assert pruned.assessments[0].metrics == pytest.approx({"accuracy": direct.assessments[0].metrics["accuracy"]})
    reached = direct.predict(table).filter(like="p_").value_counts()
    assert sorted(reached) == sorted(treecli.show(pruned, "nodes").query("leaf")["n"])


def test_mistakes_in_pruning(cli, boston):
    assert "one of" in cli("prune", "run", status=2).err
    assert "one of" in cli("prune", "run", "--cp", 0.1, "--leaves", 3, status=2).err
    assert "at least 1" in cli("prune", "run", "--leaves", 0, status=2).err
    assert "not empty" in cli("prune", "run", "--leaves", 2, "-o", "run", status=2).err
    cli("fit", "boston.csv", "-t", "medv", "-m", "cart", "-s", "xval=0", "-o", "plain")
    assert "xval=10" in cli("prune", "plain", "--rule", "1se", status=2).err
    assert not Path("runs").exists()
