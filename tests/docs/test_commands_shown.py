"""The commands that the docs show do work, in the order shown."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from tests.support import ROOT, bundled

# Lines that start with another program, such as pip, git or pytest, are not run; nor are blocks not fenced as `sh`.
PROGRAMS = {"treecli", "cat", "head", "tail", "awk", "cut", "sed", "grep", "sort", "echo", "printf", "mkdir"}
READER_LEFT = 141  # of `cat` before `head`. A later command's failure takes precedence under pipefail.


def check_classification(folder):
    scored = pd.read_csv(folder / "sexed.csv", dtype={"id": str})
    assert list(scored.columns) == ["id", "prediction", "p_female", "p_male"]
    assert len(scored) == 11 and scored["id"][0] == "004" and scored["prediction"][1] == "female"
    verdicts = pd.read_csv(folder / "runs/sex-tuned/selection.csv", index_col="feature")["verdict"]
    assert verdicts["bill_depth_mm"] == verdicts["body_mass_g"] == "keep" != verdicts["year"]
    assert pd.read_json(folder / "runs/sex/metrics.json")["valid"]["cutoff"] > 0.5
    assert list((folder / "runs/sex").glob("waterfall*.png"))


def check_regression(folder):
    ranges = pd.read_csv(folder / "ranges.csv")
    assert ranges["Sale_Price"].between(ranges["lower"], ranges["upper"]).mean() == pytest.approx(0.9, abs=0.04)
    assert (folder / "runs/prices/pdp_Gr_Liv_Area_by_Year_Built.png").is_file()
    miss = (ranges["Sale_Price"] - ranges["prediction"]).abs().mean()
    assert f"miss by {miss:,.0f} on average" in (folder / "runs/prices/report.html").read_text("utf-8")


# Checks of what a page's prose says.
CHECKS = {
    "docs/walkthroughs/classification.md": check_classification,
    "docs/walkthroughs/regression.md": check_regression,
}
# The cluster's page needs other machines; tests/cluster runs its command on loopback.
PAGES = [
    page.relative_to(ROOT).as_posix()
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if re.search("```(sh|console)", page.read_text("utf-8")) and page.name != "clusters.md"
]
START_FROM_A_MODEL = ("docs/effects.md", "docs/export.md", "docs/importance.md")


def lay_out_models(folder):
    houses = bundled("ames")[["Gr_Liv_Area", "Year_Built", "Neighborhood", "Longitude", "Latitude", "Sale_Price"]]
    houses[:600].to_csv(folder / "train.csv", index=False)
    houses[600:700].to_csv(folder / "test.csv", index=False)
    houses[600:700].to_csv(folder / "new.csv", index_label="id")
    for family, name in (("gbm", "ames"), ("forest", "forest")):
        assert not run_in_shell(
            f"treecli fit train.csv -t Sale_Price -m {family} -s trees=20 -o runs/{name}", folder
        ).returncode


def commands_in(markdown):
    blocks = re.findall(r"^```sh\n(.*?)^```", markdown, re.DOTALL | re.MULTILINE)
    lines = [line.strip() for block in blocks for line in block.replace("\\\n", " ").splitlines()]
    lines += re.findall(r"^\$ (.*)", markdown, re.MULTILINE)  # transcripts
    return [line for line in lines if line.partition(" ")[0] in PROGRAMS]


def run_in_shell(command, folder):
    prelude = f'treecli() {{ {shlex.quote(sys.executable)} -m treecli "$@"; }}'
    return subprocess.run(
        ["bash", "-o", "pipefail", "-c", f"{prelude}\n{command}"],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize("page", PAGES)
def test_the_commands_on_a_page_run(page, tmp_path):
    for name in ("datasets", "configs"):
        shutil.copytree(ROOT / name, tmp_path / name)
    if page in START_FROM_A_MODEL:
        lay_out_models(tmp_path)
    commands = commands_in((ROOT / page).read_text("utf-8"))
    assert any("treecli" in command for command in commands)
    for command in commands:
        done = run_in_shell(command, tmp_path)
        assert done.returncode in (0, READER_LEFT) and "Traceback" not in done.stderr, f"{command}\n{done.stderr}"
    if check := CHECKS.get(page):
        check(tmp_path)


def test_commands_are_picked_from_sh_blocks():
    page = "```sh\npip install .\n# why\ntreecli fit a.csv \\\n-t y\ncat a | treecli x\n```\n```\ntreecli no\n```\n"
    assert commands_in(page) == ["treecli fit a.csv  -t y", "cat a | treecli x"]


def test_a_failure_inside_a_pipe_counts(tmp_path):
    assert run_in_shell("yes | treecli show nowhere | head", tmp_path).returncode == 2
