"""A fitted model, whatever its family: it reads tables as its training table was read, and predicts."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import pandas as pd

from treecli.config.keywords import READING, with_keywords
from treecli.config.resolve import resolve_config, resolve_reading
from treecli.config.schema import Config, DateOrder, DecimalMark
from treecli.data.dataset import Dataset
from treecli.data.expressions import check_derivations
from treecli.data.schema import Schema
from treecli.data.sketch import RowSketch
from treecli.data.texts import Texts
from treecli.io.load import Batch, Source, load_batches, load_labelled
from treecli.io.one_row import RowEncoder
from treecli.model.abilities import Posterior, Predictor
from treecli.model.assessment import Assessment, assess, error_costs
from treecli.model.batched_assessment import assess_in_batches
from treecli.model.curves import Curves
from treecli.model.intervals import Residuals
from treecli.model.pipeline import feature_schema, learner_of
from treecli.model.predictions import Basis, HeldOut, Predictions
from treecli.model.storage import read_archive, write_archive
from treecli.model.tasks import Task, task_of
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError, counted
from treecli.runtime.naming import option
from treecli.runtime.parallel import use_threads
from treecli.runtime.progress import warn
from treecli.runtime.records import NOT_STORED, require, stored

MODEL_FILE = "model.treecli"
PREDICTIONS_AT_A_TIME = 1 << 19  # rows times outputs
MOST_PREDICTIONS_HELD = 1 << 22  # to assess more, the rows are predicted twice

ScoreTable = Literal["metrics", "confusion"]


def beside_kept(kept: pd.DataFrame, columns: dict[str, Any]) -> pd.DataFrame:
    """Results after the columns that the user asked to keep."""
    if taken := [name for name in kept.columns if name in columns]:
        raise UserError(f"The column {taken[0]!r} cannot be kept, because a result has that name. Rename it.")
    return pd.concat([kept, pd.DataFrame(columns, index=kept.index)], axis=1)


@stored("model", "schema predictor settings fingerprint assessments curves sketch residuals cutoff")
@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` returns and the model file holds. It holds no training rows."""

    schema: Schema
    predictor: Predictor
    settings: dict[str, Any]  # the config as plain values, without paths
    fingerprint: int  # of the table that it was fitted to, any holdout included
    assessments: tuple[Assessment, ...] = ()  # the most honest first
    curves: Curves = field(default_factory=Curves)
    sketch: RowSketch | None = None  # of the rows that it was fitted to
    # These belong to this very predictor; whoever replaces it must drop them.
    residuals: Residuals | None = None  # held out, for intervals
    cutoff: float | None = None  # of two classes, the positive one is predicted from this probability up
    held_out: HeldOut | None = field(default=None, metadata=NOT_STORED)  # a run folder keeps it beside the model

    def __repr__(self) -> str:
        return f"<treecli {self.family} model of {self.schema.target.name!r} on {len(self.schema.columns)} columns>"

    @property
    def family(self) -> str:
        return self.settings["model"]["family"]

    @property
    def digest(self) -> str:
        """Tells models of other rows or settings apart."""
        return hashlib.sha256(msgspec.json.encode([self.fingerprint, self.settings], order="sorted")).hexdigest()

    @property
    def learner(self) -> Predictor:
        """What to ask for an ability. Its columns are those of `feature_schema`."""
        return learner_of(self.predictor)

    @cached_property
    def feature_schema(self) -> Schema:
        return feature_schema(self.predictor, self.schema)

    @property
    def task(self) -> Task:
        return task_of(self.schema)

    @property
    def config(self) -> Config:
        return resolve_config(self.settings, {})

    @property
    def metrics(self) -> pd.DataFrame:
        """`data, metric, value`: the errors measured while fitting, held-out ones first."""
        rows = [(each.part, *entry) for each in self.assessments for entry in each.metrics.items()]
        return pd.DataFrame(rows, columns=["data", "metric", "value"])

    @property
    def log(self) -> pd.DataFrame:
        """The learning curve: a row for each round, tree or sweep."""
        return self.curves.table

    @with_keywords(READING)
    def predict_batches(
        self,
        data: Source,
        *,
        keep: Sequence[str] = (),
        cutoff: float | None = None,
        interval: float | None = None,
        **reading: Any,
    ) -> Iterator[pd.DataFrame]:
        """`predict`, a stretch of rows at a time, for files of any length."""
        self.check_request(cutoff, interval)
        for batch in load_batches(data, self.schema, resolve_reading(reading), keep):
            for rows, predicted in self._predict_stretches(batch):
                columns = self.columns(batch.x[:, rows], predicted, cutoff, interval, batch.texts)
                yield beside_kept(batch.kept.iloc[rows], columns)

    def _predict_stretches(self, rows: Batch | Dataset) -> Iterator[tuple[slice, Floats]]:
        """At least one. A row's predictions may take far more room than its columns."""
        predictor, size = self.predictor.reading(rows.texts), max(PREDICTIONS_AT_A_TIME // self.task.outputs, 1)
        for start in range(0, max(rows.x.shape[1], 1), size):
            stretch = slice(start, start + size)
            offset = None if rows.offset is None else rows.offset[stretch]
            yield stretch, predictor.predict(np.ascontiguousarray(rows.x[:, stretch]), offset)

    @cached_property
    def _row_encoder(self) -> RowEncoder:
        return RowEncoder(self.schema, resolve_reading({}))

    def predict_one(
        self,
        row: Mapping[str, Any],
        *,
        cutoff: float | None = None,
        interval: float | None = None,
        missing: Sequence[str] | None = None,
        decimal: DecimalMark | None = None,
        date_order: DateOrder | None = None,
    ) -> dict[str, Any]:
        """`predict` for one row, from a dict of its cells to a dict of plain values, and much sooner."""
        if not isinstance(row, Mapping):
            raise UserError(f"The row must be a dict of cells by column name, not {type(row).__name__}.")
        self.check_request(cutoff, interval)
        encoder = self._row_encoder
        if missing or decimal or date_order:
            reading = resolve_reading({"missing": missing, "decimal": decimal, "date_order": date_order})
            encoder = RowEncoder(self.schema, reading)
        x, offset, _, texts = encoder.encode(row)
        predicted = self.predictor.reading(texts).predict(x, offset)
        result = self.task.result_row(predicted, self.cutoff_in_force(cutoff))
        if interval is not None:
            result["lower"], result["upper"] = self._limits(x, texts, predicted, interval)[0].tolist()
        return result

    def check_request(self, cutoff: float | None, interval: float | None) -> None:
        """Refuse, before any row is read, what this model cannot give."""
        self.cutoff_in_force(cutoff)
        if interval is not None:
            self._check_interval(interval)

    def columns(
        self, x: Floats, predicted: Floats, cutoff: float | None, interval: float | None, texts: Texts | None = None
    ) -> dict[str, Any]:
        """The predictor's values for `x` as users see them."""
        columns = self.task.result_columns(predicted, self.cutoff_in_force(cutoff))
        if interval is not None:
            columns["lower"], columns["upper"] = self._limits(x, texts, predicted, interval).T
        return columns

    @with_keywords(READING)
    def predict(
        self,
        data: Source,
        *,
        keep: Sequence[str] = (),
        cutoff: float | None = None,
        interval: float | None = None,
        threads: int | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """A row for each row of `data`: the `keep` columns, `prediction`, `p_<class>` for classes, and `lower`
        and `upper` given an `interval` such as 0.9. A `cutoff` overrides the model's own."""
        with use_threads(threads):
            return pd.concat(self.predict_batches(data, keep=keep, cutoff=cutoff, interval=interval, **reading))

    def assess(self, predictions: Predictions, cutoff: float | None = None) -> Assessment:
        return assess(predictions, self.cutoff_in_force(cutoff), error_costs(self.schema.target, self.config.cv.costs))

    def predict_rows(self, rows: Dataset, basis: Basis = "data") -> Predictions:
        return Predictions(basis, rows, self.predictor.predict_rows(rows))

    def read(self, data: Source, **reading: Any) -> Dataset:
        """Labelled rows, encoded for this model."""
        return load_labelled(data, self.schema, resolve_reading(reading))

    def predict_labelled(self, data: Source, **reading: Any) -> Predictions:
        """The rows of `data` beside their predictions, with a warning if the model has seen any of the rows."""
        return self.predict_rows(self._read_to_assess(data, reading))

    def assess_labelled(self, data: Source, cutoff: float | None = None, **reading: Any) -> Assessment:
        """The assessment of `predict_labelled`, without holding every row's probability of every class."""
        rows, cutoff = self._read_to_assess(data, reading), self.cutoff_in_force(cutoff)
        if self.schema.class_count > 2 and len(rows) * self.task.outputs > MOST_PREDICTIONS_HELD:
            return assess_in_batches(rows, lambda: self._predict_stretches(rows))
        return self.assess(self.predict_rows(rows), cutoff)

    def _read_to_assess(self, data: Source, reading: dict[str, Any]) -> Dataset:
        rows = self.read(data, **reading)
        if rows.fingerprint() == self.fingerprint:
            warn("These are the rows that the model was fitted to, so the errors are optimistic.")
        elif self.sketch and self.sketch.overlap(rows).is_found:
            warn("Some of these rows were among the training rows, so the errors are optimistic.")
        return rows

    @with_keywords(READING)
    def evaluate(
        self,
        data: Source,
        *,
        table: ScoreTable = "metrics",
        cutoff: float | None = None,
        threads: int | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """`metric, value` on labelled rows, or with `table="confusion"` the confusion matrix."""
        with use_threads(threads):
            return score_table(table, self.assess_labelled(data, cutoff, **reading), self.schema)

    def cutoff_in_force(self, asked: float | None = None) -> float | None:
        """The cutoff asked for, else the model's own; None means the likeliest class."""
        if asked is None:
            return self.cutoff
        if not self.task.has_cutoff:
            raise UserError(f"{option('cutoff')} applies only to models of two classes.")
        if not 0 <= asked <= 1:
            raise UserError(f"{option('cutoff')} is a probability, from 0 to 1, not {asked}.")
        return asked

    @property
    def _posterior(self) -> Posterior | None:
        """The source of intervals, if there is one. It takes rows for independent, so related ones overrule it."""
        is_overruled = self.residuals and self.residuals.of_related_rows
        return self.learner if isinstance(self.learner, Posterior) and not is_overruled else None

    def _check_interval(self, level: float) -> None:
        if not 0 < level < 1:
            raise UserError(f"{option('interval')} is a share between 0 and 1, such as 0.9, not {level:g}.")
        if self._posterior:
            return
        if not self.task.has_residuals:
            raise UserError(
                f"{option('interval')} is for numeric targets. For classes, the p_ columns tell the uncertainty."
            )
        if self.residuals is None:
            raise UserError(
                f"{option('interval')} needs held-out residuals, and this model has none. "
                f"Fit it with {option('calibrate', True)}."
            )
        if level > self.residuals.highest_level:
            rows = counted(round(self.residuals.rows), "held-out row")
            warn(f"{rows} cannot vouch for an interval of {level:g}, so it may cover less.")

    def _limits(self, x: Floats, texts: Texts | None, predicted: Floats, level: float) -> Floats:
        if posterior := self._posterior:
            features = self.predictor.reading(texts).features(x)
            return self.schema.target.untransform(posterior.interval(features, level, predictive=True))
        assert self.residuals
        return self.schema.target.untransform(self.residuals.limits(predicted[:, 0], level))

    def check(self) -> None:
        """Raise ValueError unless the parts fit together."""
        classes = self.schema.class_count
        require(self.schema.columns and classes != 1, "the columns and classes")
        require((self.schema.target.task == "classification") == bool(classes), "the task and classes")
        require(all((c.kind == "category") == bool(c.levels) for c in self.schema.columns), "the levels")
        require(all(0 <= column.missing < 1 << 53 for column in self.schema.columns), "the counts of blanks")
        check_derivations(self.schema)
        self.curves.check()
        for each in self.assessments:
            require(each.confusion is None or each.confusion.shape == (classes, classes), "the confusion counts")
        require(self.sketch is None or self.sketch.is_sound, "the sketch of the rows")
        require(self.cutoff is None or (classes == 2 and 0 <= self.cutoff <= 1), "the cutoff and classes")
        if self.residuals:
            self.residuals.check()
        require(self.config, "the settings")
        self.predictor.check(self.schema)

    def save(self, path: str | Path) -> None:
        """Write the model file; it appears whole or not at all."""
        write_archive(self, Path(path), self.family)


def score_table(table: ScoreTable, assessment: Assessment, schema: Schema) -> pd.DataFrame:
    if table == "confusion":
        return confusion_table(assessment, schema)
    if table != "metrics":
        raise UserError(f"The table is 'metrics' or 'confusion', not {table!r}.")
    return pd.DataFrame(assessment.metrics.items(), columns=["metric", "value"])


def confusion_table(assessment: Assessment, schema: Schema) -> pd.DataFrame:
    """A row for each true class: the weight predicted as each class, and the share of it that is wrong."""
    if assessment.confusion is None:
        raise UserError("Only models of classes have a confusion matrix.")
    counts, classes = assessment.confusion, schema.target.classes
    shown = counts.astype(np.int64) if (counts == counts.round()).all() else counts
    totals = counts.sum(axis=1)
    errors = 1 - np.diag(counts) / np.where(totals > 0, totals, np.nan)
    predicted = {f"predicted_{name}": shown[:, k] for k, name in enumerate(classes)}
    return pd.DataFrame({"actual": classes, **predicted, "class_error": errors})


def model_file(path: str | Path) -> Path:
    return Path(path, MODEL_FILE) if Path(path).is_dir() else Path(path)


def load(path: str | Path) -> Model:
    """Open a run folder or a model file."""
    if not model_file(path).exists():
        raise UserError(f"There is no model at {model_file(path)}. Give a folder that `fit` or `tune` wrote.")
    return read_archive(Model, model_file(path))
