"""How `predict` matches labels to levels, restated for programs that can only replace and compare text.

A label is looked up as it is written. Failing that it is folded, which takes `replacements`, ASCII lower case and
single spaces, and looked up again. Last it is tried as a number, without the zeros at its end.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import permutations
from typing import NamedTuple

from treecli.data.names import INVISIBLE, NUMBER, STRAIGHT_QUOTES, TRUTHS, LevelIndex, fold_label, level_key
from treecli.data.schema import Column, Schema
from treecli.io.values.notation import Notation

PADDING = INVISIBLE.replace("\0", "")  # ignored at the ends of a label, like spaces
LAST_FOLDED = 0x2FA1D  # no later character has another case or form
DOTTED_I = "İ"


class Spellings(NamedTuple):
    """Positions of levels, by spelling."""

    exact: dict[str, int | None]  # only where folding would give another answer; None is missing
    folded: dict[str, int]
    decimals: dict[str, int]  # with a point for a comma, and no zeros at the end: "1." and "2.5"


def _key(label: str) -> str:
    """Folding takes a few letters apart, such as ΐ. The replacements put them together again."""
    return unicodedata.normalize("NFC", fold_label(level_key(label)))


def level_spellings(column: Column, schema: Schema) -> Spellings:
    index = LevelIndex(column.levels)
    keys = list(map(_key, column.levels))
    shared = {key for key, count in Counter(keys).items() if count > 1}
    words, decimals = list(keys), []
    if len(keys) == 2:
        words += TRUTHS
        decimals += ["0.", "1."]
    for key in keys:
        if key.isdecimal():
            words.append(key.lstrip("0") or "0")
            decimals += [f"{key}.", f"{words[-1]}."]
        elif NUMBER.fullmatch(number := key.replace(",", ".")) and "e" not in number:
            decimals.append(number.rstrip("0") if "." in number else f"{number}.")
    words += [f"{word}." for word in words if word[-1:].isalpha()]

    own = {key: code for code, key in enumerate(keys)}
    found = {word: own.get(_key(word), index.get(word)) for word in words if _key(word) not in shared}
    folded = {word: code for word, code in found.items() if code is not None}
    numbers = {number: code for number in decimals if (code := index.get(number + "0" * 20)) is not None}
    exact: dict[str, int | None] = {}
    for code, (level, key) in enumerate(zip(column.levels, keys, strict=True)):
        if folded.get(key) != code or key != key.lower():  # Cherokee folds to capitals
            exact[level] = exact[unicodedata.normalize("NFD", level)] = code
    for token in Notation(schema.missing).blanks:
        if index.get(token) is not None:
            exact[token] = None
    return Spellings(exact, folded, numbers)


def _is_decorative(character: str) -> bool:
    """Each letter has dozens of bold, circled and raised forms, which would swell every export."""
    form, *parts = unicodedata.decomposition(character).split() or [""]
    if form in ("<super>", "<sub>"):
        return character.isalpha() and character not in "ªº"
    return form in ("<font>", "<circle>", "<square>") and len(parts) == 1


def _fold_character(character: str) -> str:
    if character.isspace():
        return " "
    return unicodedata.normalize("NFKC", character).casefold().translate(STRAIGHT_QUOTES)


@cache
def _folds() -> dict[str, str]:
    """What folding changes, ASCII capitals aside."""
    characters = map(chr, [*range(ord(" ")), *range(128, LAST_FOLDED + 1)])
    return {each: folded for each in characters if (folded := _fold_character(each)) != each}


def _decompositions(letter: str) -> list[str]:
    """The ways to write an accented letter or a Hangul syllable in parts."""
    base, *marks = list(unicodedata.normalize("NFD", letter))
    forms = [
        unicodedata.normalize("NFC", base + "".join(order[:count])) + "".join(order[count:])
        for order in permutations(marks)
        for count in range(len(marks))
    ]
    return [form for form in forms if unicodedata.normalize("NFC", form) == letter]


def replacements(columns: Iterable[Column]) -> dict[str, str]:
    """What to replace, in this order, so that every spelling of these columns' levels is folded but for its ASCII
    capitals and runs of spaces. Single characters come first, and then letters that are written in parts."""
    levels = [level for column in columns for level in column.levels]
    words = " ".join([*map(fold_label, levels), *map(_key, levels), "."])
    composed = {form: letter for letter in sorted(set(words)) for form in _decompositions(letter)}
    written, parts = set("".join(levels)), set(words + "".join(composed))
    singles = {
        old: new
        for old, new in _folds().items()
        if old in written or ((new in parts or (new[0] in parts and new in words)) and not _is_decorative(old))
    }
    if "i" in parts:  # some programs' lower case would make it a plain i
        singles[DOTTED_I] = _folds()[DOTTED_I]
    composed |= {form[0].upper() + form[1:]: letter for form, letter in composed.items() if form[0].isascii()}
    return singles | {form: composed[form] for form in sorted(composed, key=len, reverse=True)}


def missing_numbers(schema: Schema) -> list[float]:
    """The numbers that the user named as missing."""
    return Notation(schema.missing, schema.decimal).missing_numbers
