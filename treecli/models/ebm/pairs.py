"""Which pairs get a term: those that the user names, or those that FAST ranks highest.

FAST (Lou, Caruana, Gehrke and Hooker, 2013) scores a pair by the best tree with one cut on each column, fitted
to what the columns' own terms leave unexplained.
"""

import math
from itertools import combinations

import numpy as np

from treecli.data.schema import Schema
from treecli.models.ebm.bags import Bag, Stage
from treecli.models.ebm.boosting import Booster
from treecli.models.ebm.layout import Pair, PairGrid, Tables, sum_tables
from treecli.models.term_tables import find_pair
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.errors import UserError, counted
from treecli.runtime.executor import run_blocks
from treecli.runtime.progress import note, task

MOST_CANDIDATES = 100  # columns; in a wider table only the strongest are paired
PAIRS_PER_COLUMN = 3
MOST_DEFAULT_PAIRS = 60
ROWS_PER_CHANCE_PAIR = 30_000
LEAST_MARGIN = 3.0
BLOCK = 16


def named_pairs(names: tuple[str | tuple[str, str], ...], schema: Schema, directions: Ints) -> tuple[Pair, ...]:
    pairs = tuple(dict.fromkeys(find_pair(name, schema) for name in names))
    for column in (column for pair in pairs for column in pair if directions[column]):
        name = schema.names[column]
        raise UserError(f"{name!r} is monotone, which a pair could undo. Take it out of interactions or monotone.")
    return pairs


def _least_gain(tests: int, rows: int) -> float:
    """The gain, in units of the noise, that a pair needs by default. Pairs are ranked on all the rows, so one
    that passes by chance flatters the held-out error, by about 1 / rows; the bar is higher where that counts."""
    return 2 * math.log(tests * max(ROWS_PER_CHANCE_PAIR / rows, LEAST_MARGIN))


def _candidates(stage: Stage, tables: Tables) -> list[Pair]:
    cells = stage.fine.cells[:, : stage.problem.training_rows]
    free = [column for column, own in enumerate(cells) if not stage.directions[column] and own.min() < own.max()]
    if len(free) > MOST_CANDIDATES:
        free.sort(key=lambda column: -tables[column][cells[column]].std(axis=0).sum())
    return list(combinations(sorted(free[:MOST_CANDIDATES]), 2))


def _gains(stage: Stage, bags: list[Bag], tables: Tables, candidates: list[Pair]) -> Floats:
    assert stage.coarse is not None
    trained = np.unique(np.concatenate([bag.split.train for bag in bags]))
    scores = sum_tables(stage.fine.cells, tables, np.mean([bag.intercept for bag in bags], axis=0))[trained]
    grid = PairGrid(stage.coarse, candidates, [table[:, 0] for table in tables], trained)
    rows = stage.problem.kernel_rows([trained, trained[:0], trained[:0]], np.empty(0), scores)

    def survey(start: int, stop: int) -> Floats:
        layout = grid.lay_out(candidates[start:stop])
        terms = layout.blank_terms(len(trained), stage.problem.outputs)
        gains = Booster(rows._replace(cells=layout.cells), terms, stage.schedule, stage.seed).survey()
        advance(stop - start)
        return gains

    with task("ranking pairs", len(candidates)) as advance:
        return np.concatenate(run_blocks(survey, len(candidates), BLOCK))


def find_pairs(stage: Stage, bags: list[Bag], count: int | None) -> tuple[Pair, ...]:
    """The `count` strongest pairs, strongest first; by default, those whose gain noise would hardly give."""
    tables = tuple(np.mean(each, axis=0) for each in zip(*(bag.tables for bag in bags), strict=True))
    candidates = _candidates(stage, tables)
    if count is not None and count > len(candidates):
        note(f"interactions asks for {counted(count, 'pair')}, and there are {len(candidates):,} to choose from.")
    if not candidates:
        return ()
    gains = _gains(stage, bags, tables, candidates)
    if count is None:
        clear = gains > _least_gain(len(candidates) * stage.problem.outputs, stage.problem.training_rows)
        count = min(int(clear.sum()), PAIRS_PER_COLUMN * len(tables), MOST_DEFAULT_PAIRS)
    return tuple(candidates[index] for index in np.argsort(-gains, kind="stable")[:count])
