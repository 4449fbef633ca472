import io
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.support import ROOT

BOSTON = ROOT / "datasets" / "boston.csv"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.M | re.S)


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
    assert run("fit", BOSTON, "-t", "medv", "-s", "loss=upper", "-s", "trees=3")["metric"][0] == "pinball"
    assert "worst" in set(run("cv", BOSTON, "-t", "medv", "-m", "stump")["metric"])
    assert len(run("tune", BOSTON, "-t", "medv", "-m", "stump", "--space", "shrink=0.5,1", "--metric", "worst")) >= 2
