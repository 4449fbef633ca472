"""Fitting: boost the columns' terms in each bag, choose pairs, boost those, resume the columns, and average."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from treecli.config.families.ebm import BAGS, Ebm
from treecli.data.binning import Axis, make_axes
from treecli.data.dataset import Dataset
from treecli.data.splits import units
from treecli.families.base import monotone_directions, quick_refits, warn_of_cap
from treecli.families.ebm.bags import Bag, Stage, boost_columns, boost_pairs, deal_bags
from treecli.families.ebm.booster import ERROR_RATE, LOSS, Schedule
from treecli.families.ebm.model import EbmPredictor
from treecli.families.ebm.pairs import find_pairs, named_pairs
from treecli.families.ebm.state import EVAL, HELD_OUT, TRAIN
from treecli.families.ebm.training_set import Binned, ScaledRows, bin_rows, scale_rows
from treecli.families.training import Fit, Training
from treecli.model.curves import Curves
from treecli.model.predictions import Predictions
from treecli.model.tasks import Task, task_of
from treecli.model.terms import Term
from treecli.runtime.arrays import Floats
from treecli.runtime.jobs import run_jobs
from treecli.runtime.limits import require_memory
from treecli.runtime.parallel import thread_count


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
    scaled = stage.scaled
    intercept, terms = np.mean([bag.intercept for bag in bags], axis=0), []
    all_tables = [bag.tables + bag.pair_tables for bag in bags]
    for index, columns in enumerate([*((axis.column,) for axis in stage.fine.axes), *stage.pairs]):
        binned = stage.fine if len(columns) == 1 else stage.coarse
        assert binned is not None
        axes, tables = tuple(binned.axes[column] for column in columns), np.array([each[index] for each in all_tables])
        term, mean = _average_term(axes, tables, _cell_weights(binned, columns, weight), scaled.unit)
        intercept += mean
        terms.append(term)
    for column in np.flatnonzero(stage.directions):
        _straighten(terms[column].scores, stage.directions[column])
    return EbmPredictor(scaled.link, intercept * scaled.unit + scaled.centre, tuple(terms), len(bags))


def held_out_predictions(scaled: ScaledRows, bags: list[Bag], data: Dataset) -> Predictions | None:
    """Each row's prediction by the mean of the bags that held it out."""
    totals, counts = np.zeros((scaled.training_rows, scaled.outputs)), np.zeros(scaled.training_rows)
    for bag in bags:
        assert bag.held_scores is not None
        totals[bag.split.test] += bag.held_scores
        counts[bag.split.test] += 1
    scores = totals / np.where(counts > 0, counts, np.nan)[:, None]
    predicted = scaled.predictions(scores, np.arange(scaled.training_rows))
    return Predictions.where_known("oob" if len(bags) > 1 else "inner", data, predicted)


def _mean_curves(bags: list[Bag]) -> Floats:
    """[round, part, measure] through all stages. A bag that has stopped keeps its last value."""
    stages = []
    for histories in zip(*(bag.histories for bag in bags), strict=True):
        curves = [history.curves for history in histories]
        rounds = np.arange(1, max(2, *map(len, curves)))
        stages.append(np.mean([curve[np.minimum(rounds, len(curve) - 1)] for curve in curves], axis=0))
    return np.concatenate(stages)


def learning_curves(scaled: ScaledRows, bags: list[Bag], task: Task) -> Curves:
    """The bags' mean losses. `valid` is on the eval set or, without one, on the rows that each bag holds out."""
    means, curves = _mean_curves(bags), Curves()
    for name, part in (("train", TRAIN), ("valid", EVAL if len(scaled.y) > scaled.training_rows else HELD_OUT)):
        loss = means[:, part, LOSS]
        if not np.isnan(loss[0]):
            loss = np.sqrt(loss) * scaled.unit if scaled.link == "identity" else loss
            curves += Curves.of(name, task, loss, means[:, part, ERROR_RATE])
    return curves


BAGS_FOR_MANY_CLASSES = 7
BINS, BINS_FOR_MANY_CLASSES = 1024, 256
LEAST_PAIR_BINS, MOST_PAIR_BINS = 8, 64
PATIENCE = 10
SMOOTHING = 30
MOST_GREEDY_ROUNDS = 3000
BYTES_PER_ROUND = 150  # of a bag's learning curves


def _schedule(parameters: Ebm) -> Schedule:
    is_plain = parameters.trees is not None
    smoothing = (0 if is_plain else SMOOTHING) if parameters.smoothing is None else parameters.smoothing
    return Schedule(
        rate=parameters.learning_rate,
        smoothing=smoothing,
        rounds=parameters.trees or smoothing + MOST_GREEDY_ROUNDS,
        patience=parameters.early_stopping or (None if is_plain else PATIENCE),
        greedy=not is_plain,
        min_leaf=parameters.min_leaf,
        l2=parameters.l2,
    )


def _first_stage(training: Training, parameters: Ebm) -> Stage:
    data, eval_set = training.data, training.valid
    directions = monotone_directions(parameters.monotone, data.schema)
    wanted = parameters.interactions
    pairs = named_pairs(wanted, data.schema, directions) if isinstance(wanted, tuple) else ()
    max_bins = parameters.max_bins or (BINS_FOR_MANY_CLASSES if task_of(data).outputs > 2 else BINS)
    fine = bin_rows(make_axes(data, max_bins, merge_levels=False), data, eval_set)
    stage = Stage(scale_rows(data, eval_set), fine, _schedule(parameters), training.seed, directions, pairs=pairs)
    if not parameters.has_pairs:
        return stage
    pair_bins = parameters.pair_bins or min(max(math.isqrt(len(data)) // 2, LEAST_PAIR_BINS), MOST_PAIR_BINS)
    return stage._replace(coarse=bin_rows(make_axes(data, pair_bins, merge_levels=True), data, eval_set))


def _require_room(stage: Stage, bags: int) -> None:
    cells = sum(axis.size for axis in stage.fine.axes)
    if coarse := stage.coarse:
        cells += sum(coarse.axes[first].size * coarse.axes[second].size for first, second in stage.pairs)
    at_once, rows = min(bags, thread_count()), len(stage.scaled.y)
    tables = 8 * cells * stage.scaled.outputs * (bags + 4 * at_once)
    placed_rows = 4 * rows * max(len(stage.fine.axes), len(stage.pairs)) * at_once
    curves = 0 if stage.schedule.patience else BYTES_PER_ROUND * stage.schedule.rounds * bags
    require_memory(tables + placed_rows + curves, "These terms", "Ask for fewer bags, trees, interactions or bins.")


def _run_stage(boost: Callable[[Stage, Bag], Bag], stage: Stage, bags: list[Bag]) -> list[Bag]:
    _require_room(stage, len(bags))
    return run_jobs(boost, stage, bags, "Boosting columns" if boost is boost_columns else "Boosting pairs")


def _boost_all(stage: Stage, data: Dataset, count: int, parameters: Ebm) -> tuple[Stage, list[Bag]]:
    """The stage that is returned names the pairs."""
    bags = _run_stage(boost_columns, stage, deal_bags(data, count, stage))
    if parameters.has_pairs and not isinstance(parameters.interactions, tuple):
        group = None if data.group is None and data.time is None else units(data)
        stage = stage._replace(pairs=find_pairs(stage, bags, parameters.interactions, group))
    if stage.pairs:
        bags = _run_stage(boost_pairs, stage, bags)
    if stage.pairs and stage.schedule.greedy:  # what the pairs explain was noise to the columns' terms at first
        bags = _run_stage(boost_columns, stage, bags)
    return stage, bags


def _repeat_on_all_moments(stage: Stage, pilot: Bag, data: Dataset, count: int) -> list[Bag]:
    """The pilot has not learnt from the latest rows, which matter most. These bags do, for the pilot's rounds."""
    stages = [
        stage._replace(schedule=stage.schedule._replace(smoothing=smoothed, rounds=len(curves) - 1, patience=None))
        for curves, smoothed in pilot.histories
    ]
    bags = deal_bags(replace(data, time=None), count, stages[0])
    for boost, fixed in zip((boost_columns, boost_pairs, boost_columns), stages, strict=False):
        bags = _run_stage(boost, fixed, bags)
    return bags


def _has_reached_cap(bags: list[Bag], schedule: Schedule) -> bool:
    return any(len(history.curves) > schedule.rounds for bag in bags for history in bag.histories)


def fit(training: Training, parameters: Ebm) -> Fit:
    data, stage = training.data, _first_stage(training, parameters)
    usual = BAGS_FOR_MANY_CLASSES if task_of(data).outputs > 2 else BAGS
    count = parameters.bags or (usual if parameters.trees is None else 1)
    stage, measured = _boost_all(stage, data, count, parameters)
    schedule, holds_out = stage.schedule, len(measured[0].split.test) > 0
    if schedule.patience and _has_reached_cap(measured, schedule):
        warn_of_cap(schedule.rounds, "Raise learning_rate, or set more `trees` with early_stopping.")
    is_pilot = data.time is not None and holds_out
    bags = _repeat_on_all_moments(stage, measured[0], data, count) if is_pilot else measured
    predictor = average_bags(stage, bags, data.weight)
    curves = learning_curves(stage.scaled, measured if training.valid is None else bags, task_of(data))
    fitted = predictor.predict(data.x, data.offset) if training.measures_itself else None
    has_searched = parameters.has_pairs and not isinstance(parameters.interactions, tuple)
    if holds_out and not (schedule.patience or has_searched or is_pilot):
        return Fit(predictor, curves, fitted, held_out_predictions(stage.scaled, measured, data))
    # The rows that a bag holds out have chosen its rounds or its pairs, so they cannot judge it.
    refits = quick_refits(training, parameters.xval, "oob" if len(measured) > 1 else "inner")
    return Fit(predictor, curves, fitted, refits=refits if holds_out else None)
