"""What every source offers: names, and stretches of rows as cells."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import pandas as pd

from treecli.io.cells import Cells, Places
from treecli.io.values.notation import Notation
from treecli.runtime.arrays import Ints
from treecli.runtime.errors import UserError

MAX_COLUMNS = 100_000
MAX_CLASSES = 1_000
LARGEST_TARGET, LARGEST_WEIGHT = 1e250, 1e30  # so that weighted sums stay within a double's range


class ReadRequest(NamedTuple):
    """Columns, by position."""

    columns: Sequence[int]
    as_text: frozenset[int] = frozenset()  # labels, whose spelling matters
    target: int | None = None  # stays text while it could be classes
    keep: Sequence[int] = ()
    streaming: bool = False  # whether to give the rows a stretch at a time


@dataclass
class RawTable:
    cells: dict[int, Cells]
    places: Places
    rows: Ints  # each row's position among the source's rows
    kept: pd.DataFrame = field(default_factory=pd.DataFrame)

    def take(self, rows: Ints) -> "RawTable":
        """Some rows. This table is emptied on the way, so that the two are never both in memory."""
        places = self.places.take(rows)
        cells = {position: self.cells.pop(position).take(rows, places) for position in list(self.cells)}
        return replace(self, cells=cells, places=places, rows=self.rows[rows])


class Header(NamedTuple):
    label: str  # what messages call the source
    names: list[str]
    unnamed: frozenset[int] = frozenset()  # columns whose names were made up
    is_headless: bool = False
    hint: str = ""  # why a column might not be found
    withheld: dict[int, str] = {}  # noqa: RUF012  (columns that are features only if they are listed, and why)


class Reader(Protocol):
    header: Header
    notation: Notation

    def tables(self, request: ReadRequest) -> Iterator[RawTable]:
        """At least one table; exactly one unless streaming."""

    def remarks(self) -> list[str]:
        """What was out of the ordinary in how the source was read."""


def make_header(label: str, names: Sequence[str], number_duplicates: bool) -> Header:
    if len(names) > MAX_COLUMNS:
        raise UserError(f"{label} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}.")
    unnamed = frozenset(position for position, name in enumerate(names) if not name)
    filled = [name or f"column {position + 1}" for position, name in enumerate(names)]
    if number_duplicates:
        taken, seen = set(filled), Counter[str]()
        for position, name in enumerate(filled):
            seen[name] += 1
            while seen[name] > 1 and f"{name}_{seen[name]}" in taken:
                seen[name] += 1
            filled[position] = f"{name}_{seen[name]}" if seen[name] > 1 else name
    return Header(label, filled, unnamed)
