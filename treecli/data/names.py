"""Matching names and labels however they are spelled, and putting them in a natural order."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from treecli.runtime.errors import UserError, suggestion

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
INVISIBLE = "\ufeff\u200b"


def tidy(text: str) -> str:
    """Without the differences that nobody can see: outer spaces, line ends, how accents are composed."""
    text = text.strip()
    if text.isascii() and "\r" not in text:
        return text
    return unicodedata.normalize("NFC", text.strip(INVISIBLE).strip().replace("\r\n", "\n"))


def fold(text: str) -> str:
    """Also without letter case and the kind of inner spaces."""
    return " ".join(tidy(text).casefold().split())


def _bare(name: str) -> str:
    return re.sub(r"[\s_.-]+", "", fold(name))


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


def find_name(wanted: str, names: Sequence[str], what: str = "column") -> int:
    """The position of the name that a user means, or an error that suggests one."""
    return NameIndex(names).find(wanted, what)


def _natural_key(label: str) -> tuple:
    if NUMBER.fullmatch(label):
        return (0, float(label), label)
    parts = re.split(r"([0-9]{1,18})", label.casefold())
    return (1, [int(part) if index % 2 else part for index, part in enumerate(parts)], label)


def natural_order(labels: Iterable[str]) -> list[str]:
    """Numbers by value, then words by the alphabet, with `a2` before `a10`."""
    return sorted(labels, key=_natural_key)
