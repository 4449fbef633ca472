"""One bag's work: its columns' terms, its pairs', then its columns' again. Each is a job that may run anywhere."""

from typing import NamedTuple

import numpy as np

from treecli.data.dataset import Dataset
from treecli.data.splits import Split, inner_splits
from treecli.families.ebm.booster import History, Schedule, TermBooster
from treecli.families.ebm.state import BagRows
from treecli.families.ebm.training_set import (
    Binned,
    Layout,
    Pair,
    PairGrid,
    ScaledRows,
    Tables,
    lay_out_columns,
    sum_tables,
)
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.errors import UserError
from treecli.runtime.parallel import checkpoint
from treecli.runtime.progress import task
from treecli.runtime.random import derive_seed

FOLDS = 7


class Stage(NamedTuple):
    """What the bags share."""

    scaled: ScaledRows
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
    tables: Tables = ()  # of each column
    pair_tables: Tables = ()
    held_scores: Floats | None = None  # [row, output] of `split.test`
    histories: tuple[History, ...] = ()  # one a stage


def _deal(data: Dataset, count: int, seed: int) -> list[Split]:
    splits: list[Split] = []
    for repeat in range(count):
        splits += inner_splits(data, FOLDS, derive_seed(seed, "bags", repeat), latest_only=True)
        if len(splits) >= count or data.time is not None:
            break
    return splits[:count]


def deal_bags(data: Dataset, count: int, stage: Stage) -> list[Bag]:
    """Repeated folds, so that every row is held out equally often; or one bag, if the latest rows must be."""
    if count == 1 and stage.schedule.patience is None:
        splits = [Split(np.arange(len(data)), np.arange(0))]
    elif not (splits := _deal(data, count, stage.seed)):
        raise UserError("ebm holds rows out, and there is only one row, group or moment. Give more, or set `trees`.")
    return [Bag(number, split, stage.scaled.best_constant(split.train)) for number, split in enumerate(splits)]


def _parts(scaled: ScaledRows, bag: Bag) -> list[Ints]:
    return [bag.split.train, bag.split.test, np.arange(scaled.training_rows, len(scaled.y))]


def _boost(stage: Stage, bag: Bag, layout: Layout, others: Floats, earlier: Tables) -> tuple[Bag, Tables]:
    """Boost the layout's terms, from their `earlier` tables if they have any. `others` holds the rest of the
    rows' scores."""
    scaled, parts, cells = stage.scaled, _parts(stage.scaled, bag), layout.cells
    held_out = slice(len(parts[0]), len(parts[0]) + len(parts[1]))

    def rows_with(scores: Floats) -> BagRows:
        return scaled.kernel_rows(parts, cells, sum_tables(cells, layout.as_tables(scores), others))

    terms = layout.blank_terms(len(parts[0]), scaled.outputs)
    if earlier:
        terms.scores[:] = np.concatenate(earlier).T
    rows = rows_with(terms.scores) if earlier else scaled.kernel_rows(parts, cells, others)
    booster = TermBooster(rows, terms, stage.schedule, derive_seed(stage.seed, "order", bag.number, len(bag.histories)))
    with task(f"Bag {bag.number + 1}", 1) as advance:
        scores, history = booster.run(rows_with, advance)
    tables = layout.as_tables(scores)
    held_scores = sum_tables(cells[:, held_out].copy(), tables, others[held_out])
    return bag._replace(held_scores=held_scores, histories=(*bag.histories, history)), tables


def boost_columns(stage: Stage, bag: Bag) -> Bag:
    """With the bag's pairs frozen, if it has any yet."""
    rows = np.concatenate(_parts(stage.scaled, bag))
    others = np.tile(bag.intercept, (len(rows), 1))
    for pair, table in zip(stage.pairs, bag.pair_tables, strict=False):
        assert stage.coarse is not None
        checkpoint()
        others += table[tuple(stage.coarse.cells[column, rows] for column in pair)]
    bag, tables = _boost(stage, bag, lay_out_columns(stage.fine, stage.directions, rows), others, bag.tables)
    return bag._replace(tables=tables)


def boost_pairs(stage: Stage, bag: Bag) -> Bag:
    """With the columns' terms frozen."""
    assert stage.coarse is not None
    rows, output = np.concatenate(_parts(stage.scaled, bag)), bag.number % stage.scaled.outputs
    grid = PairGrid(stage.coarse, stage.pairs, [table[:, output] for table in bag.tables], rows)
    others = sum_tables(stage.fine.cells, bag.tables, bag.intercept)[rows]
    bag, tables = _boost(stage, bag, grid.lay_out(stage.pairs), others, ())
    return bag._replace(pair_tables=tuple(map(grid.in_axis_order, stage.pairs, tables)))
