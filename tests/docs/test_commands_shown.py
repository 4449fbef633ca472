"""The commands that the docs show do work, in the order shown."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from tests.support import ROOT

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


# Each page, and any check of what its prose says.
PAGES = {
    "README.md": None,
    "docs/guide.md": None,
    "docs/families/gbm.md": None,
    "docs/walkthroughs/classification.md": check_classification,
    "docs/walkthroughs/regression.md": check_regression,
}


def commands_in(markdown):
    blocks = re.findall(r"^```sh\n(.*?)^```", markdown, re.DOTALL | re.MULTILINE)
    lines = [line.strip() for block in blocks for line in block.replace("\\\n", " ").splitlines()]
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
    commands = commands_in((ROOT / page).read_text("utf-8"))
    assert any("treecli" in command for command in commands)
    for command in commands:
        done = run_in_shell(command, tmp_path)
        assert done.returncode in (0, READER_LEFT) and "Traceback" not in done.stderr, f"{command}\n{done.stderr}"
    if check := PAGES[page]:
        check(tmp_path)


def test_commands_are_picked_from_sh_blocks():
    page = "```sh\npip install .\n# why\ntreecli fit a.csv \\\n-t y\ncat a | treecli x\n```\n```\ntreecli no\n```\n"
    assert commands_in(page) == ["treecli fit a.csv  -t y", "cat a | treecli x"]


def test_a_failure_inside_a_pipe_counts(tmp_path):
    assert run_in_shell("yes | treecli show nowhere | head", tmp_path).returncode == 2
