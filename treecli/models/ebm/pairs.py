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
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.errors import UserError
from treecli.runtime.executor import run_blocks
from treecli.runtime.progress import task

MOST_CANDIDATES = 100  # columns; in a wider table only the strongest are paired
PAIRS_PER_COLUMN = 3
MOST_DEFAULT_PAIRS = 60
BLOCK = 16
BAR = 1.0


def _named_pair(text: str, schema: Schema) -> Pair:
    """A name may hold `&` itself, so each one is tried as the joint."""
    failure = UserError(f"interactions must be a count, or pairs written as `a & b`, not {text!r}.")
    for joint in (position for position, letter in enumerate(text) if letter == "&"):
        try:
            first, second = sorted((schema.find(text[:joint]), schema.find(text[joint + 1 :])))
        except UserError as error:
            failure = error
            continue
        if first == second:
            raise UserError(f"The pair {text!r} needs two different columns.")
        return first, second
    raise failure


def named_pairs(texts: tuple[str, ...], schema: Schema, directions: Ints) -> tuple[Pair, ...]:
    pairs = tuple(dict.fromkeys(_named_pair(text, schema) for text in texts))
    for column in (column for pair in pairs for column in pair if directions[column]):
        name = schema.names[column]
        raise UserError(f"{name!r} is monotone, which a pair could undo. Take it out of interactions or monotone.")
    return pairs


def _candidates(stage: Stage, tables: Tables) -> list[Pair]:
    cells = stage.fine.cells[:, : stage.problem.count]
    free = [column for column, own in enumerate(cells) if not stage.directions[column] and own.min() < own.max()]
    if len(free) > MOST_CANDIDATES:
        free.sort(key=lambda column: -tables[column][cells[column]].std(axis=0).sum())
    return list(combinations(sorted(free[:MOST_CANDIDATES]), 2))


def find_pairs(stage: Stage, bags: list[Bag], count: int | None) -> tuple[Pair, ...]:
    """The `count` strongest pairs, strongest first; by default, those whose gain noise would hardly give."""
    assert stage.coarse is not None
    problem, coarse = stage.problem, stage.coarse
    tables = tuple(np.mean(each, axis=0) for each in zip(*(bag.tables for bag in bags), strict=True))
    candidates = _candidates(stage, tables)
    if not candidates:
        return ()
    trained = np.unique(np.concatenate([bag.split.train for bag in bags]))
    scores = sum_tables(stage.fine.cells, tables, np.mean([bag.intercept for bag in bags], axis=0))[trained]
    grid = PairGrid(coarse, candidates, [table[:, 0] for table in tables], trained)
    rows = problem.kernel_rows([trained, trained[:0], trained[:0]], np.empty((0, 0), dtype=np.uint16), scores)

    def strengths(start: int, stop: int) -> Floats:
        layout = grid.lay_out(candidates[start:stop])
        terms = layout.blank_terms(len(trained), problem.outputs)
        gains = Booster(rows._replace(cells=layout.cells), terms, stage.schedule).survey()
        advance(stop - start)
        return gains

    with task("ranking pairs", len(candidates)) as advance:
        gains = np.concatenate(run_blocks(strengths, len(candidates), BLOCK))
    if count is None:
        bar = BAR * 2 * math.log(len(candidates) * problem.outputs * 100)
        count = min(int((gains > bar).sum()), PAIRS_PER_COLUMN * len(grid.ranks), MOST_DEFAULT_PAIRS)
    return tuple(candidates[index] for index in np.argsort(-gains, kind="stable")[:count])
