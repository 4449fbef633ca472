"""The kernel cache, ours and stock numba's, as new processes find it."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT
from treecli.runtime.jit import STOCK, folder

KERNEL = """
from treecli.runtime import callee
from treecli.runtime.jit import kernel

@kernel
def inner():
    return callee.answer()

@kernel
def outer():
    return inner()
"""
CALLEE = """
from treecli.runtime.jit import helper

@helper
def answer():
    return {}
"""
SCRIPT = """
import logging, numba, pathlib
from treecli.runtime.jit import compiling_seconds
logging.basicConfig(level=logging.INFO)
{}
from treecli.runtime.caller import outer
print(outer(), compiling_seconds() > 0)
assert numba.config.CACHE_DIR == ""
"""


def install(place, answer=1):
    """The runtime alone, with a kernel whose helper is in another module."""
    runtime = place / "treecli" / "runtime"
    shutil.copytree(ROOT / "treecli" / "runtime", runtime, copy_function=shutil.copy)
    (runtime.parent / "__init__.py").touch()
    (runtime / "caller.py").write_text(KERNEL)
    (runtime / "callee.py").write_text(CALLEE.format(answer))
    return place


@pytest.fixture(params=["0", "1"], ids=["ours", "stock"])
def start(request, tmp_path):
    def call(place, cache=tmp_path / "cache", before=""):
        variables = {"TREECLI_CACHE": str(cache), "TREECLI_STOCK_NUMBA": request.param, "NUMBA_CACHE_DIR": ""}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-B", "-c", SCRIPT.format(before)]
        return subprocess.Popen(command, cwd=place, env=os.environ | variables, text=True, **pipes)

    return call


def compiles(process, answer=1):
    out, err = process.communicate()
    announced = "Compiling kernels for this machine" in err
    assert (process.returncode, out) == (0, f"{answer} {announced}\n"), err
    return announced


def test_the_kernel_cache_survives_races_and_damage(start, tmp_path):
    place = install(tmp_path)
    assert any([compiles(process) for process in [start(place), start(place)]])  # noqa: C419
    assert not compiles(start(place))
    for entry in (tmp_path / "cache").rglob("*outer*"):
        entry.write_bytes(entry.read_bytes()[:-100])
    assert compiles(start(place))
    compiles(start(place))  # stock numba's entry is written again only now
    assert not compiles(start(place))


def test_kernels_run_without_a_writable_cache(start, tmp_path):
    (tmp_path / "file").touch()
    assert compiles(start(install(tmp_path), tmp_path / "file/cache"))
    assert not list(tmp_path.rglob("*.nbi"))


def test_an_edit_to_a_callee_in_another_module_is_noticed(start, tmp_path):
    assert compiles(start(install(tmp_path)))
    (tmp_path / "treecli/runtime/callee.py").write_text(CALLEE.format(2))
    assert compiles(start(tmp_path), answer=2)


@pytest.mark.skipif(STOCK, reason="stock numba files its entries by the source's path, and some versions by its time")
@pytest.mark.parametrize("start", ["0"], indirect=True)
def test_a_reinstall_or_another_checkout_reuses_our_cache(start, tmp_path):
    assert compiles(start(install(tmp_path / "first")))
    assert not compiles(start(install(tmp_path / "second")))


def test_an_upgrade_under_a_running_process_leaves_no_wrong_entry(start, tmp_path):
    upgrade = f"pathlib.Path('treecli/runtime/callee.py').write_text({CALLEE.format(2)!r})"
    assert compiles(start(install(tmp_path), before=upgrade), answer=2)
    (tmp_path / "treecli/runtime/callee.py").write_text(CALLEE.format(1))
    assert compiles(start(tmp_path))


def test_the_digest_covers_the_names_and_texts_of_modules_alone(tmp_path):
    (tmp_path / "part").mkdir()
    (tmp_path / "part/a.py").write_text("x = 1")
    first = folder.sources_digest(tmp_path)
    (tmp_path / "__pycache__").mkdir()
    (tmp_path / ".#a.py").symlink_to("an editor's lock")
    assert folder.sources_digest(tmp_path) == first
    (tmp_path / "part/a.py").rename(tmp_path / "part/b.py")
    assert folder.sources_digest(tmp_path) != first
    assert folder.sources_digest(tmp_path / "absent") is None


def test_only_the_folders_last_used_are_kept_and_nothing_else_is_removed(tmp_path, monkeypatch):
    def use(version):
        monkeypatch.setattr(folder, "IMPORTED_SOURCES", str(version))
        return folder.kernel_folder()

    monkeypatch.setenv("TREECLI_CACHE", str(tmp_path))
    (foreign := tmp_path / "kernels-of-mine").mkdir()
    made = [use(version) for version in range(folder.FOLDERS_KEPT)]
    for age, each in enumerate([foreign, *made]):
        os.utime(each, (age, age))
    assert use(0) == made[0]
    newest = use("next")
    assert set(tmp_path.iterdir()) == {foreign, newest, *made} - {made[1]}
