"""Each page's examples run, in the order shown, and give the outputs and pictures that it shows."""

import pandas as pd
import pytest
from PIL import Image

import treecli
from docs.build import pages_with_examples, run_page
from docs.compare import same_output, same_picture
from tests.support import ROOT

REBUILD = "run: python -m docs.build"


def check_classification(run):
    folder = run.folder
    scored = pd.read_csv(folder / "sexed.csv", dtype={"id": str})
    assert list(scored.columns) == ["id", "prediction", "p_female", "p_male"]
    assert len(scored) == 11 and scored["id"][0] == "004" and scored["prediction"][1] == "female"
    verdicts = pd.read_csv(folder / "runs/sex-tuned/selection.csv", index_col="feature")["verdict"]
    assert verdicts["bill_depth_mm"] == verdicts["body_mass_g"] == "keep" != verdicts["year"]
    assert pd.read_json(folder / "runs/sex/metrics.json")["valid"]["cutoff"] > 0.5
    bird = treecli.explain(folder / "runs/sex", folder / "datasets/penguins-unsexed.csv", row=2).iloc[0]
    assert bird["body_mass_g"] < 0 and bird["bill_length_mm"] < 0


def check_regression(run):
    folder = run.folder
    ranges = pd.read_csv(folder / "ranges.csv")
    assert ranges["Sale_Price"].between(ranges["lower"], ranges["upper"]).mean() == pytest.approx(0.9, abs=0.04)
    miss = (ranges["Sale_Price"] - ranges["prediction"]).abs().mean()
    assert f"miss by {miss:,.0f} on average" in (folder / "runs/prices/report.html").read_text("utf-8")


def check_importance(run):
    verdicts = pd.read_csv(run.folder / "runs/gbm/selection.csv", index_col="feature")["verdict"]
    assert (verdicts[["x1", "x2", "x3", "x4", "x5"]] == "keep").all()
    importances = pd.read_csv(run.folder / "runs/gbm/importance.csv", index_col="feature")
    assert importances.loc["x3", "importance_linear"] < 0.05 * importances.loc["x3", "importance_gbm"]


def check_python(run):
    assert (run.folder / "tree.png").read_bytes().startswith(b"\x89PNG")
    assert list(treecli.plot(run.names["tuning"])) == ["trials"]


# Checks of what a page's prose says.
CHECKS = {
    "docs/walkthroughs/classification.md": check_classification,
    "docs/walkthroughs/regression.md": check_regression,
    "docs/importance.md": check_importance,
    "docs/python.md": check_python,
}
EXTRAS = {"docs/export.md": ["onnx", "onnxruntime"], "docs/scikit-learn.md": ["sklearn"]}


@pytest.mark.parametrize("page", [page.relative_to(ROOT).as_posix() for page in pages_with_examples()])
def test_a_page_shows_what_its_examples_give(page, tmp_path):
    for module in EXTRAS.get(page, ()):
        pytest.importorskip(module)
    run = run_page(ROOT / page, tmp_path)
    for typed, shown, printed, numbers_vary in run.outputs:
        assert same_output(shown, printed, numbers_vary), f"{typed}shows\n{shown}but prints\n{printed}{REBUILD}"
    for path, picture in run.pictures.items():
        with Image.open(path) as stored:
            assert same_picture(stored, picture, path.name), f"{path.name} has changed; {REBUILD}"
    if check := CHECKS.get(page):
        check(run)
