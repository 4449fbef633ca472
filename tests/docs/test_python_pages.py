import io
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.support import ROOT

BOSTON = ROOT / "datasets" / "boston.csv"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.M | re.S)


def test_the_python_page_runs(tmp_path, monkeypatch):
    (tmp_path / "datasets").symlink_to(ROOT / "datasets")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks("python.md", "python")), names)
    assert list(names["model"].predict(names["test"], keep=["rm"], interval=0.9)) == [
        "rm",
        "prediction",
        "lower",
        "upper",
    ]
    assert (tmp_path / "tree.png").read_bytes().startswith(b"\x89PNG")
    assert list(treecli.plot(names["tuning"])) == ["trials"]


@pytest.mark.parametrize("function", ["importance", "pdp", "contributions", "select", "prune"])
def test_reading_options_are_keywords_and_unknown_ones_are_refused(function, tmp_path):
    frame, file = pd.read_csv(BOSTON)[["rm", "lstat", "medv"]], tmp_path / "rows.csv"
    model, call = treecli.fit(frame, "medv", model="cart"), getattr(treecli, function)
    file.write_text(frame.to_csv(index=False) + "the end,,\n")
    options = {"leaves": 3} if function == "prune" else {}
    results = [call(model, file, skip_footer=1, **options), call(model, frame, **options)]
    attribute = {"select": "table", "prune": "metrics"}.get(function)
    pd.testing.assert_frame_equal(*(getattr(each, attribute) if attribute else each for each in results))
    with pytest.raises(treecli.UserError, match="Did you mean 'skip_footer'"):
        call(model, frame, skipfooter=1, **options)


def test_evaluate_gives_the_confusion_matrix_and_warns_of_training_rows(caplog):
    frame = pd.read_csv(BOSTON).assign(medv=lambda rows: np.where(rows["medv"] > 25, "dear", "cheap"))
    model = treecli.fit(frame, "medv", model="linear")
    counts = pd.crosstab(frame["medv"], model.predict(frame)["prediction"])
    found = model.evaluate(frame, table="confusion").set_index("actual")
    assert found.loc["dear", "predicted_cheap"] == counts.loc["dear", "cheap"]
    assert "optimistic" in caplog.text


def test_the_example_family_and_metric_work_in_a_copy_of_the_source(tmp_path):
    shutil.copytree(ROOT / "treecli", tmp_path / "treecli")
    for block in blocks("extending.md", "python"):
        (tmp_path / block.split()[1]).write_text(block, encoding="utf-8")
    for block in blocks("extending.md", "diff"):
        name, old, new = (line[1:].strip() for line in block.splitlines())
        source = (tmp_path / name).read_text(encoding="utf-8")
        assert source.count(old) == 1
        (tmp_path / name).write_text(source.replace(old, new), encoding="utf-8")

    def run(*arguments):
        done = subprocess.run([sys.executable, "-m", "treecli", *arguments], cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return pd.read_csv(io.BytesIO(done.stdout))

    frame = pd.read_csv(BOSTON)
    expected = frame.groupby(frame["lstat"] > frame["lstat"].median())["medv"].transform("mean")
    metrics = run("fit", BOSTON, "-t", "medv", "-m", "stump", "-o", "run").set_index("metric")["value"]
    assert metrics["worst"] == pytest.approx((frame["medv"] - expected).abs().max())
    np.testing.assert_allclose(run("predict", "run", BOSTON)["prediction"], expected)
    assert run("importance", "run")["feature"][0] == "lstat"
    assert run("pdp", "run", "-f", "lstat", "--no-plot")["prediction"].round(6).nunique() == 2
    assert "worst" in set(run("cv", BOSTON, "-t", "medv", "-m", "stump")["metric"])
    assert len(run("tune", BOSTON, "-t", "medv", "-m", "stump", "--space", "shrink=0.5,1", "--metric", "worst")) >= 2
