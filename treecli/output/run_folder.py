"""Run folders. Files appear whole, and treecli replaces or removes only what it recorded writing, never what the
command reads. Commands take turns to save in a folder, and one that finds it taken saves in a new one."""

import errno
import json
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from treecli.config.schema import Config
from treecli.runtime.errors import UserError, listing
from treecli.runtime.files import Inputs, atomic_write, stamp
from treecli.runtime.naming import option
from treecli.runtime.progress import note, warn

RECORD = ".treecli-files.json"
STAGING_PREFIX = ".treecli-partial-"
SAVING_LOCK = ".treecli-lock"
SEARCH_LOCK = ".treecli-lock-search"
GLANCE_SECONDS = 0.2  # a command that only looks at a lock holds it for an instant
DENIALS = (errno.EACCES, errno.EPERM, errno.EROFS)
MODEL_SUFFIX = ".treecli"
RUNS = Path("runs")

MODEL_FILE = "model.treecli"
CONFIG_FILE = "config.yaml"
HELD_OUT_FILE = "held_out.zip"
METRICS_FILE = "metrics.json"
JOURNAL_FILE = "search.json"
TRIALS_FILE = "trials.csv"
SELECTION_FILE = "selection.json"
REPORT_FILE = "report.html"

FIT_FILES = (MODEL_FILE, CONFIG_FILE, HELD_OUT_FILE, "log.csv", METRICS_FILE)
CV_FILES = ("folds.csv", "log.csv", "predictions.csv", METRICS_FILE)
TUNE_FILES = (*FIT_FILES, TRIALS_FILE, JOURNAL_FILE)
SELECTION_FILES = ("selection.csv", "selection.md", "selected.yaml", SELECTION_FILE)


def config_files(configs: dict[str, Config]) -> dict[str, list[Config]]:
    """The files that hold compared configs: one if they differ only in their families, and else one each."""
    every = list(configs.values())
    are_alike = all((each.data, each.seed) == (every[0].data, every[0].seed) for each in every)
    if are_alike and len({each.model.family for each in every}) == len(every):
        return {CONFIG_FILE: every}
    return {f"config_{name}.yaml": [config] for name, config in configs.items()}


def recorded_files(folder: Path) -> set[str]:
    """Names only: an edited record cannot point outside the folder."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        return {name for name in json.loads((folder / RECORD).read_bytes()) if Path(name).name == name}
    return set()


def _record(folder: Path, names: set[str]) -> None:
    with atomic_write(folder / RECORD) as file:
        file.write(json.dumps(sorted(names)).encode())


def _lock(path: Path, timeout: float = -1) -> AbstractContextManager[object]:
    """The system lets go of it if the process dies. Anyone who shares the folder may take it."""
    from filelock import FileLock

    return FileLock(path, timeout, mode=0o666)


def _is_searching(folder: Path) -> bool:
    try:
        if (folder / SEARCH_LOCK).exists():
            with _lock(folder / SEARCH_LOCK, GLANCE_SECONDS):
                pass
    except OSError as error:
        return isinstance(error, TimeoutError)
    return False


def _unwritable(folder: Path) -> str | None:
    place = folder.absolute()
    nearest = next(path for path in (place, *place.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        return f"{nearest} is a file, so it cannot hold a run."
    return None if os.access(nearest, os.W_OK | os.X_OK) else f"Cannot write in {nearest}."


def _new_folder(label: str, beside: Path | None = None) -> Path:
    """Make a folder that no other command has, even one started in the same second: beside the one that was
    wanted, or else under runs/, or failing that among the temporary files."""
    stems = [] if beside is None else [beside.resolve() if beside.name in ("", "..") else beside]
    for stem in (*stems, RUNS / f"{datetime.now():%Y%m%d-%H%M%S}-{label}"):
        with suppress(OSError):
            stem.parent.mkdir(parents=True, exist_ok=True)
            for number in count(1):
                with suppress(FileExistsError):
                    (folder := Path(f"{stem}-{number}") if number > 1 else stem).mkdir()
                    return folder
    return Path(tempfile.mkdtemp(prefix=f"treecli-{label}-"))


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """Wait for the turn to save in `folder`, and yield a scratch folder there."""
    folder.mkdir(parents=True, exist_ok=True)
    with _lock(folder / SAVING_LOCK):
        for leftover in folder.glob(f"{STAGING_PREFIX}*"):  # of a command that was killed
            shutil.rmtree(leftover, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=folder) as scratch:
            yield Path(scratch)


def _move_in(scratch: Path, folder: Path, outdated: set[str]) -> None:
    """The `outdated` files were results of another model. They go before the model is swapped and the new ones
    come after, so a kill leaves a model and never another's results."""
    written, earlier = {path.name for path in scratch.iterdir()}, recorded_files(folder)
    for name in written:
        with (scratch / name).open("r+b") as file:
            os.fsync(file.fileno())
    _record(folder, earlier | written)  # first, so that a kill from here on leaves no file unrecorded
    models = {name for name in written if name.endswith(MODEL_SUFFIX)}
    for name in outdated - models:
        if not (folder / name).is_dir():
            (folder / name).unlink(missing_ok=True)
    for name in (*models, *written - models):
        (scratch / name).replace(folder / name)
    if outdated:
        _record(folder, (earlier - outdated) | written)


class Destination(ABC):
    """Where one command saves. A folder that the user named is refused before the work if it cannot be used.
    After the work nothing is refused: the files go to a new folder, and `path` follows them."""

    def __init__(self, folder: Path | None, label: str, inputs: Iterable[object], is_named: bool) -> None:
        self._folder, self._label, self._inputs, self._is_named = folder, label, Inputs(inputs), is_named
        self._is_own = False  # whether no other run can have taken it

    @property
    def path(self) -> Path:
        assert self._folder is not None
        return self._folder

    def __str__(self) -> str:
        return str(self.path)

    @abstractmethod
    def _taken(self) -> str | None:
        """Why the folder is another's, if it is."""

    def _in_the_way(self, names: Iterable[str]) -> str | None:
        recorded = recorded_files(self.path)
        for path in (self.path / name for name in sorted(names)):
            if path in self._inputs:
                return f"{path} is read by this command, which would replace it."
            if path.name not in recorded and os.path.lexists(path):
                return f"{path} is in the way, and treecli has no record of writing it."
        return None

    def _refuse(self, obstacle: str | None) -> None:
        if obstacle:
            raise UserError(f"{obstacle} Use another {option('out')}.")

    def _move(self, obstacle: str | None) -> None:
        self._folder, self._is_own = _new_folder(self._label, self._folder if self._is_named else None), True
        if obstacle:
            warn(f"{obstacle} Saving in {self} instead.")

    @contextmanager
    def _writing(self, outdated: Callable[[], set[str]] = set) -> Iterator[Path]:
        """`outdated` is called once the folder is settled, and names the files to remove."""
        if self._folder is None:
            self._move(None)
        with ExitStack() as turns:
            try:
                scratch = turns.enter_context(_staging(self.path))
            except OSError as error:
                if error.errno not in DENIALS:
                    raise
                self._move(f"Cannot write in {self}.")
                scratch = turns.enter_context(_staging(self.path))
            yield scratch
            written = list(scratch.iterdir())
            if not written:
                return
            if obstacle := (None if self._is_own else self._taken()) or self._in_the_way(each.name for each in written):
                self._move(obstacle)
                scratch = turns.enter_context(_staging(self.path))
                for path in written:
                    shutil.move(path, scratch)
            _move_in(scratch, self.path, outdated())


class ResultsFolder(Destination):
    """For the results of a model. They never go beside another model, whose own they would seem."""

    def __init__(
        self,
        folder: Path,
        names: Iterable[str],
        inputs: Iterable[object],
        is_named: bool,
        suits: Callable[[Path], bool],
    ) -> None:
        super().__init__(folder, "results", inputs, is_named)
        self._suits = suits
        if is_named:
            self._refuse(_unwritable(folder) or self._taken() or self._in_the_way(names))

    def _taken(self) -> str | None:
        return None if self._suits(self.path) else f"{self} holds another run than the one that these results are of."

    def writing(self) -> AbstractContextManager[Path]:
        """Yield a scratch folder. Once everything is written there, its files move in."""
        return self._writing()


class RunFolder(Destination):
    """For a whole run: `folder`, or else a new one under runs/. `overwrite` replaces only the run that is there
    now, and not one that is saved meanwhile."""

    def __init__(
        self,
        folder: Path | None,
        label: str,
        names: Iterable[str] = (),
        inputs: Iterable[object] = (),
        overwrite: bool = False,
        is_named: bool = True,
    ) -> None:
        super().__init__(folder, label, inputs, is_named and folder is not None)
        self._overwrite, self._search = overwrite, ExitStack()
        self._is_searching = False
        if self._is_named or folder is None:
            self._refuse(_unwritable(folder or RUNS))
        if folder is None:
            return
        self._found = self._stamps()
        if _is_searching(folder):
            raise UserError(f"A search is running in {folder}. Wait for it, or use another {option('out')}.")
        if not overwrite and any(not each.name.startswith((STAGING_PREFIX, SAVING_LOCK)) for each in folder.glob("*")):
            raise UserError(
                f"{folder} is not empty. "
                f"Use another {option('out')}, or {option('overwrite', True)} to replace its results."
            )
        if is_named:
            self._refuse(self._in_the_way(names))
        elif obstacle := _unwritable(folder) or self._in_the_way(names):
            self._move(obstacle)

    def _stamps(self) -> list[object]:
        return [stamp(self.path / name) for name in (MODEL_FILE, METRICS_FILE, JOURNAL_FILE)]

    def _taken(self) -> str | None:
        is_filled = not self._overwrite and recorded_files(self.path)
        if is_filled or self._stamps() != self._found or _is_searching(self.path):
            return f"Another run has saved in {self} since this one began."
        return None

    def _move(self, obstacle: str | None) -> None:
        self.release()
        super()._move(obstacle)
        self._is_named = False

    def _hold(self) -> set[str]:
        if not self._is_searching:
            self._search.enter_context(_lock(self.path / SEARCH_LOCK))
            self._is_searching = self._is_own = True
        return set()

    def release(self) -> None:
        """Let other runs have the folder that `keeping_progress` took."""
        self._search.close()
        self._is_searching = False

    @contextmanager
    def keeping_progress(self) -> Iterator[Path]:
        """Yield a scratch folder for the files of a run that goes on. The folder is this run's until `release`."""
        is_new = self._folder is None
        with self._writing(self._hold) as scratch:
            yield scratch
        if is_new:
            warn(f"Keeping trials in {self}; {option('resume')} goes on after an interruption.")

    def _outdated(self) -> set[str]:
        earlier = recorded_files(self.path) if self._overwrite else set()
        if read := {name for name in earlier if self.path / name in self._inputs}:
            note(f"Kept {listing(sorted(read))} in {self}, as this command read from there.")
        return earlier - read

    @contextmanager
    def saving(self) -> Iterator[Path]:
        """Yield a scratch folder. Once everything is written there, its files replace the earlier run's."""
        with self._writing(self._outdated) as scratch:
            yield scratch
        is_known = self._is_named or self._is_searching
        (note if is_known else warn)(f"Saved in {self}")  # a name that the user did not choose always shows
