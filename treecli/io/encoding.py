"""Encoding columns whose kinds are already known, and counting what training did not prepare for."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from treecli.data.names import LevelIndex
from treecli.data.schema import Column, Schema
from treecli.data.texts import Texts, text_cells, text_keys
from treecli.io.cells import Cells, Numbers, Text, quoted
from treecli.io.values.dates import note_date_order, read_dates, read_times
from treecli.io.values.notation import Notation
from treecli.io.values.numbers import gaps, read_numbers
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.errors import listing
from treecli.runtime.naming import option
from treecli.runtime.parallel import run_parallel
from treecli.runtime.progress import warn

Item = TypeVar("Item")
Result = TypeVar("Result")

CELLS_WORTH_THREADS = 1 << 18
COLUMN_GROUPS = 16


def _each(work: Callable[[Item], Result], items: Sequence[Item], x: Floats) -> list[Result]:
    return run_parallel(work, items) if x.size >= CELLS_WORTH_THREADS else list(map(work, items))


def stack(columns: list[Numbers], rows: int) -> Floats:
    """[column, row]. The columns are emptied; parts from one block, which share its memory, go together."""
    x = np.empty((len(columns), rows))
    groups: dict[tuple[int, int], list[tuple[Floats, np.ndarray]]] = defaultdict(list)
    for position, column in enumerate(columns):
        start = 0
        for part in column.parts:
            key = (start, 0) if len(column.parts) > 1 else (rows, position % COLUMN_GROUPS)
            groups[key].append((x[position, start : start + len(part)], part))
            start += len(part)
        column.parts.clear()

    def copy(key: tuple[int, int]) -> None:
        group = groups[key]
        while group:
            np.copyto(*group.pop())

    _each(copy, sorted(groups), x)
    return x


def missing_counts(columns: Sequence[Column], x: Floats) -> Ints:
    """Free text is NaN too, and is not missing."""

    def count(start: int) -> list[int]:
        return [int(np.count_nonzero(np.isnan(values))) for values in x[start : start + step]]

    step = 1 + len(x) // COLUMN_GROUPS
    counts = np.concatenate(_each(count, range(0, len(x), step), x))
    for position, column in enumerate(columns):
        if column.kind == "text":
            counts[position] -= np.count_nonzero(text_keys(x[position]))
    return counts


def are_whole(x: Floats) -> list[bool]:
    """Which columns hold only whole numbers. Most that do not show it in their first rows."""
    is_hopeful = np.count_nonzero(np.floor(x[:, :100]) < x[:, :100], axis=1) == 0
    return _each(lambda at: bool(is_hopeful[at] and not (np.floor(x[at]) < x[at]).any()), range(len(x)), x)


FLAG_VALUES = {"false": "0", "true": "1"}


def note_date_orders(columns: Iterable[Cells], notation: Notation) -> None:
    for cells in columns:
        if isinstance(cells, Text):
            note_date_order(cells, notation)


def _wrong_kind(cells: Numbers, wanted: str) -> Exception:
    row = int(np.isnan(values := cells.values()).argmin())
    found = quoted(Column(cells.name, cells.kind).spell(values[row]))
    return cells.error(row, f"{found} is not a {wanted}. Write the column as it was in training.")


def amounts(cells: Cells, notation: Notation, unit: str = "") -> Numbers:
    """A column that must hold numbers. True and false are 1 and 0."""
    if isinstance(cells, Text):
        if len(cells.distinct) <= 10:
            cells = replace(
                cells, distinct=pa.array([FLAG_VALUES.get(word.casefold(), word) for word in cells.words], pa.string())
            )
        return read_numbers(cells, notation, unit).numbers()
    if (cells.kind != "number" or unit == "%") and not cells.is_empty():
        raise _wrong_kind(cells, f"number in {unit}" if unit else "number")
    return cells


class Encoder:
    """Encodes the features of one source, a stretch of rows at a time."""

    def __init__(self, schema: Schema, notation: Notation, warn_of: int | None = None) -> None:
        self.columns, self.notation = schema.columns, notation
        self._warn_of, self._seen = warn_of, 0
        self._levels = {column.name: LevelIndex(column.levels) for column in schema.columns if column.levels}
        self._unseen, self._blank = Counter[str](), Counter[str]()
        self._later = Counter[Column]()
        self._examples: dict[str, str] = {}
        self.texts: Texts | None = None  # of the last stretch
        self._runs: list[tuple[Floats, pa.Array]] = []  # of the present one

    def encode(self, cells: list[Cells], rows: int) -> Floats:
        pairs = list(zip(self.columns, cells, strict=True))
        note_date_orders((each for column, each in pairs if column.kind == "date"), self.notation)
        x = stack([self._encode(column, each) for column, each in pairs], rows)
        self.texts, self._runs = Texts.of(self._runs), []
        for column, count in zip(self.columns, missing_counts(self.columns, x[:, self._watched]).tolist(), strict=True):
            if count and not column.missing:
                self._blank[column.name] += count
        for column, values in zip(self.columns, x[:, self._watched], strict=True):
            if column.latest is not None and (count := int(np.count_nonzero(values > column.latest))):
                self._later[column] += count
        self._seen += rows
        return x

    @property
    def _watched(self) -> slice:
        """The rows of the present stretch that `report` speaks of."""
        if self._warn_of is None:
            return slice(None)
        place = self._warn_of - self._seen
        return slice(max(place, 0), max(place + 1, 0))

    def _encode(self, column: Column, cells: Cells) -> Numbers:
        if column.kind == "category":
            return self._encode_labels(column, cells.as_text())
        if column.kind == "text":
            text = cells.as_text()
            return Numbers(text.name, text.places, [self._text_cells(text.distinct)[text.codes]])
        if column.kind == "number":
            return amounts(cells, self.notation, column.unit)
        if isinstance(cells, Text):
            return (read_dates(cells, self.notation) if column.kind == "date" else read_times(cells)).numbers()
        if cells.kind != column.kind and not cells.is_empty():
            raise _wrong_kind(cells, column.kind)
        return cells

    def _text_cells(self, strings: pa.Array) -> Floats:
        self._runs.append((cells := text_cells(strings), strings))
        return cells

    def _encode_labels(self, column: Column, text: Text) -> Numbers:
        codes = np.array(list(map(self._levels[column.name].get, text.words)), dtype=np.float64)
        if np.isnan(codes).any() and (is_unseen := np.isnan(codes) & ~gaps(text.words)).any():
            counts = np.bincount(text.codes[self._watched], minlength=len(codes)) * is_unseen
            if counts.any():
                self._unseen[column.name] += int(counts.sum())
                self._examples.setdefault(column.name, text.first(counts > 0)[1])
            if column.has_words:
                codes[is_unseen] = self._text_cells(text.distinct.filter(is_unseen))
        return Numbers(text.name, text.places, [codes[text.codes]])

    def report(self) -> None:
        """Say, once for the whole source, what the model met that it was not trained on."""
        if self._unseen:
            counts = [
                f"{name!r} {count:,} (such as {quoted(self._examples[name])})" for name, count in self._unseen.items()
            ]
            has_words = any(column.has_words and column.name in self._unseen for column in self.columns)
            but = ", except by any features of their words" if has_words else ""
            warn(f"Levels not seen in training are treated as missing{but}. Rows, by column: {listing(counts)}.")
        if blank := self._blank - self._unseen:
            counts = [f"{name!r} {count:,}" for name, count in blank.items()]
            warn(f"Values are missing where training had none missing. Rows, by column: {listing(counts)}.")
        if self._later:
            counts = [
                f"{column.name!r} {count:,} (after {column.spell(column.latest or 0.0)})"
                for column, count in self._later.items()
            ]
            warn(
                "Dates lie beyond those of training, so the model knows nothing of what has changed since. "
                f"Rows, by column: {listing(counts)}."
            )
        if order := self.notation.assumed_order:
            warn(
                f"Dates that could be read two ways are read as in training ({order}). "
                f"{option('date_order')} changes that."
            )
