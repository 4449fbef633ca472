"""Crosses: each combination of a few columns' values as a level of one category."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from treecli.data.binning import assign_bins, search_table
from treecli.data.schema import Column
from treecli.data.texts import Texts
from treecli.features.stage import Transformer
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.records import require, stored

MOST_COMBINATIONS = 2**53  # so that a key is exact as a double too


@cache
def _numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def positions(values: Floats, known: Floats) -> Ints:
    """1 plus each value's position among the `known` ones; 0 if it is missing or not among them."""
    found = np.empty(len(values), dtype=np.int64)
    assign_bins(np.ascontiguousarray(values), search_table(known), found)
    return np.where(np.append(np.nan, known)[found] == values, found, 0)


def combination_keys(inputs: Sequence[Floats], known: Sequence[Floats]) -> Ints:
    """[row]: the inputs' `positions` as the digits of one number, the first input's the most significant."""
    keys = np.zeros(len(inputs[0]), dtype=np.int64)
    for values, own in zip(inputs, known, strict=True):
        keys = keys * (len(own) + 1) + positions(values, own)
    return keys


@stored("cross", "inputs credits known keys")
@dataclass(frozen=True, eq=False)
class Cross(Transformer):
    """A combination that training never saw is missing. A cross of one number takes its values for levels."""

    kind = "cross"

    known: tuple[Floats, ...]  # [input]: its values that count, rising
    keys: Ints  # [level]: its `combination_keys`, rising

    def columns(self, inputs: Sequence[Column]) -> list[Column]:
        name = " × ".join(column.name for column in inputs) if len(inputs) > 1 else f"level({inputs[0].name})"
        return [Column(name, "category", _numbered(1 << len(self.keys).bit_length())[: len(self.keys)])]

    def transform(self, inputs: Sequence[Floats], texts: Texts | None) -> Floats:
        places = positions(combination_keys(inputs, self.known).astype(np.float64), self.keys.astype(np.float64))
        return np.where(places > 0, places - 1, np.nan)[None]

    def check(self, inputs: Sequence[Column]) -> None:
        require(len(self.known) == len(inputs) and len(self.keys), "the crosses' columns")
        for values in (*self.known, self.keys):
            require(values.ndim == 1 and (values[1:] > values[:-1]).all(), "the crosses' levels")
        require(np.prod([len(values) + 1.0 for values in self.known]) < MOST_COMBINATIONS, "the crosses' levels")
