"""Held-out predictions for any model, by the most direct means that the model and the rows allow."""

import math

import numpy as np

from treecli.api.ranking import REPEATS, Options, refitting_folds, settled_config
from treecli.api.runs import Run
from treecli.api.unseen import Rows
from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.families.forest.staged import pack_rows, staged_mean
from treecli.inspection import importance as measures
from treecli.inspection.refits import Bench, every_column, judge
from treecli.model.abilities import OutOfBag, Predictor, Training, TreePredictor
from treecli.model.assessment import assess
from treecli.model.metrics import LEAST_PROBABILITY, Metric, find_metric
from treecli.model.model import Model
from treecli.output.report.findings import Basis, Evidence
from treecli.runtime.jobs import run_jobs
from treecli.runtime.progress import muted, note
from treecli.runtime.random import generator
from treecli.tuning.finals import seal_rows
from treecli.validation.baseline import deciding_metric
from treecli.validation.calibration import Predicted
from treecli.validation.fitting import fit_family

MOST_SHUFFLED_ROWS = 20_000


def _metric(config: Config, data: Dataset) -> Metric:
    return find_metric(data.schema.target, config.cv.metric)


def _known(data: Dataset, predicted: np.ndarray) -> Predicted:
    rows = np.flatnonzero(~np.isnan(predicted[:, 0]))
    return Predicted(data.take(rows), predicted[rows])


def _on_unseen_rows(predictor: Predictor, rows: Dataset, config: Config, basis: Basis) -> Evidence:
    sample = rows.take(np.sort(generator(config.seed, "report").permutation(len(rows))[:MOST_SHUFFLED_ROWS]))
    ranking = measures.permute_held_out(predictor, sample, _metric(config, rows), REPEATS, config.seed)
    return Evidence(basis, Predicted(rows, predictor.predict(rows.x, rows.offset)), ranking)


def _out_of_bag(predictor: Predictor, data: Dataset, config: Config) -> Evidence | None:
    if not (isinstance(predictor, OutOfBag) and isinstance(predictor, TreePredictor)):
        return None
    ranking = measures.permute_out_of_bag(predictor, data, _metric(config, data), REPEATS, config.seed)
    if ranking is None or (left_out := predictor.out_of_bag(data)) is None:
        return None
    every, trees = np.arange(len(data)), range(len(predictor.trees.depths))
    is_open = np.vstack([pack_rows(np.isin(every, left_out(tree), kind="table")[None]) for tree in trees])
    staged = staged_mean(predictor.trees, data, is_open, LEAST_PROBABILITY)
    return Evidence("oob", _known(data, staged.predicted), ranking)


def _within_a_fit(model: Model, data: Dataset, config: Config) -> Evidence | None:
    """The model file keeps no predictions, and one fit brings back those that `fit` was scored by."""
    predictor, recorded = model.predictor, model.assessments[0].metrics
    if not predictor.importances():
        return None
    note("Fitting once more, to recover the held-out predictions.")
    with muted():
        held_out = fit_family(config, Training(data, config.seed)).held_out
    if held_out is None or np.isnan(held_out.predicted).all():
        return None
    judged = _known(data, held_out.predicted)
    scores = assess("valid", *judged).metrics
    name = find_metric(data.schema.target).name
    if not math.isclose(scores[name], recorded.get(name, scores[name]), rel_tol=1e-6):
        return None  # the weights or the version have changed, so these are another model's predictions
    return Evidence("inner", judged, measures.own_ranking(predictor, data.schema, measures.direct_measure(predictor)))


def _by_refits(bench: Bench, basis: Basis) -> Evidence:
    repeats = -(-REPEATS // bench.size)
    jobs = [(fold, every_column(bench.data), repeats) for fold in range(bench.size)]
    outcomes = run_jobs(judge, bench, jobs, "Refitting")
    rows = bench.held_out or bench.data.take(np.concatenate([split.test for split in bench.splits]))
    predicted = np.vstack([outcome.predicted for outcome in outcomes])
    scored = [outcome for outcome in outcomes if not np.isnan(outcome.loss)] or outcomes
    return Evidence(basis, Predicted(rows, predicted), measures.shuffled_in_refits(bench, scored))


def gather_evidence(run: Run, rows: Rows, is_given: bool) -> Evidence:
    """Short of unseen rows, the training rows are held out as they were for the model's own fairest error.

    `is_given` says that the rows came from DATA.
    """
    model = run.model
    config = settled_config([run], run, Options(metric=deciding_metric(model.schema.target).name))
    if rows.unseen is not None:
        reserved: Basis = "holdout" if config.data.holdout else "valid"
        basis: Basis = "data" if is_given and rows.seen is None else reserved
        return _on_unseen_rows(model.predictor, rows.unseen, config, basis)
    assert rows.seen is not None
    data = rows.seen
    fairest = model.assessments[0].part if model.assessments and run.is_training(data) else None
    if fairest == "test" and len((split := seal_rows(Training(data, config.seed))).test) > 1:
        note("Fitting once more, without the rows that tuning kept back.")
        return _by_refits(Bench(config, data.take(split.train), [], data.take(split.test)), "sealed")
    if fairest in ("oob", "valid") and (
        found := _out_of_bag(model.predictor, data, config) or _within_a_fit(model, data, config)
    ):
        return found
    bench = refitting_folds(config, rows)
    note(f"Refitting on {bench.size} folds. New rows as DATA, or `fit --holdout`, would spare that.")
    return _by_refits(bench, "folds")
