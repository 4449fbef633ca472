"""Additive models whose terms are lookup tables over one or two columns, and those terms as tables for people."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from treecli.data.binning import Axis
from treecli.data.schema import Column, Schema
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.records import require, require_finite, stored


@stored("term", "axes scores spread weight")
@dataclass(frozen=True, eq=False)
class Term:
    """A score for each cell of one axis, or for each pair of cells of two."""

    axes: tuple[Axis, ...]
    scores: Floats  # [*cells, output]; their weighted mean over the training rows is 0
    spread: Floats  # [*cells, output]: the scores' standard deviation over bags
    weight: Floats  # [*cells]: of the training rows in each cell

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(axis.column for axis in self.axes)

    def name(self, schema: Schema) -> str:
        return " & ".join(schema.columns[column].name for column in self.columns)

    @property
    def importance(self) -> float:
        """The mean absolute score over the training rows, and over classes."""
        return float(np.average(np.abs(self.scores).mean(axis=-1), weights=self.weight))

    def look_up(self, x: Floats) -> Floats:
        """[row, output]: the scores of `x[column, row]`."""
        return self.scores[tuple(axis.cells(x[axis.column]) for axis in self.axes)]

    def check(self, schema: Schema, outputs: int) -> None:
        require(len(self.axes) in (1, 2) and len(set(self.columns)) == len(self.axes), "the terms' columns")
        for axis in self.axes:
            axis.check(schema)
        shape = tuple(axis.size for axis in self.axes)
        require_finite(self.scores, (*shape, outputs), "the terms' scores")
        require_finite(self.spread, (*shape, outputs), "the terms' spreads")
        require_finite(self.weight, shape, "the terms' weights")
        require(self.weight.min() >= 0 and self.weight.any() and self.spread.min() >= 0, "the terms' weights")


@runtime_checkable
class Tabulated(Protocol):
    """The ability of an additive predictor whose scores are `intercept` plus a look-up in each of `terms`."""

    @property
    def intercept(self) -> Floats:
        """[output]"""

    @property
    def terms(self) -> tuple[Term, ...]:
        """In the order of `Additive.term_columns`."""


MISSING_LABEL = "(missing)"
TERM_PREFIX = "term:"  # for a column that has the name of another table


def _find_columns(names: Sequence[str], schema: Schema) -> tuple[int, int]:
    first, second = sorted(schema.find(name.strip()) for name in names)
    if first == second:
        raise UserError(f"A pair needs two different columns, not {schema.names[first]!r} twice.")
    return first, second


def find_pair(name: str | tuple[str, str], schema: Schema) -> tuple[int, int]:
    """The columns of `a & b`, in the table's order. A name may hold `&` itself, so each is tried as the joint."""
    if not isinstance(name, str):
        return _find_columns(name, schema)
    failure = UserError(f"Write a pair of columns as `a & b`, not {name!r}.")
    for joint in (position for position, letter in enumerate(name) if letter == "&"):
        try:
            return _find_columns((name[:joint], name[joint + 1 :]), schema)
        except UserError as error:
            failure = error
    raise failure


def find_term(name: str, terms: Sequence[Term], schema: Schema) -> Term | None:
    """The term that a user means, if there is one."""
    by_columns = {term.columns: term for term in terms}
    for spelling in (name, name.removeprefix(TERM_PREFIX)):
        with suppress(UserError, KeyError):
            return by_columns[schema.find(spelling),]
        with suppress(UserError, KeyError):
            return by_columns[find_pair(spelling, schema)]
    return None


def by_importance(terms: Sequence[Term]) -> list[Term]:
    return sorted(terms, key=lambda term: -term.importance)


def importance_table(terms: Sequence[Term], schema: Schema) -> pd.DataFrame:
    """`term, importance, kind, cells`, the most important first."""
    rows = []
    for term in by_importance(terms):
        kind = "pair" if len(term.axes) == 2 else schema.columns[term.columns[0]].kind
        rows.append((term.name(schema), term.importance, kind, term.weight.size))
    return pd.DataFrame(rows, columns=["term", "importance", "kind", "cells"])


def cell_labels(axis: Axis, column: Column) -> list[str]:
    """Each cell in words. A number's cell runs from its lower limit up to, but not including, the next."""
    if axis.is_category:
        sharing = np.bincount(axis.level_cells)
        level_of = dict(zip(axis.level_cells.tolist(), column.levels, strict=True))
        names = [
            level_of[cell] if count == 1 else f"({count:,} other levels)" for cell, count in enumerate(sharing) if cell
        ]
        return [MISSING_LABEL, *names]
    cuts = [column.spell(cut) for cut in axis.cuts]
    if not cuts:
        return [MISSING_LABEL, "(any value)"]
    return [MISSING_LABEL, f"< {cuts[0]}", *(f"[{low}, {high})" for low, high in pairwise(cuts)), f"≥ {cuts[-1]}"]


def _axis_columns(axis: Axis, column: Column) -> dict[str, np.ndarray]:
    described = {"bin": np.array(cell_labels(axis, column), dtype=object)}
    if column.kind == "number":
        described["from"] = np.concatenate([[np.nan, -np.inf], axis.cuts])
        described["below"] = np.concatenate([[np.nan], axis.cuts, [np.inf]])
    return described


def term_table(term: Term, schema: Schema) -> pd.DataFrame:
    """A row for each cell, and class if there are many: where it lies, `score`, `std` over bags, and `weight`."""
    *cells, output = np.indices(term.scores.shape).reshape(term.scores.ndim, -1)
    table: dict[str, Any] = {}
    for position, axis in enumerate(term.axes):
        suffix = f"_{position + 1}" if len(term.axes) > 1 else ""
        for name, values in _axis_columns(axis, schema.columns[axis.column]).items():
            table[name + suffix] = values[cells[position]]
    if term.scores.shape[-1] > 1:
        table["class"] = np.array(schema.target.classes, dtype=object)[output]
    fitted = {"score": term.scores.ravel(), "std": term.spread.ravel(), "weight": term.weight[tuple(cells)]}
    return pd.DataFrame(table | fitted)
