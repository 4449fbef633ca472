"""A fitted model together with what its run folder knows."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from treecli.api.destination import Out, files_of, named_folder
from treecli.config.resolve import resolve_config, resolve_reading, with_data
from treecli.config.schema import Config, Reading
from treecli.config.space import search_space
from treecli.data.dataset import Dataset
from treecli.data.texts import QUIET_NAN, Texts
from treecli.io.load import Source, load_batches, load_labelled
from treecli.model.model import Model, load, model_file
from treecli.model.predictions import HeldOut
from treecli.model.storage import read_archive
from treecli.output import run_folder
from treecli.output.journal import find_journal
from treecli.output.results import write_fit
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.files import stamp
from treecli.runtime.naming import option
from treecli.runtime.progress import muted, warn
from treecli.tuning.result import trial_table
from treecli.validation.evaluation_rows import EvaluationRows, evaluation_rows

ReadingOptions = Mapping[str, Any] | None


class Run:
    """`Run("runs/ames")` opens a run folder or a model file, and `Run(model)` wraps a model in memory.

    Every function that takes a model takes a run. Where its `data` is left out, the run's training file stands in.
    """

    def __init__(self, source: "ModelSource") -> None:
        self.path: Path | None = None  # the run folder or model file; None for a model in memory
        self.model: Model
        self._stamp: object = None  # of the model file when it was read
        if isinstance(source, Run):
            self.path, self.model, self._stamp = source.path, source.model, source._stamp
        elif isinstance(source, Model):
            self.model = source
        elif isinstance(source, str | Path):
            self.path, self._stamp, self.model = Path(source), stamp(model_file(source)), load(source)
        else:
            raise UserError(f"Give a model, a run folder or a model file, not a {type(source).__name__}.")

    def __repr__(self) -> str:
        return f"<treecli run of {self.model.family} for {self.model.schema.target.name!r} at {self.path or 'no path'}>"

    @property
    def folder(self) -> Path:
        """Where results go by default: the run folder, or beside the model file."""
        return model_file(self.path).parent if self.path else Path()

    @property
    def _is_folder(self) -> bool:
        return self.path is not None and model_file(self.path) == model_file(self.folder)

    @property
    def name(self) -> str:
        """A short name to tell the model from others by."""
        if self.path is None:
            return self.model.family
        return self.folder.resolve().name if self._is_folder else self.path.stem

    def _file(self, name: str) -> Path | None:
        return path if self._is_folder and (path := self.folder / name).is_file() else None

    @cached_property
    def config(self) -> Config:
        """The model's settings, with the paths of its files if the run folder names them."""
        if (path := self._file(run_folder.CONFIG_FILE)) is None:
            return self.model.config
        saved = resolve_config(path, {}).data
        return with_data(self.model.config, path=saved.path, valid=saved.valid)

    @cached_property
    def model_with_held_out(self) -> Model:
        if self.model.held_out is None and (path := self._file(run_folder.HELD_OUT_FILE)):
            try:
                return replace(self.model, held_out=read_archive(HeldOut, path))
            except UserError:
                warn(f"{path} is not as treecli wrote it, so it is not used.")
        return self.model

    @property
    def held_out(self) -> pd.DataFrame | None:
        """The predictions behind the model's held-out error: `row` of the training table (from 1), and the columns
        of `predict`. None if the fit made none, or only the model file is left."""
        if (kept := self.model_with_held_out.held_out) is None:
            return None
        _, rows, values = kept.parts[0]
        return pd.DataFrame({"row": rows + 1} | self.model.task.result_columns(values, self.model.cutoff))

    @property
    def trials(self) -> pd.DataFrame | None:
        """Of the search that found the model, if one did."""
        if not self._file(run_folder.TRIALS_FILE):
            return None
        try:
            _, entry = find_journal(self.folder)
        except UserError as error:
            warn(str(error))
            return None
        if entry is None or entry.model not in (None, self.model.digest):
            return None
        config = resolve_config(entry.config, {})
        return trial_table(entry.progress, search_space(config), self.model.task.metric(config.cv.metric), {})

    @property
    def selection(self) -> pd.DataFrame | None:
        """The verdicts of the latest selection of this model's columns that was saved here."""
        if (path := self._file(run_folder.SELECTION_FILE)) is None:
            return None
        try:
            saved = msgspec.json.decode(path.read_bytes())
            verdicts = pd.DataFrame(saved["verdicts"]).astype({"feature": "str", "verdict": "str"})
            return verdicts if saved["model"] == self.model.digest else None
        except (ValueError, LookupError, TypeError):
            warn(f"{path} is not as treecli wrote it, so it is not used.")
            return None

    def save(self, out: str | Path, *, overwrite: bool = False, plot: bool = False) -> "Run":
        """Write a run folder, as `fit` does."""
        folder = run_folder.RunFolder(Path(out), self.model.family, run_folder.FIT_FILES, self.files, overwrite)
        with folder.saving() as scratch:
            write_fit(scratch, self.model_with_held_out, self.config, plot)
        return Run(folder.path)

    @property
    def files(self) -> list[str | Path]:
        """Those that a command on this run may read, and so must not replace."""
        names = (run_folder.CONFIG_FILE, run_folder.HELD_OUT_FILE, run_folder.JOURNAL_FILE)
        found: list[str | Path | None] = [self.path and model_file(self.path), *map(self._file, names)]
        with suppress(UserError):  # a command that needs the config says what is wrong with it
            found += files_of([self.config])
        return [path for path in found if path and path != "-"]

    def _is_at_home(self, folder: Path) -> bool:
        """Whether the folder holds this model, or no model and never did."""
        path = folder / run_folder.MODEL_FILE
        if (found := stamp(path)) is None:
            return not (self._is_folder and folder.resolve() == self.folder.resolve())
        if found == self._stamp:
            return True
        with suppress(UserError, OSError):
            other = load(path)
            return other.digest == self.model.digest and other.metrics.equals(self.model.metrics)
        return False

    def results_folder(
        self, out: Out, names: Iterable[str] = (), data: Source | None = None, versus: "Versus" = ()
    ) -> run_folder.ResultsFolder | None:
        """Where `out` says to write these files, for a command that also reads `data` and the models `versus`."""
        if not out:
            return None
        rivals = [each.path if isinstance(each, Run) else each for each in _listed(versus)]
        inputs = [data, *self.files, *(model_file(each) for each in rivals if isinstance(each, str | Path))]
        named = named_folder(out)
        return run_folder.ResultsFolder(named or self.folder, names, inputs, named is not None, self._is_at_home)

    @property
    def training_path(self) -> str | None:
        return None if self.config.data.path == "-" else self.config.data.path

    @cached_property
    def _training_table(self) -> Dataset:
        """The rows of the training file, any holdout included, if it has not changed."""
        data = option("data")
        if (path := self.training_path) is None:
            raise UserError(
                f"Give {data}: this needs rows, and the model has no run folder that names its training file."
            )
        if not Path(path).is_file():
            raise UserError(f"The training file {path} is no longer there. Give {data}.")
        with muted():  # fitting has said it all
            rows = self._read(path, self.model.config.data)
        if rows.fingerprint() != self.model.fingerprint:
            raise UserError(f"The training file {path} has changed since the model was fitted. Give {data}, or refit.")
        return rows

    def rows(self, data: Source | None = None, reading: ReadingOptions = None) -> Dataset:
        """Labelled rows, with their weights, groups, times and folds where those columns are there."""
        return self._training_table if data is None else self._read(data, self.reading(data, reading))

    def cells(self, data: Source | None = None, reading: ReadingOptions = None) -> tuple[Floats, Texts | None]:
        """`x[column, row]` of rows that need no target, and the texts behind it."""
        if data is None:
            return self._training_table.x, self._training_table.texts
        batches = list(load_batches(data, self.model.schema, self.reading(data, reading)))
        texts = [batch.texts for batch in batches if batch.texts is not None]
        runs = [((each.keys | QUIET_NAN).view(np.float64), each.strings) for each in texts]
        return np.hstack([batch.x for batch in batches]), Texts.of(runs)

    def evaluation_rows(self, data: Source | None = None, reading: ReadingOptions = None) -> EvaluationRows:
        """The rows that may judge the model."""
        given, table = self.rows(data, reading), None
        with suppress(UserError, OSError):
            table = self._training_table
        return evaluation_rows(self.model_with_held_out, given, table, self.validation_rows)

    def validation_rows(self) -> Dataset | None:
        if (path := self.config.data.valid) not in (None, "-"):
            with suppress(UserError, OSError), muted():
                return load_labelled(path, self.model.schema, self.model.config.data)
        return None

    def reading(self, data: Source, options: ReadingOptions = None) -> Reading:
        """The training file is spelled as it was for fitting, unless the options say otherwise."""
        is_training_file = isinstance(data, str | Path) and str(Path(data).resolve()) == self.training_path
        return self.model.config.data if is_training_file and not options else resolve_reading(options or {})

    def _read(self, data: Source, reading: Reading) -> Dataset:
        config = self.model.config
        splitting = {"group": config.data.group, "time": config.data.time, "fold": config.cv.fold_column}
        return load_labelled(data, self.model.schema, reading, splitting)


ModelSource = Run | Model | str | Path
Versus = ModelSource | Sequence[ModelSource]


def open_run(model: ModelSource) -> Run:
    """A run stays itself, with whatever it has read so far."""
    return model if isinstance(model, Run) else Run(model)


def _listed(versus: Versus) -> Sequence[ModelSource]:
    return [versus] if isinstance(versus, ModelSource) else versus


def open_rivals(model: ModelSource, versus: Versus, data: Source | None) -> dict[str, Run]:
    """The model and those to put beside it, by name. If two have one name, all are numbered."""
    runs = [open_run(each) for each in (model, *_listed(versus))]
    if len(runs) > 1 and isinstance(data, str) and data == "-":
        raise UserError(
            f"Each model reads {option('data')}, so with {option('versus')} it must be a file, not standard input."
        )
    by_name = {run.name: run for run in runs}
    return by_name if len(by_name) == len(runs) else {f"{run.name}_{at}": run for at, run in enumerate(runs, 1)}
