"""Matching names and labels however they are spelled, and putting them in a natural order."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

from treecli.runtime.errors import UserError, suggestion

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
POINT_ZERO = re.compile(r"(-?\d+)[.,]0+", re.ASCII)
INVISIBLE = "\0\ufeff\u200b"
STRAIGHT_QUOTES = str.maketrans("‘’“”–—", "''\"\"--")
TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "1"], True) | dict.fromkeys(["false", "f", "no", "n", "0"], False)


def tidy(text: str) -> str:
    """Without the differences that nobody can see: outer spaces, line ends, how accents are composed."""
    text = text.strip()
    if text.isascii() and text.isprintable():
        return text
    return unicodedata.normalize("NFC", text.strip(INVISIBLE).strip().replace("\r\n", "\n"))


def fold(text: str) -> str:
    """Also without letter case, letter width and the kind of inner spaces."""
    return " ".join(unicodedata.normalize("NFKC", tidy(text)).casefold().split())


def _bare(name: str) -> str:
    """Without the marks between words. Those between digits stay: `x1.1` is not `x11`."""
    words = re.sub(r"(?<=\w)[\s_.-]+(?=[^\W_])", " ", fold(name))
    return re.sub(r"(?<!\d) | (?!\d)", "", words)


def fold_label(label: str) -> str:
    """Also without what word processors and habit add to a word: curly quotes, a full stop."""
    folded = fold(label).translate(STRAIGHT_QUOTES)
    return folded[:-1] if folded.endswith(".") and folded[-2:-1].isalpha() else folded


def level_key(label: str) -> str:
    """What two spellings of one level have in common, case aside: `1.0` is `1`."""
    label = tidy(label)
    return whole[1] if (whole := POINT_ZERO.fullmatch(label)) else label


class NameIndex:
    """Finds names: as written, else in another case, else with other marks between their words."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._tables: dict[object, dict[str, list[int]]] = {}

    def matches(self, wanted: str) -> list[int]:
        for key in (tidy, fold, _bare):
            if key not in self._tables:
                self._tables[key] = {}
                for position, name in enumerate(self.names):
                    self._tables[key].setdefault(key(name), []).append(position)
            if key(wanted) and (found := self._tables[key].get(key(wanted))):
                return found
        return []

    def find(self, wanted: str, what: str = "column", where: str = "") -> int:
        found = self.matches(wanted)
        if not found:
            raise UserError(f"There is no {what} {wanted!r}{where}. {suggestion(wanted, self.names)}")
        if len(found) > 1:
            rivals = " or ".join(repr(self.names[position]) for position in found[:5])
            raise UserError(f"The {what} {wanted!r}{where} could be {rivals}. Write it exactly.")
        return found[0]


class LevelIndex:
    """Finds the level or class that a cell means: as written, else the only one that it could be."""

    def __init__(self, levels: Sequence[str]) -> None:
        self.levels = levels
        self._exact = {level_key(level): position for position, level in enumerate(levels)}

    def get(self, label: str) -> int | None:
        label = level_key(label)
        if label in self._exact:
            return self._exact[label]
        return next((self._loose[key] for key in _loose_keys(label) if key in self._loose), None)

    @cached_property
    def _loose(self) -> dict[object, int | None]:
        truths = {TRUTHS.get(fold(level)) for level in self._exact}
        is_flag = len(self.levels) == 2 and truths == {True, False}
        is_padded = len(set(map(len, self.levels))) == 1
        found: dict[object, int | None] = {}
        for level, position in self._exact.items():
            keys = {key for key in _loose_keys(level) if is_flag or not isinstance(key, bool)}
            if is_padded and level.isdecimal():  # spreadsheets strip the zeros from 00501
                keys.add(level.lstrip("0") or "0")
            for key in keys:
                found[key] = None if key in found else position
        return found


def _loose_keys(label: str) -> list[object]:
    keys: list[object] = [folded := fold_label(label)]
    if NUMBER.fullmatch(number := folded.replace(",", ".")) and not re.fullmatch(r"0\d+|\d{16,}", number):
        keys.append(("number", float(number)))
    return [*keys, TRUTHS[folded]] if folded in TRUTHS else keys


def _natural_key(label: str) -> tuple:
    if NUMBER.fullmatch(label):
        return (0, float(label), label)
    parts = re.split(r"([0-9]{1,18})", label.casefold())
    return (1, [int(part) if index % 2 else part for index, part in enumerate(parts)], label)


def natural_order(labels: Iterable[str]) -> list[str]:
    """Numbers by value, then words by the alphabet, with `a2` before `a10`."""
    return sorted(labels, key=_natural_key)
