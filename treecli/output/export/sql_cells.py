"""From cells to encoded values in SQL. Columns may be typed, or all text as after a plain import."""

import math
import sys
from collections.abc import Mapping
from itertools import zip_longest
from typing import NamedTuple

from treecli.data.schema import Column, Schema
from treecli.io.values.notation import MISSING_WORDS
from treecli.output.export.spellings import PADDING, Spellings, level_spellings, missing_numbers, replacements
from treecli.output.export.sql_dialects import Dialect, Layer, chain, identifier, then

REPLACEMENTS_PER_LAYER = 18  # SQLite's parser has a small stack

DIGITS = "[0-9][0-9]"
DATE = f"{DIGITS}{DIGITS}-[01][0-9]-[0-3][0-9]"  # both a glob and a regular expression
CLOCK = f"{DIGITS}:{DIGITS}(:{DIGITS}([.][0-9]+)?)?"
DECIMAL = "[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)"
NUMBER_WORDS = {"true": 1.0, "false": 0.0} | {
    word: float(word) for word in ("inf", "+inf", "-inf", "infinity", "+infinity", "-infinity")
}


class Reading(NamedTuple):
    value: str  # NULL if missing
    is_sound: str  # false if the cell is neither a value nor missing


def source_column(name: str) -> str:
    """With its table's name, or SQLite would take a column that is not there for a piece of text."""
    return f"source.{identifier(name)}"


def _cell_text(name: str, dialect: Dialect) -> str:
    return f"trim(CAST({source_column(name)} AS TEXT){dialect.collation})"


def _field(cell: str, start: int, length: int, dialect: Dialect) -> str:
    return f"CAST('0' || substr({cell}, {start}, {length}) AS {dialect.double})"


def _seconds(cell: str, start: int, dialect: Dialect) -> str:
    hours, minutes = _field(cell, start, 2, dialect), _field(cell, start + 3, 2, dialect)
    return f"3600 * {hours} + 60 * {minutes} + {_field(cell, start + 6, 12, dialect)}"


def _days(cell: str, dialect: Dialect) -> str:
    """Since 1970. Years are counted from March, which puts the leap day last."""
    months = f"({_field(cell, 6, 2, dialect)} - 3)"
    year = f"({_field(cell, 1, 4, dialect)} + floor({months} / 12))"
    before_year = f"floor(365.25e0 * {year}) - floor({year} / 100) + floor({year} / 400)"
    before_month = f"floor((153 * ({months} - 12 * floor({months} / 12)) + 2) / 5)"
    return f"{before_year} + {before_month} + {_field(cell, 9, 2, dialect)} - 719469"


def _looks_like(kind: str, cell: str, dialect: Dialect) -> str:
    if dialect.regex_match:
        patterns = {"number": f"{DECIMAL}(e[+-]?[0-9]{{1,4}})?", "date": f"{DATE}([ t]{CLOCK})?", "time": CLOCK}
        return dialect.regex_match.format(cell=cell, pattern=patterns[kind])
    if kind == "time":
        return f"({cell} GLOB '{DIGITS}:{DIGITS}*' AND trim({cell}, '0123456789:.') = '')"
    if kind == "date":
        has_clock = _looks_like("time", f"substr({cell}, 12)", dialect)
        return f"({cell} GLOB '{DATE}' OR {cell} GLOB '{DATE}[ t]*' AND {has_clock})"
    return f"({cell} GLOB '*[0-9]*' AND trim({cell}, '0123456789+-.e') = '')"


def _as_number(name: str, cell: str, dialect: Dialect) -> str:
    if not dialect.raises_out_of_range:  # not from the text, for which SQLite keeps 15 digits
        return f"CAST({source_column(name)} AS {dialect.double})"
    value, decimal = f"CAST({cell} AS {dialect.double})", f"CAST({cell} AS numeric)"
    return (
        f"CASE WHEN abs({decimal}) BETWEEN {math.ulp(0)} AND {sys.float_info.max} THEN {value} "
        f"WHEN abs({decimal}) < 1 THEN 0 ELSE sign({decimal}) * {dialect.number(math.inf)} END"
    )


def _is_among(cell: str, words: set[str], dialect: Dialect) -> str:
    """Without IN, since DuckDB turns every long list into a join."""
    joined = dialect.text("|" + "|".join(sorted(words)) + "|")
    return f"{dialect.find}({joined}, '|' || coalesce({cell}, '') || '|') > 0"


def _read_values(column: Column, schema: Schema, dialect: Dialect) -> Reading:
    """Each cell is looked at first: SQLite casts any text to a number, mostly 0, and the others raise an error."""
    written = _cell_text(column.name, dialect)
    cell, words = f"lower({written})", {}
    if column.kind == "time":
        value = f"({_seconds(cell, 1, dialect)}) / 3600"
    elif column.kind == "date":
        value = f"(86400 * ({_days(cell, dialect)}) + {_seconds(cell, 12, dialect)}) / 86400"
    else:
        value, words = _as_number(column.name, written, dialect), NUMBER_WORDS
        for token in missing_numbers(schema):
            value = f"NULLIF({value}, {dialect.exact_number(token)})"
    is_value, tokens = _looks_like(column.kind, cell, dialect), {token.lower() for token in schema.missing}
    cases = [f"WHEN {is_value} THEN {value}"]
    if tokens:  # which may look like values, as 1900-01-01 does
        cases.insert(0, f"WHEN {_is_among(cell, tokens, dialect)} THEN NULL")
    if words:
        named = " ".join(f"WHEN '{word}' THEN {dialect.number(number)}" for word, number in words.items())
        cases.append(f"ELSE CASE {cell} {named} END")
    is_word = _is_among(cell, {*MISSING_WORDS, *tokens, *words}, dialect)
    return Reading(f"CASE {' '.join(cases)} END", f"({is_value} OR {is_word})")


def _folding_steps(label: str, column: Column, dialect: Dialect) -> list[str]:
    """What the column `label` becomes in each of the layers that make the `replacements`."""
    text, pending = dialect.text, replacements([column])
    # Most labels have nothing to replace, which is quicker to see than to try.
    usual = {each for level in column.levels for each in level + level.lower() + level.upper() if each.isprintable()}
    usual -= {old[-1] for old in pending}
    is_usual = f"ltrim({label}, {text(''.join(sorted(usual)))}) = ''"
    value = label
    if dialect.has_translate:
        # Control characters stay out of the lists, which their escapes on a terminal would put out of step.
        singles = {old: new for old, new in pending.items() if len(old) == len(new) == 1 and old > "\x9f"}
        value = f"translate({label}, {text(''.join(singles))}, {text(''.join(singles.values()))})"
        pending = {old: new for old, new in pending.items() if old not in singles}
    steps, pairs = [], list(pending.items())
    for start in range(0, len(pairs), REPLACEMENTS_PER_LAYER):
        for old, new in pairs[start : start + REPLACEMENTS_PER_LAYER]:
            value = f"replace({value}, {text(old)}, {text(new)})"
        steps.append(f"CASE WHEN {is_usual} THEN {label} ELSE {value} END")
        value = label
    # No capitals are left, so A and B can mark a run of spaces.
    lowered = f"lower(trim({label}, ' {PADDING}'))"
    return [*steps, f"replace(replace(replace({lowered}, ' ', 'AB'), 'BA', ''), 'AB', ' ')"]


def _level_number(written: str, folded: str, spellings: Spellings, dialect: Dialect) -> str:
    """The level's position, counted from 1, or NULL."""
    lookups: list[tuple[str, Mapping[str, int | None]]] = [
        (f"rtrim(replace({folded}, ',', '.'), '0')", spellings.decimals),
        (folded, spellings.folded),
        (written, spellings.exact),
    ]
    found = "CAST(NULL AS INTEGER)"
    for label, codes in lookups:
        cases = [f"WHEN {dialect.text(word)} THEN {'NULL' if at is None else at + 1}" for word, at in codes.items()]
        if cases:
            found = f"CASE {label} {' '.join(cases)} ELSE {found} END"
    return found


def input_layers(schema: Schema, columns: dict[int, Column], dialect: Dialect) -> list[Layer]:
    """`start` is what a row's scores start from: its offset or 0, or NULL if one of its cells cannot be read."""
    cells, encoded, checks, folding = {}, {}, [], {}
    for index, column in columns.items():
        key, written = f"x{index}", f"w{index}"
        if column.levels:
            spellings = level_spellings(column, schema)
            cells[key] = _cell_text(column.name, dialect)
            if spellings.exact:
                cells[written] = cells[key]
            folding[key] = _folding_steps(key, column, dialect)
            encoded[key] = _level_number(written, key, spellings, dialect)
        else:
            cells[key], is_sound = _read_values(column, schema, dialect)
            encoded[key] = key
            checks.append(is_sound)
    start = _read_values(Column(schema.offset), schema, dialect).value if schema.offset else dialect.number(0)
    if checks:
        all_sound = chain("\n    AND ", checks)
        start = f"CASE WHEN {all_sound} THEN {start} END"
    layers = [cells | {"start": start}]
    for steps in zip_longest(*folding.values()):
        layers = then(layers, {key: step for key, step in zip(folding, steps, strict=True) if step})
    return [*layers, encoded | {"start": "start"}] if folding else layers
