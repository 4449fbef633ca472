"""Fitting: boost the columns' terms in each bag, choose pairs, boost those, resume the columns, and average."""

import math
from collections.abc import Callable
from dataclasses import replace

from treecli.config.families.ebm import Ebm
from treecli.data.dataset import Dataset
from treecli.data.splits import units
from treecli.models.base import Fit, Training
from treecli.models.ebm.averaging import average_bags, held_out_predictions, learning_curves
from treecli.models.ebm.axes import make_axes
from treecli.models.ebm.bags import Bag, Stage, boost_columns, boost_pairs, deal_bags
from treecli.models.ebm.boosting import Schedule
from treecli.models.ebm.pairs import find_pairs, named_pairs
from treecli.models.ebm.problem import bin_rows, pose
from treecli.models.monotone import monotone_directions
from treecli.runtime.executor import thread_count
from treecli.runtime.jobs import run_jobs
from treecli.runtime.limits import require_memory

BAGS, BAGS_FOR_MANY_CLASSES = 14, 7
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
    data, watched = training.data, training.valid
    directions = monotone_directions(parameters.monotone, data.schema)
    wanted = parameters.interactions
    pairs = named_pairs(wanted, data.schema, directions) if isinstance(wanted, tuple) else ()
    max_bins = parameters.max_bins or (BINS_FOR_MANY_CLASSES if data.schema.class_count > 2 else BINS)
    fine = bin_rows(make_axes(data, max_bins, merge_levels=False), data, watched)
    stage = Stage(pose(data, watched), fine, _schedule(parameters), training.seed, directions, pairs=pairs)
    if not parameters.has_pairs:
        return stage
    pair_bins = parameters.pair_bins or min(max(math.isqrt(len(data)) // 2, LEAST_PAIR_BINS), MOST_PAIR_BINS)
    return stage._replace(coarse=bin_rows(make_axes(data, pair_bins, merge_levels=True), data, watched))


def _require_room(stage: Stage, bags: int) -> None:
    cells = sum(axis.size for axis in stage.fine.axes)
    if coarse := stage.coarse:
        cells += sum(coarse.axes[first].size * coarse.axes[second].size for first, second in stage.pairs)
    at_once, rows = min(bags, thread_count()), len(stage.problem.y)
    tables = 8 * cells * stage.problem.outputs * (bags + 4 * at_once)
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


def fit(training: Training, parameters: Ebm) -> Fit:
    data, stage = training.data, _first_stage(training, parameters)
    usual = BAGS_FOR_MANY_CLASSES if data.schema.class_count > 2 else BAGS
    count = parameters.bags or (usual if parameters.trees is None else 1)
    stage, judged = _boost_all(stage, data, count, parameters)
    is_pilot = data.time is not None and len(judged[0].split.test) > 0
    bags = _repeat_on_all_moments(stage, judged[0], data, count) if is_pilot else judged
    predictor = average_bags(stage, bags, data.weight)
    log = learning_curves(stage.problem, judged if training.valid is None else bags)
    fitted = None if training.is_inner else predictor.predict(data.x, data.offset)
    return Fit(predictor, log, fitted, held_out_predictions(stage.problem, judged))
