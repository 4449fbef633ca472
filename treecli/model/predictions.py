"""Labelled rows beside their predictions, and the form in which a run folder keeps the held-out ones."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from treecli.data.dataset import Dataset
from treecli.model.outline import row_by_rule
from treecli.runtime.arrays import Floats, Ints, stretches
from treecli.runtime.records import require, stored

# Why the model that made a prediction had not seen the row, if it had not.
Basis = Literal[
    "data",  # the user gave it after fitting
    "valid",  # it is in the validation file
    "holdout",  # it was set aside before fitting
    "test",  # it was kept from a search, and from a refit of the winner
    "cv",  # it was in the test fold of a refit
    "oob",  # the trees or bags that predicted it had left it out
    "inner",  # it was in one of the family's own folds
    "train",
]
# The labels under which a model's metrics list them, where those differ.
PART_OF_BASIS = {"data": "test", "holdout": "valid", "inner": "valid"}


@dataclass(frozen=True, eq=False)
class Predictions:
    basis: Basis
    table: Dataset
    values: Floats  # [row, output]
    rows: Ints | None = None  # of the table, if not all in order; under repeated folds a row comes several times
    cutoffs: Floats | None = None  # [row], if each has one that it took no part in choosing

    @classmethod
    def where_known(cls, basis: Basis, table: Dataset, values: Floats) -> "Predictions | None":
        """From values for all the table's rows, with NaN for those that have none."""
        rows = np.flatnonzero(~np.isnan(values[:, 0]))
        if len(rows) == len(table):
            return cls(basis, table, values)
        return cls(basis, table, values[rows], rows) if len(rows) else None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def part(self) -> str:
        return PART_OF_BASIS.get(self.basis, self.basis)

    @property
    def positions(self) -> Ints:
        return np.arange(len(self)) if self.rows is None else self.rows

    @cached_property
    def data(self) -> Dataset:
        """The rows themselves."""
        return self.table if self.rows is None else self.table.take(self.rows)

    @property
    def arrays(self) -> tuple[Floats, Floats, Floats]:
        """The targets, predictions and weights, as metrics take them."""
        rows = slice(None) if self.rows is None else self.rows
        return self.table.y[rows], self.values, self.table.weight[rows]

    def take(self, which: Ints) -> "Predictions":
        cutoffs = None if self.cutoffs is None else self.cutoffs[which]
        return Predictions(self.basis, self.table, self.values[which], self.positions[which], cutoffs)

    def cutoff_or(self, cutoff: float | None) -> Floats | float | None:
        return cutoff if self.cutoffs is None else self.cutoffs


@stored("held_out_by_subtree", "rows starts sizes firsts stops values folds by_others")
class HeldOutBySubtree(NamedTuple):
    """Cross-validated predictions at every size that a tree can be pruned to, as the nodes of its folds' trees."""

    rows: Ints  # the held-out rows of each fold in turn, in an order that gives each node a stretch
    starts: Ints  # [node]: its stretch
    sizes: Ints
    firsts: Ints  # [node]: it is a leaf from this row of the CP table…
    stops: Ints  # …until this one
    values: Floats  # [node, output]
    folds: Ints  # [node]
    by_others: Floats  # [fold, 2, subtree]: `xerror` and `xstd` without that fold

    def at(self, subtree: int, data: Dataset, rule: str | None = None) -> Predictions | None:
        """With a `rule`, each fold is pruned further, as the rule says of the other folds' errors."""
        open_errors = self.by_others[..., : subtree + 1]
        by_fold = [row_by_rule(xerror, xstd, rule) if rule else subtree for xerror, xstd in open_errors]
        chosen = np.array(by_fold)[self.folds]
        leaves = np.flatnonzero((self.firsts <= chosen) & (chosen < self.stops))
        predicted = np.full((len(data), self.values.shape[1]), np.nan)
        rows = self.rows[stretches(self.starts[leaves], self.sizes[leaves])]
        predicted[rows] = self.values[leaves].repeat(self.sizes[leaves], axis=0)
        return Predictions.where_known("inner", data, predicted)


@stored("held_out_part", "basis rows values")
class HeldOutPart(NamedTuple):
    basis: Basis
    rows: Ints  # positions in the training file, from 0
    values: Floats


def _digest(table: Dataset, settings: dict[str, Any]) -> str:
    digest = hashlib.sha256(msgspec.json.encode(settings, order="sorted"))
    for array in table.row_hashes(), table.row, table.weight:
        digest.update(array.data)
    return digest.hexdigest()


@stored("held_out", "digest parts by_subtree")
@dataclass(frozen=True, eq=False)
class HeldOut:
    """What a fit learnt of the training table's rows without having seen them. It is not in the model file."""

    digest: str  # of the table, in its order, and of the model's settings
    parts: tuple[HeldOutPart, ...]  # the most honest first
    by_subtree: HeldOutBySubtree | None = None

    @classmethod
    def of(
        cls, table: Dataset, settings: dict[str, Any], parts: list[Predictions], by_subtree: HeldOutBySubtree | None
    ) -> "HeldOut | None":
        if not parts:
            return None
        kept = tuple(HeldOutPart(part.basis, part.table.row[part.positions], part.values) for part in parts)
        return cls(_digest(table, settings), kept, by_subtree)

    def belongs_to(self, table: Dataset, settings: dict[str, Any]) -> bool:
        return self.digest == _digest(table, settings)

    def predictions(self, table: Dataset) -> list[Predictions]:
        """For the table that it belongs to."""
        return [Predictions(basis, table, values, table.row.searchsorted(rows)) for basis, rows, values in self.parts]

    def check(self) -> None:
        require(self.parts, "the held-out rows")
        for _, rows, values in self.parts:
            require(values.ndim == 2 and rows.shape == (len(values),) and len(rows), "the held-out rows")
