"""No command destroys what it reads, and commands that share a folder lose nothing."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest

import treecli
from tests.support import ROOT, mixed_table
from treecli.output.run_folder import ResultsFolder, RunFolder, recorded_files

TRAINING = ("rows.csv", "-t", "y", "-m", "cart")
SEARCH = {"model": "cart", "trials": 2, "folds": 2}


@pytest.fixture(autouse=True)
def fitted(cli):
    mixed_table(120).to_csv("rows.csv", index=False)
    cli("fit", *TRAINING, "-o", "run")


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("[!.]*")}


def at_once(work, count=6):
    start = Barrier(count)

    def begin(number):
        start.wait()
        return work(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(begin, range(count)))


def test_results_saved_at_once_are_all_recorded_and_go_with_their_model(cli):
    def save(number):
        with ResultsFolder(Path("run"), (), (), False, lambda _: True).writing() as scratch:
            (scratch / f"pdp_{number}.csv").touch()

    at_once(save)
    assert {f"pdp_{number}.csv" for number in range(6)} <= recorded_files(Path("run"))
    cli("fit", *TRAINING, "-o", "run", "--overwrite")
    assert not list(Path("run").glob("pdp*"))


@pytest.mark.parametrize(("out", "overwrite"), [(None, False), (Path("new"), False), (Path("run"), True)])
def test_runs_saved_at_once_get_a_folder_each(out, overwrite):
    folders = [RunFolder(out, "cart", overwrite=overwrite) for _ in range(6)]

    def save(number):
        with folders[number].saving() as scratch:
            (scratch / "model.treecli").write_text(str(number))

    at_once(save)
    assert [contents(each.path) for each in folders] == [{"model.treecli": b"%d" % number} for number in range(6)]
    assert out is None or out in [each.path for each in folders]


def test_a_running_search_keeps_its_folder(cli):
    waiting = RunFolder(Path("tuned"), "cart")

    def intrude(_):
        for command in ("fit", *TRAINING, "--overwrite"), ("tune", *TRAINING), ("tune", "--resume"):
            assert "A search is running" in cli(*command, "-o", "tuned", status=2).err
        if waiting.path.name == "tuned":
            with waiting.keeping_progress() as scratch:
                (scratch / "search.json").write_text("second")

    tuning = treecli.tune("rows.csv", "y", out="tuned", on_progress=intrude, **SEARCH)
    waiting.release()
    assert treecli.load("tuned").digest == tuning.model.digest and len(treecli.Run("tuned").trials) == 2
    assert contents("tuned-2") == {"search.json": b"second"}
    cli("fit", *TRAINING, "-o", "tuned", "--overwrite")


def test_an_unfinished_search_is_not_shown_as_the_earlier_models():
    def interrupt(_):
        raise KeyboardInterrupt

    treecli.tune("rows.csv", "y", out="tuned", **SEARCH)
    with pytest.raises(KeyboardInterrupt):
        treecli.tune("rows.csv", "y", out="tuned", overwrite=True, seed=2, on_progress=interrupt, **SEARCH)
    assert treecli.Run("tuned").trials is None
    assert len(treecli.tune(resume=True, out="tuned").trials) == 2


@pytest.mark.parametrize("command", ["fit", "cv"])
def test_results_of_a_replaced_model_go_elsewhere(cli, command):
    old = treecli.Run("run")
    cli(command, *TRAINING, "--drop", "size", "-o", "run", "--overwrite")
    treecli.importance(old, method="own", out=True)
    assert "importance.csv" not in contents("run") and len(list(Path("runs").glob("*/importance.csv"))) == 1


def test_results_never_pass_for_another_models(cli):
    other = treecli.fit("rows.csv", "y", model="cart", max_depth=1, out="other")
    before = contents("other")
    for command, *rest in (
        ("importance",),
        ("importance", "--select", "random"),
        ("pdp",),
        ("report",),
        ("show", "--plot"),
        ("evaluate", "rows.csv", "--plot"),
        ("explain", "rows.csv", "--plot"),
    ):
        assert "another run" in cli(command, "run", *rest, "-o", "other", status=2).err
    shutil.copy("run/model.treecli", "other/loose.treecli")
    assert "Saving in runs" in cli("importance", "other/loose.treecli").err
    Path("other/loose.treecli").unlink()
    assert contents("other") == before
    treecli.importance(other, out="other")
    treecli.select("run", out=True)
    shutil.copy("run/selection.json", "other")
    assert treecli.Run("run").selection is not None and treecli.Run("other").selection is None


@pytest.mark.parametrize("way", ["name", "link", "stdin", "valid", "config"])
def test_overwriting_keeps_the_table_that_was_read(cli, way, monkeypatch):
    cli("cv", *TRAINING, "-o", "cv")
    before, table = contents("cv")["predictions.csv"], "cv/predictions.csv"
    shutil.copy(table, "copy.csv")
    Path("link.csv").symlink_to(table)
    Path("c.yaml").write_text(f"data: {{path: {table}}}")
    given = {
        "name": {"data": table},
        "link": {"data": "link.csv"},
        "stdin": {"data": "-"},
        "valid": {"data": "copy.csv", "valid": table},
        "config": {"config": "c.yaml"},
    }
    with Path(table).open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        treecli.fit(target="actual", features="prediction", model="cart", out="cv", overwrite=True, **given[way])
    assert contents("cv")["predictions.csv"] == before and "folds.csv" not in contents("cv")


@pytest.mark.parametrize("command", [("fit",), ("cv",), ("tune", "--trials", 2)])
def test_overwriting_keeps_the_config_that_was_read(cli, command):
    cli("importance", "run", "--select", "random")
    before = contents("run")["selected.yaml"]
    cli(*command, "-c", "run/selected.yaml", "-o", "run", "--overwrite")
    assert contents("run")["selected.yaml"] == before and "selection.md" not in contents("run")


def test_a_run_can_be_repeated_in_place_from_its_own_config(cli):
    with Path("run/config.yaml").open("a") as file:
        file.write("# my remark\n")
    before = contents("run")
    cli("fit", "-c", "run/config.yaml", "-o", "run", "--overwrite")
    assert contents("run") == before


@pytest.mark.parametrize(
    "call",
    [
        "fit run/log.csv -t y -o run",
        "fit -c run/config.yaml --seed 2 -o run",
        "cv -c run/config.yaml --folds 3 -o run",
        "tune -c run/config.yaml -o run",
        "prune run --leaves 2 -o run",
        "prune link.treecli --leaves 2 -o run",
        "importance run run/importance.csv -o run",
        "export run --to json -o run/model.treecli",
        "export link.treecli --to json -o run/model.treecli",
        "export run --to json -o run/config.yaml",
        "export run --to json -o rows.csv",
    ],
)
def test_an_output_named_as_an_input_is_refused_before_the_work(cli, call):
    cli("importance", "run")
    Path("link.treecli").symlink_to("run/model.treecli")
    before = contents("run")
    refusal = cli(*call.split(), "--overwrite", status=2).err
    assert refusal.count("\n") == 1 and "Use another --out" in refusal
    assert contents("run") == before


def test_a_copy_without_its_record_still_gives_tables(cli):
    cli("tune", *TRAINING, "--trials", 2, "-o", "tuned")
    table = cli("importance", "tuned").out
    shutil.copytree("tuned", "copy", ignore=shutil.ignore_patterns(".*"))
    before = contents("copy")
    again = cli("importance", "copy")
    assert again.out == table and "Saving in runs" in again.err
    assert len(cli("tune", "--resume", "-o", "copy", "--trials", 3).table) == 3
    assert contents("copy") == before
    cli("pdp", "copy", "-f", "size", "--no-plot")
    assert "pdp_size.csv" in contents("copy")


@pytest.mark.skipif(os.name != "posix", reason="needs permission bits")
@pytest.mark.parametrize("start", [".", "run"])
def test_a_read_only_run_still_gives_its_table(cli, start, tmp_path):
    as_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    if as_user and (not shutil.which("setpriv") or subprocess.run([*as_user, "true"]).returncode):
        pytest.skip("root can write anywhere")
    table = cli("importance", "run", "-o", "found").out
    for path in (*Path("run").iterdir(), Path("run")):
        path.chmod(0o555)
    call = [*as_user, sys.executable, "-m", "treecli", "importance", tmp_path / "run"]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path)}
    done = subprocess.run(call, cwd=start, env=environment, capture_output=True, text=True)
    Path("run").chmod(0o755)
    assert (done.returncode, done.stdout) == (0, table) and "Cannot write in" in done.stderr
    assert len(list(Path().rglob("importance.csv"))) == 2 and "importance.csv" not in contents("run")
