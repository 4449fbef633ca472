"""From a table's cells to encoded values, in SQL. Columns may be typed, or all text as after a plain import."""

from typing import NamedTuple

from treecli.data.schema import Column, Schema
from treecli.io.values.notation import MISSING_WORDS
from treecli.output.export.spellings import level_spellings, missing_numbers
from treecli.output.export.sql_text import exact_number, name, text

DIGITS = "[0-9][0-9]"
DATE = f"{DIGITS}{DIGITS}-[01][0-9]-[0-3][0-9]"


class Reading(NamedTuple):
    value: str  # NULL if missing; for a category, its text
    is_sound: str | None = None  # false if the cell is neither a value nor missing


def source_column(column: str) -> str:
    """With its table's name, or SQLite would take a column that is not there for a piece of text."""
    return f"source.{name(column)}"


def _field(cell: str, start: int, length: int) -> str:
    return f"CAST('0' || substr({cell}, {start}, {length}) AS DOUBLE)"


def _seconds(cell: str, start: int) -> str:
    return f"3600 * {_field(cell, start, 2)} + 60 * {_field(cell, start + 3, 2)} + {_field(cell, start + 6, 12)}"


def _days(cell: str) -> str:
    """Since 1970. Years are counted from March, which puts the leap day last."""
    month = _field(cell, 6, 2)
    year = f"({_field(cell, 1, 4)} + floor(({month} - 3) / 12))"
    before_year = f"floor(365.25e0 * {year}) - floor({year} / 100) + floor({year} / 400)"
    return f"{before_year} + floor((153 * (({month} + 9) % 12) + 2) / 5) + {_field(cell, 9, 2)} - 719469"


def _is_clock(cell: str) -> str:
    return f"({cell} GLOB '{DIGITS}:{DIGITS}*' AND trim({cell}, '0123456789:.') = '')"


def _forms(column: Column, cell: str, schema: Schema) -> dict[str, str]:
    """For each way to write a value: how to tell it, and how to read it. `cell` is in lower case."""
    if column.kind == "time":
        return {_is_clock(cell): f"({_seconds(cell, 1)}) / 3600"}
    if column.kind == "date":
        is_date = f"({cell} GLOB '{DATE}' OR {cell} GLOB '{DATE}[ t]*' AND {_is_clock(f'substr({cell}, 12)')})"
        return {is_date: f"(86400 * ({_days(cell)}) + {_seconds(cell, 12)}) / 86400"}
    value = f"CAST({source_column(column.name)} AS DOUBLE)"
    for token in missing_numbers(schema):
        value = f"NULLIF({value}, {exact_number(token)})"
    return {
        f"({cell} GLOB '*[0-9]*' AND trim({cell}, '0123456789+-.e') = '')": value,
        f"{cell} = 'true'": "1",
        f"{cell} = 'false'": "0",
        f"{cell} = 'inf'": "9e999",
        f"{cell} = '-inf'": "-9e999",
    }


def read_column(column: Column, schema: Schema) -> Reading:
    """SQLite casts any text to a number, mostly 0, so each cell is looked at first."""
    cell = f"trim(CAST({source_column(column.name)} AS TEXT))"
    if column.levels:
        return Reading(cell)
    forms = _forms(column, cell := f"lower({cell})", schema)
    words = "|".join(sorted(MISSING_WORDS | {token.lower() for token in schema.missing}))
    is_missing = f"instr({text(f'|{words}|')}, '|' || coalesce({cell}, '') || '|') > 0"
    cases = " ".join(f"WHEN {test} THEN {value}" for test, value in forms.items())
    return Reading(f"CASE {cases} END", f"({' OR '.join([*forms, is_missing])})")


def level_number(column: Column, cell: str) -> str:
    """The level's position, counted from 1, or NULL. `cell` is its text."""
    spellings = level_spellings(column)
    folded = {word: code for word, code in spellings.items() if word == word.lower()}
    exact = {
        word: code
        for word, code in spellings.items()
        if not word.isascii() or folded.get(word.lower()) != code  # SQLite folds the case of ASCII only
    }
    cases = [f"WHEN {cell} = {text(word)} THEN {code + 1}" for word, code in exact.items()]
    cases += [f"WHEN lower({cell}) = {text(word)} THEN {code + 1}" for word, code in folded.items()]
    return f"CASE {' '.join(cases)} END"
