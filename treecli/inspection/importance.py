"""Ranking a model's columns."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.schema import Schema
from treecli.data.texts import Texts
from treecli.families.forest.staged import pack_rows
from treecli.inspection.naming import term_name
from treecli.inspection.permutation import Shuffles, draw_shuffles, sampled_increases
from treecli.inspection.refits import every_column, metric_of, require_values, score_column_sets
from treecli.inspection.sampling import CHEAP_STEPS, growing_samples, some_of, standard_error, steps_per_row
from treecli.inspection.shap.contributions import Explainer
from treecli.inspection.staged import as_pipeline, terms_by_columns
from treecli.model.abilities import OutOfBag, Predictor, TreePredictor
from treecli.model.metrics import Metric
from treecli.model.pipeline import feature_rows, learner_of
from treecli.model.terms import Tabulated
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.errors import UserError, counted
from treecli.runtime.naming import option
from treecli.runtime.progress import note
from treecli.runtime.random import generator
from treecli.validation.resampling import Resampling

MOST_EXPLAINED_ROWS = 5000  # a mean over this many is good to a percent or two
SHAP_TOLERANCE = 0.02  # of a standard error, as a share of the largest mean

# What the measures that predictors offer are, for titles and notes.
MEANINGS = {
    "gain": "share of the splits' total gain",
    "cover": "share of the hessian at splits",
    "frequency": "share of the splits",
    "impurity": "decrease in impurity",
    "primary": "decrease in impurity, without surrogates",
    "inclusion": "share of the draws' splits",
    "tree_inclusion": "share of the draws' trees that split on it",
    "score": "mean absolute score",
    "mean_abs_score": "mean absolute score",
}


@dataclass(frozen=True, eq=False)
class Ranking:
    """One way of measuring, and its value for each column or term."""

    method: str
    meaning: str  # what a value is, such as "rise in rmse when shuffled"
    basis: str  # what it was measured on
    names: list[str]
    values: Floats
    extras: dict[str, Floats] = field(default_factory=dict)  # `std` is the spread of `values`

    @property
    def table(self) -> pd.DataFrame:
        """`feature, importance`, any further figures, and `method`; the most important first."""
        columns = {"feature": self.names, "importance": self.values + 0.0, **self.extras, "method": self.method}
        return pd.DataFrame(columns).sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def worsening(metric: Metric) -> str:
    return f"{'fall' if metric.higher_is_better else 'rise'} in {metric.name}"


def direct_measure(predictor: Predictor) -> str | None:
    """The own measure to pick columns by: one that gives no credit to surrogates, which move no complete row."""
    measures = predictor.importances()
    return "primary" if "primary" in measures else next(iter(measures), None)


def own_ranking(predictor: Predictor, schema: Schema, measure: str | None = None) -> Ranking:
    measures = predictor.importances()
    if not measures:
        raise UserError(f"This model has no measure of its own. Use {option('method', 'permutation')}.")
    measure = measure or next(iter(measures))
    meaning, extras = MEANINGS.get(measure, measure.replace("_", " ")), measures if len(measures) > 1 else {}
    return Ranking(measure, meaning, "the training rows", schema.names, measures[measure], extras)


def term_ranking(predictor: Predictor, schema: Schema) -> Ranking:
    """Of a tabulated learner. Terms of the same columns count as one, with the sum of their importances."""
    stage, learner = as_pipeline(predictor, len(schema.columns)).stage, learner_of(predictor)
    assert isinstance(learner, Tabulated)
    merged = terms_by_columns(stage, [term.columns for term in learner.terms])
    values = np.array([sum(learner.terms[at].importance for at in terms) for terms in merged.values()])
    meaning = MEANINGS["score"] + ", summed over terms of the same columns" * (len(merged) < len(learner.terms))
    return Ranking("terms", meaning, "the training rows", [term_name(each, schema) for each in merged], values)


def shap_ranking(predictor: Predictor, schema: Schema, x: Floats, texts: Texts | None, seed: int) -> Ranking:
    """The mean size of each column's contributions, over the rows and any classes."""
    if not (rows := x.shape[1]):
        raise UserError(f"{option('data')} has no rows.")
    order = generator(seed, "explained").permutation(rows)[:MOST_EXPLAINED_ROWS]
    is_cheap = len(order) * steps_per_row(predictor, every_path=True) <= CHEAP_STEPS
    explainer, sizes = Explainer(predictor, schema), np.empty((0, len(x)))
    for some in [slice(None)] if is_cheap else growing_samples(len(order)):
        found = explainer.contributions(x.take(order[some], axis=1), texts=texts)
        sizes = np.vstack([sizes, np.abs(found.by_column(len(x))).mean(axis=2)])
        means = sizes.mean(axis=0)
        errors = standard_error((sizes - means) / (means.max() or 1), np.full(len(sizes), 1 / len(sizes)), rows)
        if errors.max() <= SHAP_TOLERANCE:
            break
    meaning = f"mean absolute contribution to the {found.scale}"
    return Ranking("shap", meaning, some_of(len(sizes), rows), schema.names, means)


def _averaged(method: str, meaning: str, basis: str, schema: Schema, draws: Floats) -> Ranking:
    spread = draws.std(axis=0, ddof=1) if len(draws) > 1 else np.full(draws.shape[1], np.nan)
    return Ranking(method, meaning, basis, schema.names, draws.mean(axis=0), {"std": spread})


def _shuffled(draws: Floats, metric: Metric, basis: str, schema: Schema) -> Ranking:
    require_values(not np.isnan(draws).all(), metric)
    return _averaged("permutation", f"{worsening(metric)} when shuffled", basis, schema, draws)


def permute_held_out(predictor: Predictor, rows: Dataset, metric: Metric, repeats: int, seed: int) -> Ranking:
    if len(rows) < 2:
        raise UserError("One row cannot be shuffled. Give more rows.")

    def shuffled(chosen: Ints) -> Shuffles:
        return draw_shuffles(rows.take(chosen), repeats, seed)

    draws, used = sampled_increases(predictor, len(rows), shuffled, metric, seed)
    return _shuffled(draws, metric, some_of(used, len(rows), "held-out row"), rows.schema)


def permute_out_of_bag(predictor: Predictor, data: Dataset, metric: Metric, repeats: int, seed: int) -> Ranking | None:
    """Each training row is predicted by the trees that did not see it. None if the predictor cannot do that."""
    learner = learner_of(predictor)
    if not isinstance(learner, OutOfBag) or not isinstance(learner, TreePredictor):
        return None
    if (left_out := learner.out_of_bag(feature_rows(predictor, data))) is None:
        return None
    is_left_out = np.unpackbits(np.bitwise_or.reduce(left_out), count=len(data), bitorder="little")
    if len(rows := np.flatnonzero(is_left_out)) < 2:
        return None

    def shuffled(chosen: Ints) -> Shuffles:
        some = rows[chosen]
        is_open = np.vstack([pack_rows(np.unpackbits(tree, bitorder="little")[None, some]) for tree in left_out])
        return draw_shuffles(data.take(some), repeats, seed)._replace(is_open=is_open)

    draws, used = sampled_increases(predictor, len(rows), shuffled, metric, seed)
    return _shuffled(draws, metric, some_of(used, len(rows), "out-of-bag row"), data.schema)


def _basis(resampling: Resampling) -> str:
    if len(resampling) == 1:
        return counted(len(resampling.folds[0].split.test), "held-out row")
    rows = sum(len(fold.split.test) for fold in resampling.folds)
    return f"{len(resampling)} held-out folds of {counted(rows, 'row')}, refitted"


def shuffled_in_refits(config: Config, resampling: Resampling, draws: Floats) -> Ranking:
    return _shuffled(draws, metric_of(config, resampling.data), _basis(resampling), resampling.data.schema)


def permute_on_folds(config: Config, resampling: Resampling, repeats: int) -> Ranking:
    (scores,) = score_column_sets(config, resampling, [every_column(resampling.data)], repeats)
    return shuffled_in_refits(config, resampling, scores.increases)


def drop_columns(config: Config, resampling: Resampling) -> Ranking:
    """Refit without each column in turn."""
    data, columns = resampling.data, every_column(resampling.data)
    if len(columns) < 2:
        way_out = f"Use {option('method', 'permutation')}."
        raise UserError(f"The model has one feature, so it cannot be refitted without it. {way_out}")
    note(f"Refitting {(len(columns) + 1) * len(resampling):,} times.")
    sets = [columns, *([other for other in columns if other != column] for column in columns)]
    whole, *without = score_column_sets(config, resampling, sets)
    meaning = f"{worsening(metric_of(config, data))} when left out"
    by_fold = np.transpose([scores.losses - whole.losses for scores in without])
    ranking = _averaged("drop", meaning, _basis(resampling), data.schema, by_fold)
    return replace(ranking, values=np.array([scores.loss - whole.loss for scores in without]))


def as_shares(ranking: Ranking) -> Ranking:
    """Measures in different units can be compared only as shares."""
    shares = ranking.values / (ranking.values.sum() or 1)
    return Ranking(ranking.method, "share of each model's total", ranking.basis, ranking.names, shares)


def side_by_side(rankings: dict[str, Ranking]) -> pd.DataFrame:
    """`feature`, then `importance_<model>` and any `std_<model>`, in the first model's order."""
    tables = [
        ranking.table.set_index("feature").filter(["importance", "std"]).add_suffix(f"_{name}")
        for name, ranking in rankings.items()
    ]
    return pd.concat(tables, axis=1, sort=False).reset_index()
