"""One bag's work: first its columns' terms, later its pairs'. Both are jobs that may run anywhere."""

from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.data.splits import Split, make_folds, make_holdout, most_folds, units
from treecli.models.ebm.boosting import Booster, History, Schedule
from treecli.models.ebm.layout import Layout, Pair, PairGrid, Tables, lay_out_columns, sum_tables
from treecli.models.ebm.problem import Binned, Problem
from treecli.models.ebm.state import Rows
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.errors import UserError
from treecli.runtime.progress import task
from treecli.runtime.random import derive_seed

FOLDS = 7


class Stage(NamedTuple):
    """What the bags share."""

    problem: Problem
    fine: Binned
    schedule: Schedule
    seed: int
    directions: Ints  # [column]
    coarse: Binned | None = None  # for pairs
    pairs: tuple[Pair, ...] = ()


class Bag(NamedTuple):
    """A bag's rows, and what it has learnt so far."""

    number: int
    split: Split
    intercept: Floats  # [output]
    tables: Tables = ()  # of each column, then of each pair
    held_scores: Floats | None = None  # [row, output] of `split.test`
    histories: tuple[History, ...] = ()  # one a stage


def _deal(data: Dataset, count: int, seed: int) -> list[Split]:
    if data.time is not None:
        return [make_holdout(data, 1 / FOLDS, seed)]
    folds = min(FOLDS, most_folds(data))
    repeats = [make_folds(data, folds, derive_seed(seed, "bags", repeat)) for repeat in range(-(-count // folds))]
    return [split for repeat in repeats for split in repeat][:count]


def deal_bags(data: Dataset, count: int, stage: Stage) -> list[Bag]:
    """Repeated folds, so that every row is held out equally often; or one bag, if the latest rows must be."""
    if count == 1 and stage.schedule.patience is None:
        splits = [Split(np.arange(len(data)), np.arange(0))]
    elif units(data).max() == 0:
        raise UserError("ebm holds rows out, and there is only one row, group or moment. Give more, or set `trees`.")
    else:
        splits = _deal(data, count, stage.seed)
    return [Bag(number, split, stage.problem.best_constant(split.train)) for number, split in enumerate(splits)]


def _parts(problem: Problem, bag: Bag) -> list[Ints]:
    return [bag.split.train, bag.split.test, np.arange(problem.training_rows, len(problem.y))]


def _boost(stage: Stage, bag: Bag, layout: Layout, start: Floats) -> Bag:
    """Add the layout's terms to the bag. `start` holds the rows' scores so far."""
    problem, parts, cells = stage.problem, _parts(stage.problem, bag), layout.cells
    held_out = slice(len(parts[0]), len(parts[0]) + len(parts[1]))

    def rows_with(scores: Floats) -> Rows:
        return problem.kernel_rows(parts, cells, sum_tables(cells, layout.as_tables(scores), start))

    terms = layout.blank_terms(len(parts[0]), problem.outputs)
    seed = derive_seed(stage.seed, "order", bag.number, len(bag.histories))
    booster = Booster(problem.kernel_rows(parts, cells, start), terms, stage.schedule, seed)
    with task(f"bag {bag.number + 1}", 1) as advance:
        scores, history = booster.run(rows_with, advance)
    tables = layout.as_tables(scores)
    return bag._replace(
        tables=bag.tables + tables,
        held_scores=sum_tables(cells[:, held_out].copy(), tables, start[held_out]),
        histories=(*bag.histories, history),
    )


def boost_columns(stage: Stage, bag: Bag) -> Bag:
    rows = np.concatenate(_parts(stage.problem, bag))
    layout = lay_out_columns(stage.fine, stage.directions, rows)
    return _boost(stage, bag, layout, np.tile(bag.intercept, (len(rows), 1)))


def boost_pairs(stage: Stage, bag: Bag) -> Bag:
    assert stage.coarse is not None
    rows, output = np.concatenate(_parts(stage.problem, bag)), bag.number % stage.problem.outputs
    grid = PairGrid(stage.coarse, stage.pairs, [table[:, output] for table in bag.tables], rows)
    start = sum_tables(stage.fine.cells, bag.tables, bag.intercept)[rows]
    boosted = _boost(stage, bag, grid.lay_out(stage.pairs), start)
    tables = map(grid.in_axis_order, stage.pairs, boosted.tables[len(bag.tables) :])
    return boosted._replace(tables=(*bag.tables, *tables))
