"""Run folders. Files appear whole, and treecli replaces or removes only what it recorded writing."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from treecli.runtime.errors import UserError
from treecli.runtime.files import atomic_write
from treecli.runtime.naming import option
from treecli.runtime.progress import note, warn

RECORD = ".treecli-files.json"
STAGING_PREFIX = ".treecli-partial-"
MODEL_SUFFIX = ".treecli"
RUNS = Path("runs")

MODEL_FILE = "model.treecli"
CONFIG_FILE = "config.yaml"
HELD_OUT_FILE = "held_out.zip"
JOURNAL_FILE = "search.json"
TRIALS_FILE = "trials.csv"
SELECTION_FILE = "selection.json"
REPORT_FILE = "report.html"

FIT_FILES = (MODEL_FILE, CONFIG_FILE, HELD_OUT_FILE, "log.csv", "metrics.json")
CV_FILES = (CONFIG_FILE, "folds.csv", "log.csv", "predictions.csv", "metrics.json")
TUNE_FILES = (*FIT_FILES, TRIALS_FILE, JOURNAL_FILE)
SELECTION_FILES = ("selection.csv", "selection.md", "selected.yaml", SELECTION_FILE)


def recorded_files(folder: Path) -> set[str]:
    """Names only: an edited record cannot point outside the folder."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        return {name for name in json.loads((folder / RECORD).read_bytes()) if Path(name).name == name}
    return set()


def _record(folder: Path, names: set[str]) -> None:
    with atomic_write(folder / RECORD) as file:
        file.write(json.dumps(sorted(names)).encode())


def _refuse_foreign(folder: Path, names: Iterable[str]) -> None:
    for name in sorted(set(names) - recorded_files(folder)):
        if os.path.lexists(folder / name):
            raise UserError(
                f"{folder / name} is in the way, and treecli did not write it. Move it, or use another {option('out')}."
            )


def check_run_folder(folder: Path | None, overwrite: bool, names: Iterable[str]) -> None:
    """Refuse, before any training, a folder that a run writing these files could not be saved in."""
    place = (folder or RUNS).absolute()
    nearest = next(path for path in (place, *place.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise UserError(f"{nearest} is a file, so it cannot hold a run. Use another {option('out')}.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise UserError(f"Cannot write in {nearest}. Use another {option('out')}.")
    if folder is None or not folder.exists():
        return
    if not overwrite and any(not entry.name.startswith(STAGING_PREFIX) for entry in folder.iterdir()):
        raise UserError(
            f"{folder} is not empty. "
            f"Use another {option('out')}, or {option('overwrite', True)} to replace its results."
        )
    _refuse_foreign(folder, names)


def new_run_folder(label: str) -> Path:
    """Make a folder under runs/ that no other run has, even one started in the same second."""
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{label}"
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    while True:
        with suppress(FileExistsError):
            (folder := RUNS / next(names)).mkdir(parents=True)
            return folder


@contextmanager
def writing_to(folder: Path, replace_run: bool = False) -> Iterator[Path]:
    """Yield a scratch folder. Once everything is written there, its files move into `folder`.

    With `replace_run`, the files recorded earlier go: they were results of another model. They go before
    the model is swapped and the new ones come after, so a kill leaves a model and never another's results.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=folder) as scratch:
        yield Path(scratch)
        written = {path.name for path in Path(scratch).iterdir()}
        _refuse_foreign(folder, written)
        for name in written:
            with Path(scratch, name).open("r+b") as file:
                os.fsync(file.fileno())
        earlier = recorded_files(folder)
        _record(folder, earlier | written)  # first, so that a kill from here on leaves no file unrecorded
        models = {name for name in written if name.endswith(MODEL_SUFFIX)}
        for name in earlier - models if replace_run else ():
            if not (folder / name).is_dir():
                (folder / name).unlink(missing_ok=True)
        for name in (*models, *written - models):
            Path(scratch, name).replace(folder / name)
    if replace_run:
        for leftover in folder.glob(f"{STAGING_PREFIX}*"):
            shutil.rmtree(leftover, ignore_errors=True)
        _record(folder, written)


@contextmanager
def saving_run(folder: Path | None, label: str, overwrite: bool = True) -> Iterator[Path]:
    """`writing_to` for a whole run: in `folder`, or else in a new one under runs/."""
    if folder and not overwrite and recorded_files(folder):
        warn(f"Another run has saved in {folder} since this one began.")
        folder = None
    destination = folder or new_run_folder(label)
    with writing_to(destination, replace_run=True) as scratch:
        yield scratch
    (note if folder else warn)(f"Saved in {destination}")  # a name that the user did not choose always shows
