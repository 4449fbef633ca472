"""Which rows judge a fitted model. `importance`, `select`, `report` and `prune` all ask here."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.sketch import exact_sketch
from treecli.model.abilities import OutOfBag
from treecli.model.model import Model
from treecli.model.pipeline import feature_rows
from treecli.model.predictions import Basis, Predictions
from treecli.validation.resampling import Resampling, refit_folds, search_split, split_holdout

FEWEST_NEW_ROWS = 30  # among training rows; with fewer, refitting on folds tells more
ROUNDING = 1e-5  # of a metric, when its rows have been through single precision


@dataclass(frozen=True, eq=False)
class EvaluationRows:
    model: Model
    rows: Dataset  # those that the user gave, or the training table without its holdout
    is_training: bool  # whether they are the latter
    unseen: Dataset | None  # rows that the model was certainly not fitted to
    basis: Basis  # of those
    training: Dataset | None  # the rows that it was fitted to, if they are at hand
    kept: Predictions | None  # the most honest predictions of those that the fit left behind

    def predictions(self) -> Predictions | None:
        """Held-out predictions, if there are any to be had without a refit."""
        if self.unseen is not None:
            return self.model.predict_rows(self.unseen, self.basis)
        if not self.is_training:
            return None
        if self.kept is not None:
            return self.kept.take(np.unique(self.kept.positions, return_index=True)[1])  # one of any repeats
        learner = self.model.learner
        if isinstance(learner, OutOfBag) and self.may_use_bags and not self._was_tuned:
            predicted = learner.predict_out_of_bag(feature_rows(self.model.predictor, self.rows))
            return None if predicted is None else Predictions.where_known("oob", self.rows, predicted)
        return None

    @property
    def may_use_bags(self) -> bool:
        """Whether rows out of bag are the best judges. Bags heed neither time nor the user's folds."""
        return self.unseen is None and self.rows.time is None and self.rows.fold is None

    @property
    def _was_tuned(self) -> bool:
        return any(each.part == "test" for each in self.model.assessments)

    def resampling(self, config: Config) -> Resampling:
        """For refits: the training rows against the unseen ones if both are at hand, and otherwise folds."""
        if self.unseen is not None and self.training is not None:
            return Resampling.train_and_test(self.training, self.unseen)
        return refit_folds(self.unseen or self.rows, config)

    def resampling_for_error(self, config: Config) -> tuple[Resampling, Basis]:
        """For an error where there are no `predictions`. A search has seen all rows but its test rows."""
        if self.is_training and self._was_tuned and len((split := search_split(self.rows, config.seed)).test) > 1:
            return Resampling.of(self.rows, [split]), "test"
        return self.resampling(config), "cv"


def _redrawn_holdout(model: Model, table: Dataset) -> tuple[Dataset, Dataset | None]:
    """For a model that has only its file. The split depends on the rows' order, so it counts only if the holdout
    scores as it did when fitting."""
    train, holdout = split_holdout(table, model.config)
    if holdout is None:
        return table, None
    then, now = model.assessments[0].metrics, model.assess(model.predict_rows(holdout)).metrics
    is_same = all(math.isclose(now[name], then[name], rel_tol=ROUNDING) for name in then if not math.isnan(then[name]))
    return (train, holdout) if is_same else (table, None)


def _parts_of_table(model: Model, table: Dataset) -> tuple[Dataset, Dataset | None, Predictions | None]:
    """The rows that the model was fitted to, its holdout, and its kept predictions of the former."""
    if not (model.held_out and model.held_out.belongs_to(table, model.settings)):
        return *_redrawn_holdout(model, table), None
    first, *others = model.held_out.predictions(table)
    if first.basis != "holdout":
        return table, None, first
    return table.take(np.setdiff1d(np.arange(len(table)), first.positions)), first.data, next(iter(others), None)


def _new_rows(model: Model, rows: Dataset, training: Dataset | None) -> Dataset | None:
    """Those of the rows that are not training rows; None if they are too few, or cannot be told."""
    sketch = model.sketch if training is None else exact_sketch(training)
    if sketch is None:
        return None
    is_found, is_new = sketch.overlap(rows)
    if not is_found:
        return rows
    if is_new is None or np.count_nonzero(is_new) < FEWEST_NEW_ROWS:
        return None
    return rows.take(np.flatnonzero(is_new))


def evaluation_rows(
    model: Model, given: Dataset, table: Dataset | None, read_valid: Callable[[], Dataset | None]
) -> EvaluationRows:
    """Sort the `given` rows, knowing the training `table` from its own file if that is still there.

    New rows judge the model. For the training table itself, its holdout or validation file does; failing those,
    the predictions that the fit kept; and failing those, refits.
    """
    is_training = given.fingerprint() == model.fingerprint
    if is_training and table is None:
        table = given
    training, holdout, kept = (None, None, None) if table is None else _parts_of_table(model, table)
    if not is_training:
        return EvaluationRows(model, given, False, _new_rows(model, given, training), "data", training, kept)
    assert training is not None
    if holdout is None and (valid := read_valid()) is not None:
        return EvaluationRows(model, training, True, _new_rows(model, valid, training), "valid", training, kept)
    return EvaluationRows(model, training, True, holdout, "holdout", training, kept)
