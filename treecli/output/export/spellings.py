"""The usual spellings of a column's values, for programs that can only compare text."""

import unicodedata

from treecli.data.names import TRUTHS, LevelIndex, level_key
from treecli.data.schema import Column, Schema
from treecli.io.values.notation import Notation


def level_spellings(column: Column) -> dict[str, int]:
    """Spellings that `predict` reads as each level, with the level's position."""
    index, found = LevelIndex(column.levels), {level: code for code, level in enumerate(column.levels)}
    variants = [*TRUTHS, "1.0", "0.0"] if len(column.levels) == 2 else []
    for level in column.levels:
        number = level_key(level.lstrip("0") or "0")
        variants += [level, unicodedata.normalize("NFD", level), number, f"{number}.0", level.removesuffix("0")]
    for variant in variants:
        for spelling in variant, variant.lower(), variant.upper(), variant.capitalize():
            if (code := index.get(spelling)) is not None:
                found[spelling] = code
    return found


def missing_numbers(schema: Schema) -> list[float]:
    """The numbers that --missing named."""
    return Notation(schema.missing, schema.decimal).missing_numbers
