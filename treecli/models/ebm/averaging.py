"""From the bags to one model: its terms, its held-out predictions and its learning curves."""

import numpy as np

from treecli.models.base import HeldOut
from treecli.models.ebm.bags import Bag, Stage
from treecli.models.ebm.boosting import ERROR_RATE, LOSS
from treecli.models.ebm.predictor import EbmPredictor
from treecli.models.ebm.problem import Binned, Problem
from treecli.models.ebm.state import HELD_OUT, TRAIN, WATCHED
from treecli.models.lookup import Axis, Term
from treecli.runtime.arrays import Floats


def _cell_weights(binned: Binned, columns: tuple[int, ...], weight: Floats) -> Floats:
    shape = tuple(binned.axes[column].size for column in columns)
    cells = np.ravel_multi_index(tuple(binned.cells[column, : len(weight)] for column in columns), shape)
    return np.bincount(cells, weight, int(np.prod(shape))).astype(np.float64).reshape(shape)


def _average_term(axes: tuple[Axis, ...], tables: Floats, weight: Floats, unit: float) -> tuple[Term, Floats]:
    """The centred mean of `tables[bag, *cells, output]`, and what centring moves to the intercept."""
    if tables.shape[-1] > 1:  # adding the same to every class changes nothing
        tables -= tables.mean(axis=-1, keepdims=True)
    cell_axes = tuple(range(1, len(axes) + 1))
    means = (tables * (weight / weight.sum())[..., None]).sum(axis=cell_axes, keepdims=True)
    tables -= means
    for position in range(len(axes)):  # a level or a blank that training never saw has the average effect
        unseen = np.moveaxis(weight, position, 0).reshape(weight.shape[position], -1).sum(axis=1) == 0
        unseen[1:] &= axes[position].is_category
        np.moveaxis(tables, position + 1, 0)[unseen] = 0
    return Term(axes, tables.mean(axis=0) * unit, tables.std(axis=0) * unit, weight), means.mean(axis=0).ravel()


def _straighten(scores: Floats, direction: int) -> None:
    """Remove the reversals that rounding leaves in a monotone term."""
    scores[1:] = direction * np.maximum.accumulate(direction * scores[1:])


def average_bags(stage: Stage, bags: list[Bag], weight: Floats) -> EbmPredictor:
    problem = stage.problem
    intercept, terms = np.mean([bag.intercept for bag in bags], axis=0), []
    all_tables = [bag.tables + bag.pair_tables for bag in bags]
    for index, columns in enumerate([*((axis.column,) for axis in stage.fine.axes), *stage.pairs]):
        binned = stage.fine if len(columns) == 1 else stage.coarse
        assert binned is not None
        axes, tables = tuple(binned.axes[column] for column in columns), np.array([each[index] for each in all_tables])
        term, mean = _average_term(axes, tables, _cell_weights(binned, columns, weight), problem.unit)
        intercept += mean
        terms.append(term)
    for column in np.flatnonzero(stage.directions):
        _straighten(terms[column].scores, stage.directions[column])
    return EbmPredictor(problem.link, intercept * problem.unit + problem.centre, tuple(terms), len(bags))


def held_out_predictions(problem: Problem, bags: list[Bag]) -> HeldOut | None:
    """Each row's prediction by the mean of the bags that held it out."""
    totals, counts = np.zeros((problem.training_rows, problem.outputs)), np.zeros(problem.training_rows)
    for bag in bags:
        assert bag.held_scores is not None
        totals[bag.split.test] += bag.held_scores
        counts[bag.split.test] += 1
    if not counts.any():
        return None
    scores = totals / np.where(counts > 0, counts, np.nan)[:, None]
    return HeldOut("oob" if len(bags) > 1 else "valid", problem.predictions(scores, np.arange(problem.training_rows)))


def _mean_curves(bags: list[Bag]) -> Floats:
    """[round, part, measure] through all stages. A bag that has stopped keeps its last value."""
    stages = []
    for histories in zip(*(bag.histories for bag in bags), strict=True):
        curves = [history.curves for history in histories]
        rounds = np.arange(1, max(2, *map(len, curves)))
        stages.append(np.mean([curve[np.minimum(rounds, len(curve) - 1)] for curve in curves], axis=0))
    return np.concatenate(stages)


def learning_curves(problem: Problem, bags: list[Bag]) -> dict[str, Floats]:
    """The bags' mean losses. `valid` is on the watched rows or, without any, on those that each bag holds out."""
    curves, log = _mean_curves(bags), {}
    for name, part in (("train", TRAIN), ("valid", WATCHED if len(problem.y) > problem.training_rows else HELD_OUT)):
        if np.isnan(curves[0, part, LOSS]):
            continue
        if problem.link == "identity":
            log[f"{name}_rmse"] = np.sqrt(curves[:, part, LOSS]) * problem.unit
        else:
            log[f"{name}_logloss"], log[f"{name}_error"] = curves[:, part, LOSS], curves[:, part, ERROR_RATE]
    return log
