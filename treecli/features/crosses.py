"""Crosses: each combination of a few columns' values as a level of one category."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from treecli.data.binning import assign_bins, search_table
from treecli.data.schema import Column
from treecli.data.texts import Texts
from treecli.features.stage import Transformer
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.jit import kernel
from treecli.runtime.records import require, stored

MOST_COMBINATIONS = 2**53  # so that a key is exact as a double too


@cache
def _numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


@kernel
def _append_digits(values: Floats, table: Floats, base: int, found: Ints, keys: Ints) -> None:
    assign_bins(values, table, found)
    for row in range(len(values)):
        keys[row] = keys[row] * base + found[row] * (table[np.uint64(found[row])] == values[row])


def _digits_of(known: Sequence[Floats]) -> list[tuple[Floats, int]]:
    """Each input's search table, and how many positions it has."""
    return [(search_table(own), len(own) + 1) for own in known]


def _keys(inputs: Sequence[Floats], digits: Sequence[tuple[Floats, int]]) -> Ints:
    keys, found = np.zeros(len(inputs[0]), dtype=np.int64), np.empty(len(inputs[0]), dtype=np.int64)
    for values, (table, base) in zip(inputs, digits, strict=True):
        _append_digits(np.ascontiguousarray(values), table, base, found, keys)
    return keys


def positions(values: Floats, known: Floats) -> Ints:
    """1 plus each value's position among the `known` ones; 0 if it is missing or not among them."""
    return combination_keys([values], [known])


def combination_keys(inputs: Sequence[Floats], known: Sequence[Floats]) -> Ints:
    """[row]: the inputs' `positions` as the digits of one number, the first input's the most significant."""
    return _keys(inputs, _digits_of(known))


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
        of_inputs, of_keys, levels = self._lookups
        return levels[_keys([_keys(inputs, of_inputs).astype(np.float64)], of_keys)][None]

    @cached_property
    def _lookups(self) -> tuple[list[tuple[Floats, int]], list[tuple[Floats, int]], Floats]:
        """For a few rows, making these would be most of the work."""
        levels = np.append(np.nan, np.arange(len(self.keys)))
        return _digits_of(self.known), _digits_of([self.keys.astype(np.float64)]), levels

    def check(self, inputs: Sequence[Column]) -> None:
        require(len(self.known) == len(inputs) and len(self.keys), "the crosses' columns")
        for values in (*self.known, self.keys):
            require(values.ndim == 1 and (values[1:] > values[:-1]).all(), "the crosses' levels")
        require(np.prod([len(values) + 1.0 for values in self.known]) < MOST_COMBINATIONS, "the crosses' levels")
