"""A column on its way in, whatever its source: numbers if it plainly holds them, else text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treecli.data.schema import Column, Kind
from treecli.runtime.arrays import Bools, Floats, Ints
from treecli.runtime.errors import UserError

EXACT_WHOLE = 2**53


class Places(NamedTuple):
    """Where rows came from, for messages."""

    label: str
    unit: str  # "line" or "row"
    numbers: Any  # an array, or a data frame's index

    def take(self, rows: Ints) -> "Places":
        return self._replace(numbers=self.numbers[rows])

    def of(self, row: int) -> str:
        return f"{self.label}, {self.unit} {self.numbers[row]}"


def quoted(cell: str) -> str:
    return repr(cell if len(cell) <= 60 else cell[:57] + "...")


def is_all_missing(values: np.ndarray) -> bool:
    return not len(values) or (math.isnan(values[0]) and bool(np.isnan(values).all()))


@dataclass(frozen=True, eq=False)
class Located:
    name: str
    places: Places

    def error(self, row: int, problem: str) -> UserError:
        return UserError(f"{self.places.of(row)}, column {self.name!r}: {problem}")


@dataclass(frozen=True, eq=False)
class Text(Located):
    """Each distinct cell is held once, trimmed, so that the slow work of reading it is done once."""

    distinct: pa.Array  # each occurs in some row; a missing value is ""
    codes: np.ndarray  # each row's position in `distinct`
    is_category: bool = False  # the source says so
    is_string: bool = False  # the source says so

    @cached_property
    def words(self) -> list[str]:
        return self.distinct.to_pylist()

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.distinct))

    def sample(self, most: int) -> list[str]:
        """Some words, evenly spread."""
        step = len(self.distinct) // most
        return self.words if step < 2 else self.distinct.take(np.arange(most) * step).to_pylist()

    def first(self, is_chosen: Bools) -> tuple[int, str]:
        """The first row that holds one of the chosen words, and that word."""
        row = int(is_chosen[self.codes].argmax())
        return row, self.words[self.codes[row]]

    def take(self, rows: Ints, places: Places) -> "Text":
        codes = self.codes[rows]
        is_used = np.bincount(codes, minlength=len(self.distinct)) > 0
        renumbered = np.cumsum(is_used, dtype=np.int32) - 1
        return replace(self, places=places, distinct=self.distinct.filter(is_used), codes=renumbered[codes])

    def as_text(self) -> "Text":
        return self


@dataclass(frozen=True, eq=False)
class Numbers(Located):
    parts: list[np.ndarray]  # of any numeric type; at least one
    kind: Kind = "number"

    def values(self) -> Floats:
        return np.concatenate(self.parts, dtype=np.float64)

    def is_empty(self) -> bool:
        return all(map(is_all_missing, self.parts))

    def take(self, rows: Ints, places: Places) -> "Numbers":
        joined = self.parts[0] if len(self.parts) == 1 else np.concatenate(self.parts)
        return replace(self, places=places, parts=[joined[rows]])

    def as_text(self) -> Text:
        return join_text(self, [spell_numbers(part, self.kind) for part in self.parts])


Cells = Text | Numbers


def spell_numbers(values: np.ndarray, kind: Kind = "number", decimal: str | None = None) -> pa.DictionaryArray:
    distinct, codes = np.unique(values, return_inverse=True)
    if kind != "number":
        words = list(map(Column("", kind).spell, distinct.tolist()))
    elif distinct.dtype.kind == "f":
        words = [_spell_float(value).replace(".", decimal or ".") for value in distinct]
    else:
        words = list(map(str, distinct.tolist()))
    return pa.DictionaryArray.from_arrays(codes.astype(np.int32), pa.array(words, pa.string()))


def _spell_float(value: np.floating) -> str:
    if np.isnan(value):
        return ""
    return str(int(value)) if abs(float(value)) <= EXACT_WHOLE and value.is_integer() else str(value)


def join_text(of: Located, parts: Sequence[pa.DictionaryArray], blanks: Sequence[str] = ()) -> Text:
    """One column from its stretches, in which every dictionary entry is used; `blanks` become missing."""
    words = pc.utf8_trim_whitespace(pa.concat_arrays([part.dictionary.cast(pa.large_string()) for part in parts]))
    if blanks:
        words = pc.if_else(pc.is_in(words, pa.array(blanks, words.type)), pa.scalar("", words.type), words)
    merged = words.dictionary_encode()
    starts = np.cumsum([0, *(len(part.dictionary) for part in parts)])
    renumbered = merged.indices.to_numpy()
    codes = [renumbered[start:].take(part.indices.to_numpy()) for start, part in zip(starts, parts, strict=False)]
    return Text(of.name, of.places, merged.dictionary, np.concatenate(codes))
