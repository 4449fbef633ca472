"""A fitted model together with what its run folder knows: the rows to study it on, and where results go."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from treecli.config.resolve import resolve_config, resolve_reading
from treecli.config.schema import Config, Reading
from treecli.data.dataset import Dataset
from treecli.io.load import Source, load_batches, load_labelled
from treecli.model.model import Model, load, model_file
from treecli.output.results import CONFIG_FILE
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.progress import muted
from treecli.validation.fitting import split_holdout

ReadingOptions = Mapping[str, Any] | None


@dataclass(frozen=True, eq=False)
class Run:
    """What `open_run` gives. Wherever `data` is None, the training file stands in."""

    model: Model
    path: Path | None = None  # the run folder or model file; None for a model in memory

    @property
    def folder(self) -> Path:
        """Where results go by default: the run folder, or beside the model file."""
        return model_file(self.path).parent if self.path else Path()

    @property
    def name(self) -> str:
        """A short name to tell the model from others by."""
        if self.path is None:
            return self.model.family
        return self.folder.resolve().name if model_file(self.path) == model_file(self.folder) else self.path.stem

    @cached_property
    def saved_config(self) -> Config | None:
        """The config beside the model, which alone has the files' paths."""
        written = self.folder / CONFIG_FILE
        is_run = self.path is not None and model_file(self.path) == model_file(self.folder) and written.is_file()
        return resolve_config(written, {}) if is_run else None

    @property
    def training_path(self) -> str | None:
        path = self.saved_config.data.path if self.saved_config else None
        return None if path == "-" else path

    @cached_property
    def training_rows(self) -> Dataset:
        """The rows of the training file, any holdout included, if it has not changed."""
        if (path := self.training_path) is None:
            raise UserError("Give DATA: this needs rows, and the model has no run folder that names its training file.")
        if not Path(path).is_file():
            raise UserError(f"The training file {path} is no longer there. Give DATA.")
        with muted():  # fitting has said it all
            rows = self._read(path, self.model.config.data)
        if not self.is_training(rows):
            raise UserError(f"The training file {path} has changed since the model was fitted. Give DATA, or refit.")
        return rows

    def rows(self, data: Source | None = None, reading: ReadingOptions = None) -> Dataset:
        """Labelled rows, with their weights, groups, times and folds where those columns are there."""
        return self.training_rows if data is None else self._read(data, self.reading(data, reading))

    def features(self, data: Source | None = None, reading: ReadingOptions = None) -> tuple[Floats, Floats | None]:
        """`x[column, row]` and the offsets of rows that need no target."""
        if data is None:
            return self.training_rows.x, self.training_rows.offset
        batches = list(load_batches(data, self.model.schema, self.reading(data, reading)))
        offsets = [batch.offset for batch in batches if batch.offset is not None]
        return np.concatenate([batch.x for batch in batches], axis=1), np.concatenate(offsets) if offsets else None

    def is_training(self, rows: Dataset) -> bool:
        """Whether these are the rows of the training table, in any order."""
        return rows.fingerprint() == self.model.fingerprint

    def split(self, rows: Dataset) -> tuple[Dataset, Dataset | None]:
        """The training table's rows as the model had them: those it was fitted to, and any --holdout.

        The split depends on the rows' order, so a holdout is given only if it scores as it did when fitting.
        """
        train, held = split_holdout(rows, self.model.config)
        if held is None:
            return rows, None
        then, now = self.model.assessments[0].metrics, self.model.assess(held).metrics
        is_same = all(math.isclose(now[name], then[name], rel_tol=1e-9) for name in then if not math.isnan(then[name]))
        return (train, held) if is_same else (rows, None)

    def reading(self, data: Source, options: ReadingOptions = None) -> Reading:
        """The training file is spelled as it was for fitting, unless the options say otherwise."""
        is_training_file = isinstance(data, str | Path) and str(Path(data).resolve()) == self.training_path
        return self.model.config.data if is_training_file and not options else resolve_reading(options or {})

    def _read(self, data: Source, reading: Reading) -> Dataset:
        config = self.model.config
        splitting = {"group": config.data.group, "time": config.data.time, "fold": config.cv.fold_column}
        return load_labelled(data, self.model.schema, reading, splitting)


ModelSource = Run | Model | str | Path


def open_run(model: ModelSource) -> Run:
    """From a model in memory, a run folder or a model file."""
    if isinstance(model, Run):
        return model
    return Run(model) if isinstance(model, Model) else Run(load(model), Path(model))
