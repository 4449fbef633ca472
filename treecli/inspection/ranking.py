"""Which way of measuring importance suits a model and the rows at hand."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.inspection import importance
from treecli.inspection.importance import Ranking
from treecli.inspection.refits import metric_of, shuffling_job
from treecli.model.abilities import OutOfBag, Predictor
from treecli.model.model import Model
from treecli.model.predictions import Predictions
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.jobs import run_jobs
from treecli.runtime.naming import option
from treecli.runtime.progress import note, warn
from treecli.runtime.random import generator
from treecli.validation.cross_predict import at_low_effort, fit_fold, pool
from treecli.validation.evaluation_rows import EvaluationRows
from treecli.validation.resampling import MOST_TEST_ROWS

REPEATS = 5


def _without_refits(rows: EvaluationRows, config: Config, repeats: int) -> Ranking | None:
    predictor, metric = rows.model.predictor, metric_of(config, rows.rows)
    if rows.unseen is not None:
        return importance.permute_held_out(predictor, rows.unseen, metric, repeats, config.seed)
    return _out_of_bag(predictor, rows.rows, config, repeats) if rows.may_use_bags else None


def by_permutation(rows: EvaluationRows, config: Config, repeats: int) -> Ranking:
    """On unseen rows, or else out of bag, or else in quick refits."""
    if ranking := _without_refits(rows, config, repeats):
        return ranking
    resampling = rows.resampling(config).just_enough()
    return importance.permute_on_folds(at_low_effort(config, len(resampling.data)), resampling, repeats)


def _out_of_bag(predictor: Predictor, data: Dataset, config: Config, repeats: int) -> Ranking | None:
    return importance.permute_out_of_bag(predictor, data, metric_of(config, data), repeats, config.seed)


def _as_columns(out_of_bag: Ranking | None) -> dict[str, Floats]:
    return {"oob_permutation": out_of_bag.values, "oob_std": out_of_bag.extras["std"]} if out_of_bag else {}


def _as_rows_allow(rows: EvaluationRows, config: Config, repeats: int) -> Ranking:
    """By permutation; or by the model's own measure, if the rows are too few to refit on."""
    try:
        return by_permutation(rows, config, repeats)
    except UserError as error:
        if not rows.model.predictor.importances():
            raise
        warn(f"Columns are ranked by the model's own measure, as permutation failed: {error}")
        return importance.own_ranking(rows.model.predictor, rows.model.schema)


def beside_own_measures(rows: EvaluationRows, config: Config, repeats: int) -> Ranking:
    """By permutation. A model's own measures credit any column that it splits on, noise with many values too."""
    predictor = rows.model.predictor
    out_of_bag = _out_of_bag(predictor, rows.rows, config, repeats)
    ranking = out_of_bag if out_of_bag and rows.may_use_bags else _as_rows_allow(rows, config, repeats)
    return replace(ranking, extras=ranking.extras | predictor.importances() | _as_columns(out_of_bag))


def by_own_measure(
    model: Model, measure: str | None, read_rows: Callable[[], EvaluationRows], config: Config, repeats: int
) -> Ranking:
    """With the out-of-bag permutation importance beside it, where the model and the training file give one."""
    predictor = model.predictor
    ranking = importance.own_ranking(predictor, model.schema, measure)
    if not isinstance(model.learner, OutOfBag):
        return ranking
    try:
        data = read_rows().rows
    except (UserError, OSError):
        return ranking
    if (shuffled := _out_of_bag(predictor, data, config, repeats)) is None:
        return ranking
    note(f"oob_permutation is the {shuffled.meaning}, on {shuffled.basis}.")
    return replace(ranking, extras=predictor.importances() | _as_columns(shuffled))


def predictions_and_ranking(rows: EvaluationRows, config: Config) -> tuple[Predictions, Ranking]:
    """For the report: both by the cheapest honest means, and from the same refits if it comes to those."""
    if (predictions := rows.predictions()) is not None:
        if (unseen := rows.unseen) is not None:
            sample = np.sort(generator(config.seed, "report").permutation(len(unseen))[:MOST_TEST_ROWS])
            rows = replace(rows, unseen=unseen.take(sample))
        return predictions, _as_rows_allow(rows, config, REPEATS)
    resampling, basis = rows.resampling_for_error(config)
    spared = f"New rows as {option('data')}, or a fit with {option('holdout')}, would spare that."
    note(f"Refitting on {len(resampling)} folds. {spared}" if basis == "cv" else "Refitting without the test rows.")
    repeats = -(-REPEATS // len(resampling))
    jobs = [shuffling_job(config, fold, repeats) for fold in range(len(resampling))]
    results = run_jobs(fit_fold, resampling, jobs, "Refitting")
    draws = np.vstack([result.inspected for result in results])
    draws = draws[~np.isnan(draws).all(axis=1)]
    return pool(resampling, results, basis), importance.shuffled_in_refits(config, resampling, draws)
