"""Ranking a model's columns."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from treecli.data.dataset import Dataset
from treecli.data.schema import Schema
from treecli.families.forest.staged import pack_rows
from treecli.inspection.permutation import draw_shuffles, increases
from treecli.inspection.refits import Bench, Outcome, every_column, judge_all, require_values
from treecli.inspection.shap.contributions import contributions
from treecli.model.abilities import OutOfBag, Predictor, TreePredictor
from treecli.model.metrics import Metric
from treecli.model.terms import Tabulated
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError, counted
from treecli.runtime.random import generator

MOST_EXPLAINED_ROWS = 5000  # a mean over this many is good to a percent or two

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
        raise UserError("This model has no measure of its own. Use --method permutation.")
    measure = measure or next(iter(measures))
    meaning, extras = MEANINGS.get(measure, measure.replace("_", " ")), measures if len(measures) > 1 else {}
    return Ranking(measure, meaning, "the training rows", schema.names, measures[measure], extras)


def term_ranking(predictor: Tabulated, schema: Schema) -> Ranking:
    names, values = [term.name(schema) for term in predictor.terms], [term.importance for term in predictor.terms]
    return Ranking("terms", MEANINGS["score"], "the training rows", names, np.array(values))


def shap_ranking(predictor: Predictor, schema: Schema, x: Floats, seed: int) -> Ranking:
    """The mean size of each column's contributions, over the rows and any classes."""
    if not (rows := x.shape[1]):
        raise UserError("DATA has no rows.")
    basis = counted(rows, "row")
    if rows > MOST_EXPLAINED_ROWS:
        x = x.take(generator(seed, "explained").choice(rows, MOST_EXPLAINED_ROWS, replace=False), axis=1)
        basis = f"a random {MOST_EXPLAINED_ROWS:,} of {basis}"
    found = contributions(predictor, schema, x)
    sizes = np.abs(found.by_column(len(x))).mean(axis=(0, 2))
    return Ranking("shap", f"mean absolute contribution to the {found.scale}", basis, schema.names, sizes)


def _averaged(method: str, meaning: str, basis: str, schema: Schema, draws: Floats) -> Ranking:
    spread = draws.std(axis=0, ddof=1) if len(draws) > 1 else np.full(draws.shape[1], np.nan)
    return Ranking(method, meaning, basis, schema.names, draws.mean(axis=0), {"std": spread})


def _shuffled(draws: Floats, metric: Metric, basis: str, schema: Schema) -> Ranking:
    require_values(not np.isnan(draws).all(), metric)
    return _averaged("permutation", f"{worsening(metric)} when shuffled", basis, schema, draws)


def permute_held_out(predictor: Predictor, rows: Dataset, metric: Metric, repeats: int, seed: int) -> Ranking:
    if len(rows) < 2:
        raise UserError("One row cannot be shuffled. Give more rows.")
    draws = increases(predictor, draw_shuffles(rows, repeats, seed), metric)
    return _shuffled(draws, metric, counted(len(rows), "held-out row"), rows.schema)


def permute_out_of_bag(predictor: Predictor, data: Dataset, metric: Metric, repeats: int, seed: int) -> Ranking | None:
    """Each training row is predicted by the trees that did not see it. None if the predictor cannot do that."""
    if not isinstance(predictor, OutOfBag) or not isinstance(predictor, TreePredictor):
        return None
    if (left_out := predictor.out_of_bag(data)) is None:
        return None
    trees, votes = range(len(predictor.trees.depths)), np.zeros(len(data), dtype=np.int64)
    for tree in trees:
        votes[left_out(tree)] += 1
    if len(judged := np.flatnonzero(votes)) < 2:
        return None
    is_open = np.vstack([pack_rows(np.isin(judged, left_out(tree), kind="table")[None]) for tree in trees])
    draws = increases(predictor, draw_shuffles(data.take(judged), repeats, seed)._replace(is_open=is_open), metric)
    return _shuffled(draws, metric, counted(len(judged), "out-of-bag row"), data.schema)


def _basis(bench: Bench) -> str:
    if bench.held_out is not None:
        return counted(len(bench.held_out), "held-out row")
    return f"{bench.size} held-out folds of {counted(len(bench.data), 'row')}, refitted"


def permute_on_folds(bench: Bench, repeats: int) -> Ranking:
    (outcomes,) = judge_all(bench, [every_column(bench.data)], repeats)
    return shuffled_in_refits(bench, outcomes)


def shuffled_in_refits(bench: Bench, outcomes: list[Outcome]) -> Ranking:
    draws = np.vstack([outcome.increases for outcome in outcomes])
    return _shuffled(draws, bench.metric, _basis(bench), bench.data.schema)


def drop_columns(bench: Bench) -> Ranking:
    """Refit without each column in turn."""
    columns = every_column(bench.data)
    if len(columns) < 2:
        raise UserError("The model has one feature, so it cannot be refitted without it. Use --method permutation.")
    sets = [columns, *([other for other in columns if other != column] for column in columns)]
    losses = np.array([[outcome.loss for outcome in outcomes] for outcomes in judge_all(bench, sets)])
    meaning = f"{worsening(bench.metric)} when left out"
    return _averaged("drop", meaning, _basis(bench), bench.data.schema, (losses[1:] - losses[0]).T)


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
