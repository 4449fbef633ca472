"""Fitting: boost the columns' terms in each bag, choose pairs, boost those on top, and average."""

import math

import numpy as np

from treecli.config.families.ebm import Ebm
from treecli.data.schema import Schema
from treecli.data.splits import Split
from treecli.models.base import Fit, Training
from treecli.models.ebm.averaging import average_bags, held_out_predictions, learning_curves
from treecli.models.ebm.axes import make_axes
from treecli.models.ebm.bags import Bag, Stage, boost_columns, boost_pairs, deal_bags
from treecli.models.ebm.boosting import MOST_ROUNDS, Schedule
from treecli.models.ebm.pairs import find_pairs, named_pairs
from treecli.models.ebm.problem import bin_rows, pose
from treecli.runtime.arrays import Ints
from treecli.runtime.errors import UserError
from treecli.runtime.jobs import run_jobs

BAGS = 14
PATIENCE = 12
SMOOTHING = 30


def _directions(monotone: dict, schema: Schema) -> Ints:
    directions = np.zeros(len(schema.columns), dtype=np.int64)
    for name, direction in monotone.items():
        column = schema.find(name)
        if direction and schema.columns[column].kind == "category":
            raise UserError(f"{name!r} is a category, which has no order to be monotone in.")
        directions[column] = direction
    if directions.any() and schema.class_count > 2:
        raise UserError("monotone needs a numeric target or two classes: of more, no one class must rise.")
    return directions


def _schedule(parameters: Ebm) -> Schedule:
    is_plain = parameters.trees is not None
    return Schedule(
        rate=parameters.learning_rate,
        smoothing=(0 if is_plain else SMOOTHING) if parameters.smoothing is None else parameters.smoothing,
        rounds=parameters.trees or MOST_ROUNDS + (parameters.smoothing or 0),
        patience=parameters.early_stopping or (None if is_plain else PATIENCE),
        greedy=not is_plain,
        min_leaf=parameters.min_leaf,
        l2=parameters.l2,
    )


def fit(training: Training, parameters: Ebm) -> Fit:
    data, watched = training.data, training.valid
    problem, schedule = pose(data, watched), _schedule(parameters)
    directions = _directions(parameters.monotone or {}, data.schema)
    wanted = parameters.interactions
    pairs = named_pairs(wanted, data.schema, directions) if isinstance(wanted, tuple) else ()
    max_bins = parameters.max_bins or (1024 if problem.outputs == 1 else 256)
    fine = bin_rows(make_axes(data, max_bins, merge_levels=False), data, watched)
    stage = Stage(problem, fine, schedule, training.seed, directions)
    count = parameters.bags or (BAGS if parameters.trees is None else 1)
    if count == 1 and schedule.patience is None:
        splits = [Split(np.arange(len(data)), np.arange(0))]
    else:
        splits = deal_bags(data, count, training.seed)
    bags = [Bag(number, split, problem.best_constant(split.train)) for number, split in enumerate(splits)]
    bags = run_jobs(boost_columns, stage, bags, "ebm bags")
    if wanted or (wanted is None and parameters.trees is None):
        pair_bins = parameters.pair_bins or min(max(math.isqrt(len(data)) // 2, 8), 64)
        stage = stage._replace(coarse=bin_rows(make_axes(data, pair_bins, merge_levels=True), data, watched))
        if not isinstance(wanted, tuple):
            pairs = find_pairs(stage, bags, wanted)
    if pairs:
        stage = stage._replace(pairs=pairs)
        bags = run_jobs(boost_pairs, stage, bags, "ebm pairs")
    predictor = average_bags(stage, bags, data.weight)
    fitted = predictor.predict(data.x, data.offset)
    return Fit(predictor, learning_curves(problem, bags), fitted, held_out_predictions(problem, bags))
