"""Lookups among thousands of entries, as SQL expressions.

Entries are kept in text where they can be, since DuckDB plans each WHEN slowly. Databases read text from its start,
so a CASE first chooses a short stretch of it.
"""

import math
from collections.abc import Callable

from treecli.output.export.sql_dialects import Dialect
from treecli.runtime.arrays import Floats, Ints

ENTRIES_PER_TEXT = 256


def _in_stretches(count: int, size: int, is_before: Callable[[int], str], look: Callable[[int, int], str]) -> str:
    """`look(start, stop)` in the stretch of entries that may hold the row's."""
    *cases, last = (look(start, min(start + size, count)) for start in range(0, count, size))
    tests = " ".join(f"WHEN {is_before((index + 1) * size)} THEN {case}" for index, case in enumerate(cases))
    return f"CASE {tests} ELSE {last} END" if cases else last


def table_entry(level: str, table: Ints) -> str:
    """The entry for a level that is counted from 1."""
    width = max(len(str(table.min())), len(str(table.max())))

    def look(start: int, stop: int) -> str:
        digits = "".join(f"{entry:0{width}}" for entry in table[start:stop].tolist())
        return f"substr('{digits}', {width} * ({level} - {start + 1}) + 1, {width})"

    return f"CAST({_in_stretches(len(table), ENTRIES_PER_TEXT, lambda at: f'{level} <= {at}', look)} AS INTEGER)"


def position_of_key(key: str, keys: Ints, dialect: Dialect) -> str:
    """Among rising whole numbers, counted from 1; NULL if it is not there."""

    def look(start: int, stop: int) -> str:
        entries = [f"|{each}:" for each in keys[start:stop].tolist()]
        width = max(map(len, entries))
        text = "".join(entry.ljust(width, ":") for entry in entries)
        place = f"NULLIF({dialect.find}('{text}', '|' || CAST({key} AS TEXT) || ':'), 0)"
        return f"({place} - 1) / {width} + {start + 1}"

    return f"CAST({_in_stretches(len(keys), ENTRIES_PER_TEXT, lambda at: f'{key} < {keys[at]}', look)} AS INTEGER)"


def position_among(value: str, lows: Floats, highs: Floats, dialect: Dialect) -> str:
    """Of the last range that holds the value, counted from 1; NULL if none does."""
    number = dialect.exact_number

    def holds(at: int) -> str:
        return (
            f"= {number(lows[at])}" if lows[at] == highs[at] else f"BETWEEN {number(lows[at])} AND {number(highs[at])}"
        )

    def look(start: int, stop: int) -> str:
        return f"CASE {' '.join(f'WHEN {value} {holds(at)} THEN {at + 1}' for at in reversed(range(start, stop)))} END"

    if not len(lows):
        return "CAST(NULL AS INTEGER)"
    size = max(math.isqrt(len(lows)), 16)
    return _in_stretches(len(lows), size, lambda at: f"{value} < {number(lows[at])}", look)
