"""What only a real process shows: start-up, signals and pipes."""

import os
import signal
import subprocess
import sys

import pytest

import treecli
from tests.support import DATASETS, ROOT, bundled

COMMAND = [sys.executable, "-m", "treecli"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}


def start(*command, **variables):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([str(word) for word in command], env=ENVIRONMENT | variables, text=True, **pipes)


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "--help"], ["fit", "x.csv", "-s", "tres=1"]])
def test_help_and_config_errors_load_no_heavy_library(arguments):
    script = f"import sys, treecli.cli.app as app; app.run({arguments}); print({{'numpy', 'rich'}} & set(sys.modules))"
    assert start(sys.executable, "-c", script).communicate()[0].endswith("set()\n")


def test_a_new_process_compiles_nothing_and_ends_quietly_on_a_closed_pipe(tmp_path):
    frame = bundled("friedman")
    model = treecli.fit(frame, "y", trees=3)
    model.save(tmp_path / "model.treecli")
    frame.sample(100_000, replace=True, ignore_index=True, random_state=0).to_csv(tmp_path / "long.csv", index=False)
    expected = treecli.load(tmp_path).predict(tmp_path / "long.csv")["prediction"][0]
    process = start(*COMMAND, "predict", tmp_path, tmp_path / "long.csv")
    lines = process.stdout.readline(), process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 0)
    assert float(lines[1]) == expected


@pytest.mark.parametrize(("family", "setting"), [("gbm", "trees=900000"), ("bart", "burn=900000")])
def test_ctrl_c_exits_with_130_and_leaves_nothing(family, setting, tmp_path):
    process = start(
        *COMMAND, "fit", DATASETS / "friedman.csv", "-t", "y", "-m", family, "-s", setting, "-o", tmp_path / "run"
    )
    assert process.stderr.readline().startswith("Read")
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130 and not list(tmp_path.iterdir())
