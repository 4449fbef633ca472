"""Which pairs get a term: those that the user names, or those that FAST ranks highest.

FAST (Lou, Caruana, Gehrke and Hooker, 2013) scores a pair by the best tree with one cut on each column, fitted
to what the columns' own terms leave unexplained.
"""

import math
from itertools import combinations

import numpy as np

from treecli.data.schema import Schema
from treecli.families.ebm.bags import Bag, Stage
from treecli.families.ebm.booster import TermBooster
from treecli.families.ebm.training_set import Layout, Pair, PairGrid, Tables, sum_tables
from treecli.model.terms import find_pair
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.errors import UserError, counted
from treecli.runtime.parallel import run_blocks
from treecli.runtime.progress import note, task

MOST_CANDIDATES = 100  # columns; in a wider table only the strongest are paired
PAIRS_PER_COLUMN = 3
MOST_DEFAULT_PAIRS = 60
ROWS_PER_CHANCE_PAIR = 30_000
LEAST_MARGIN = 1.0
DISTINCT_TREES = 4  # a pair's many trees overlap; by chance they gain about as much as this many unrelated ones
MOST_LEADING = 3
LEADING_FACTOR = 3.0  # times the least gain
BLOCK = 16


def named_pairs(names: tuple[str | tuple[str, str], ...], schema: Schema, directions: Ints) -> tuple[Pair, ...]:
    pairs = tuple(dict.fromkeys(find_pair(name, schema) for name in names))
    if monotone := [column for pair in pairs for column in pair if directions[column]]:
        name = schema.names[monotone[0]]
        raise UserError(f"{name!r} is monotone, which a pair could undo. Take it out of interactions or monotone.")
    return pairs


def _least_gain(tests: int, rows: int) -> float:
    """The gain, in units of the noise, that a pair needs by default. Pairs are ranked on all the rows, so one
    that passes by chance flatters the held-out error, by about 1 / rows; the bar is higher where that counts."""
    return 2 * math.log(tests * DISTINCT_TREES * max(ROWS_PER_CHANCE_PAIR / rows, LEAST_MARGIN))


def _candidates(stage: Stage, tables: Tables) -> list[Pair]:
    cells = stage.fine.cells[:, : stage.scaled.training_rows]
    free = [column for column, own in enumerate(cells) if not stage.directions[column] and own.min() < own.max()]
    if len(free) > MOST_CANDIDATES:
        free.sort(key=lambda column: -tables[column][cells[column]].std(axis=0).sum())
    return list(combinations(sorted(free[:MOST_CANDIDATES]), 2))


def _group_share(values: Floats, group: Ints) -> float:
    """The share of the values' variance that lies between groups."""
    centred = values - values.mean()
    between = np.bincount(group, centred) ** 2 / np.maximum(np.bincount(group), 1)
    return float(between.sum() / (centred @ centred or 1.0))


class _Search:
    """The candidate pairs, on the rows that some bag trains on, as the columns' own terms leave them."""

    def __init__(self, stage: Stage, bags: list[Bag], group: Ints | None) -> None:
        assert stage.coarse is not None
        tables = tuple(np.mean(each, axis=0) for each in zip(*(bag.tables for bag in bags), strict=True))
        trained = np.unique(np.concatenate([bag.split.train for bag in bags]))
        scores = sum_tables(stage.fine.cells, tables, np.mean([bag.intercept for bag in bags], axis=0))[trained]
        self.stage, self.candidates = stage, _candidates(stage, tables)
        self.grid = PairGrid(stage.coarse, self.candidates, [table[:, 0] for table in tables], trained)
        self.rows = stage.scaled.kernel_rows([trained, trained[:0], trained[:0]], np.empty(0), scores)
        self.inflation = 1.0 if group is None else self._inflation(scores, trained, group[trained])

    def _inflation(self, scores: Floats, trained: Ints, group: Ints) -> Floats:
        """Rows of a group or moment err together, so chance gives larger gains to columns that follow the groups."""
        errors = self.stage.scaled.errors(scores, trained)
        by_group = sum((np.bincount(group, column) ** 2).sum() for column in errors.T)
        excess = max(by_group / ((errors**2).sum() or 1.0) - 1, 0)
        shares = {column: _group_share(places.astype(float), group) for column, places in self.grid.places.items()}
        return np.array([1 + excess * max(shares[first], shares[second]) for first, second in self.candidates])

    def _booster(self, layout: Layout) -> TermBooster:
        terms = layout.blank_terms(len(self.rows.weight), self.stage.scaled.outputs)
        return TermBooster(self.rows._replace(cells=layout.cells), terms, self.stage.schedule, self.stage.seed)

    def gains(self) -> Floats:
        """Of each candidate's best tree, in units of the noise."""

        def survey(start: int, stop: int) -> Floats:
            gains = self._booster(self.grid.lay_out(self.candidates[start:stop])).survey()
            advance(stop - start)
            return gains

        with task("Ranking pairs", len(self.candidates)) as advance:
            return np.concatenate(run_blocks(survey, len(self.candidates), BLOCK)) / self.inflation

    def joint_gains(self) -> Floats:
        """Beyond what either column gains alone; else one whose own term stopped early would bring all its pairs."""
        alone = dict(zip(self.grid.ranks, self._booster(self.grid.lay_out_alone()).survey(), strict=True))
        apart = np.array([alone[first] + alone[second] for first, second in self.candidates])
        return self.gains() - apart / self.inflation

    def take_out(self, chosen: Ints) -> None:
        """Roughly fit these candidates, so that the rows are left without what they explain."""
        self._booster(self.grid.lay_out([self.candidates[index] for index in chosen])).fit_roughly()


def _strongest(gains: Floats, count: int, least: float = -1.0) -> Ints:
    order = np.argsort(-gains, kind="stable")[:count]
    return order[gains[order] > least]


def _clear_pairs(search: _Search, units: int) -> Ints:
    """A strong pair makes others with its columns look strong, and hides weak ones; so the rest are ranked
    again once it has been taken out."""
    least = _least_gain(len(search.candidates) * search.stage.scaled.outputs, units)
    gains = search.joint_gains()
    if len(leading := _strongest(gains, MOST_LEADING, LEADING_FACTOR * least)):
        search.take_out(leading)
        gains = search.joint_gains()
        gains[leading] = np.inf
    most = min(PAIRS_PER_COLUMN * len(search.grid.ranks), MOST_DEFAULT_PAIRS)
    return np.concatenate([leading, _strongest(gains, most, least)[len(leading) :]])


def find_pairs(stage: Stage, bags: list[Bag], count: int | None, group: Ints | None) -> tuple[Pair, ...]:
    """The `count` strongest pairs, strongest first; by default, those whose gain noise would hardly give."""
    search = _Search(stage, bags, group)
    if count is not None and count > len(search.candidates):
        note(f"interactions asks for {counted(count, 'pair')}, of {len(search.candidates):,} to choose from.")
    if not search.candidates:
        return ()
    units = stage.scaled.training_rows if group is None else len(np.unique(group))
    chosen = _clear_pairs(search, units) if count is None else _strongest(search.gains(), count)
    return tuple(search.candidates[index] for index in chosen)
