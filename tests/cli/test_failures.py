"""Kills, full disks, closed streams and rival runs lose no model and print no traceback."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

import treecli
from tests.support import DATASETS, ROOT, mixed_table
from treecli.cli.app import COMMANDS, run
from treecli.output.run_folder import RunFolder, recorded_files
from treecli.validation import fitting

COMMAND = [sys.executable, "-m", "treecli"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}
TRAINING = "rows.csv -t y -m cart --threads 1"
CALLS = {
    "fit": f"{TRAINING} -o new",
    "cv": f"{TRAINING} --folds 2 -o new",
    "tune": f"{TRAINING} --folds 2 --method grid --space max_depth=1,2 -o new",
    "importance": "run",
    "pdp": "run -f size --no-plot",
    "predict": "run rows.csv",
    "evaluate": "run rows.csv",
    "explain": "run rows.csv",
    "show": "run",
    "prune": "run --leaves 2 -o new",
    "report": "run",
    "init": "rows.csv -t y",
    "export": "run --to sql",
}
KILLED_SAVE = """
import itertools, os, pathlib, signal, sys
from treecli.output.run_folder import RunFolder

steps = itertools.count()
def kill(event, arguments):
    if event in ("os.rename", "os.remove", "os.rmdir") and next(steps) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)

with RunFolder(pathlib.Path(sys.argv[1]), "", overwrite=True).saving() as scratch:
    for name in ("config.yaml", "log.csv", "model.treecli"):
        (scratch / name).write_text("new")
    sys.addaudithook(kill)
"""


@pytest.fixture
def fitted(cli):
    mixed_table(120).to_csv("rows.csv", index=False)
    cli("fit", *TRAINING.split(), "-o", "run")


def save_old_run(folder):
    with RunFolder(folder, "", overwrite=True).saving() as scratch:
        for name in ("config.yaml", "importance.csv", "log.csv", "model.treecli"):
            (scratch / name).write_text("old")


def test_a_kill_at_any_step_of_a_save_leaves_a_model_and_only_its_own_results(tmp_path):
    survivors = set()
    for step in count():
        save_old_run(tmp_path)
        assert len(list(tmp_path.glob(".treecli-partial*"))) == 0
        status = subprocess.run([sys.executable, "-c", KILLED_SAVE, tmp_path, str(step)], env=ENVIRONMENT).returncode
        visible = {path.name: path.read_text() for path in tmp_path.glob("[!.]*")}
        assert set(visible.values()) == {visible["model.treecli"]} and set(visible) <= recorded_files(tmp_path)
        if status != -signal.SIGKILL:
            break
        survivors.add(visible["model.treecli"])
    assert status == 0 and survivors == {"old", "new"}


def test_a_run_that_finishes_second_does_not_replace_the_first(cli, fitted, monkeypatch):
    def overtaken(*given):
        save_old_run(Path("new"))
        return fit(*given)

    fit = fitting.fit_model
    monkeypatch.setattr(fitting, "fit_model", overtaken)
    assert "Another run" in cli("fit", *CALLS["fit"].split()).err
    assert Path("new/model.treecli").read_text() == "old"
    assert treecli.load("new-2").family == "cart"


def status_with(streams, target, command, monkeypatch):
    with monkeypatch.context() as patch, suppress(OSError), open(target, "w") as file:  # noqa: PTH123
        for stream in streams:
            patch.setattr(sys, stream, file)
        status = run([command, *CALLS[command].split()])
    return status


@pytest.mark.parametrize("command", COMMANDS)
def test_a_closed_pipe_stops_no_work(command, fitted, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    assert status_with(["stdout", "stderr"], writer, command, monkeypatch) == 0
    assert Path("new/config.yaml").exists() == ("-o new" in CALLS[command])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "report"])
def test_results_lost_to_a_full_disk_are_an_error(command, fitted, monkeypatch, capsys):
    assert status_with(["stdout"], "/dev/full", command, monkeypatch) == 1
    assert "No space left" in capsys.readouterr().err


def test_a_fit_needs_no_standard_streams(tmp_path):
    call = [*COMMAND, "fit", DATASETS / "boston.csv", "-t", "medv", "-m", "linear", "-o", tmp_path]
    assert subprocess.run(["sh", "-c", '"$@" <&- >&- 2>&-', "sh", *call], env=ENVIRONMENT).returncode == 0
    assert treecli.load(tmp_path).family == "linear"


def test_ctrl_c_while_compiling_exits_with_130_and_leaves_nothing(tmp_path):
    call = [*COMMAND, "fit", DATASETS / "boston.csv", "-t", "medv", "-o", tmp_path / "run"]
    environment = ENVIRONMENT | {"TREECLI_CACHE": str(tmp_path / "cache")}
    with subprocess.Popen(call, env=environment, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("Compiling") for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130 and not (tmp_path / "run").exists()
