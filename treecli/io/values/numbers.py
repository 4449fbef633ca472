"""Numbers as people write them: 1,234.5, 1.234,5, (12), $5, 45%, 12 kg."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from treecli.config.schema import DecimalMark
from treecli.data.names import NUMBER, tidy
from treecli.data.schema import Kind
from treecli.io.cells import Numbers, Text, quoted
from treecli.io.values.notation import MISSING_WORDS, Notation
from treecli.runtime.arrays import Bools, Floats
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option


class ParseAttempt(NamedTuple):
    """The arrays have an entry for each distinct word."""

    text: Text
    kind: Kind
    values: Floats  # NaN where missing or unread
    unread: Bools  # neither read nor missing
    resembles: Bools  # read, or nearly: `900 g` among kilograms
    unit: str = ""
    doubt: UserError | None = None  # set if the words could be read in two ways

    def complaint(self, way_out: str = "") -> UserError:
        """An error that names the first cell that was not read."""
        strange = self.unread & ~self.resembles
        row, word = self.text.first(strange if strange.any() else self.unread)
        like = f" like {quoted(self.text.first(is_read)[1])}" if (is_read := ~np.isnan(self.values)).any() else ""
        wanted = f"a {self.kind}" + (f" in {self.unit}" if self.unit else "") + like
        mend = f"Mend it, or give {option('missing', quoted=quoted(word))} if it stands for no value"
        if not strange.any():
            mend = "Write the whole column one way" if like else "Write the column as it was in training"
        return self.text.error(row, f"{quoted(word)} is not {wanted}. {mend}{way_out}.")

    def numbers(self) -> Numbers:
        """Every row's value, or an error if any is in doubt."""
        if self.unread.any():
            raise self.complaint()
        if self.doubt:
            raise self.doubt
        return Numbers(self.text.name, self.text.places, [self.values[self.text.codes]], self.kind)


def gaps(words: list[str]) -> Bools:
    """Which words stand for a missing value among numbers and dates."""
    return np.array([word.casefold() in MISSING_WORDS for word in words], dtype=bool)


CURRENCIES = "$€£¥₹₩₽"
LETTER = r"[^\W\d_]"
WRITTEN = re.compile(
    rf"""(?P<open>\()? (?P<sign>[+-])? (?:(?P<currency>[{CURRENCIES}])\ ?(?P<late_sign>[+-])?)?
    (?P<digits>[.,]?[0-9]++(?:[.,'\ ][0-9]++)*+) (?P<exponent>[eE][+-]?[0-9]+)? (?P<minus>-)?
    (?P<space>\ )? (?P<unit>[%{CURRENCIES}]|(?:°|{LETTER})(?:{LETTER}|[/.]){{0,11}}[23]?)? (?(open)\))""",
    re.VERBOSE,
)
WITH_POINT = re.compile(r"(\d*|[1-9]\d{0,2}(([ ',])\d{3})(\3\d{3})*|[1-9]\d?(,\d\d)+,\d{3})(\.\d+)?")
SWAP_MARKS = str.maketrans(".,", ",.")
NO_GROUPING = str.maketrans("", "", ", '")
LOOKALIKES = str.maketrans("−–’", "--'")
INFINITIES = {sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in ("inf", "infinity", "∞")}


class Written(NamedTuple):
    """One cell's value under each decimal mark; NaN where that mark makes no sense of it."""

    with_point: float
    with_comma: float
    unit: str = ""


NO_NUMBER = Written(math.nan, math.nan)


def _value(digits: str, exponent: str) -> float:
    return float(digits.translate(NO_GROUPING) + exponent) if WITH_POINT.fullmatch(digits) else math.nan


def read_number(word: str) -> Written:
    if not word.isascii() or not word.isprintable():
        word = unicodedata.normalize("NFKC", tidy(word)).translate(LOOKALIKES)
    if NUMBER.fullmatch(word) and word[-4:-3] != ".":
        return Written(float(word), math.nan if "." in word else float(word))
    if not (match := WRITTEN.fullmatch(word)):
        value = float(word) if NUMBER.fullmatch(word) else INFINITIES.get(word.casefold(), math.nan)
        return Written(value, math.nan if "." in word else value)
    unit = match["unit"] or ""
    if unit[:1].isupper() and not match["space"] and unit not in ("K", "M"):
        return NO_NUMBER  # a code, such as 4WD or 12B
    if unit.casefold().replace(".", "") in ("am", "pm"):
        return NO_NUMBER
    is_negative = match["open"] or match["minus"] or "-" in (match["sign"], match["late_sign"])
    sign, digits, exponent = -1 if is_negative else 1, match["digits"], match["exponent"] or ""
    with_point, with_comma = _value(digits, exponent), _value(digits.translate(SWAP_MARKS), exponent)
    return Written(sign * with_point, sign * with_comma, unit or match["currency"] or "")


def _mark_shown(with_point: Floats, with_comma: Floats) -> DecimalMark | None:
    lead = np.count_nonzero(np.isnan(with_comma)) - np.count_nonzero(np.isnan(with_point))
    return "." if lead > 0 else "," if lead < 0 else None


def decimal_shown_by(rows: Iterable[list[str]]) -> DecimalMark | None:
    """The decimal mark of those cells that make sense with only one."""
    marked = [cell for cells in rows for cell in cells if "." in cell or "," in cell]
    written = [read_number(cell)[:2] for cell in marked[:: 1 + len(marked) // 300]]
    return _mark_shown(*np.array(written).reshape(-1, 2).T)


def _choose_mark(text: Text, differs: Bools, notation: Notation) -> DecimalMark | UserError:
    """The mark for a column whose own cells allow both, as 1,234 does."""
    row, word = text.first(differs)
    if notation.file_decimal:
        return notation.file_decimal
    if "," not in word and not notation.doubts_points:
        return "."
    if notation.trained_decimal:
        return notation.trained_decimal
    readings = [f"{value:.15g}" for value in read_number(word)[:2]]
    return text.error(
        row,
        f"{quoted(word)} could be {readings[0]} or {readings[1]}. "
        f"Give {option('decimal', '.')} or {option('decimal', ',')} to say which.",
    )


def _has_unit(units: list[str], unit: str) -> Bools:
    """A currency sign is formatting, which a file may have or lack; so may a known unit be left off, but for
    a percentage, where 0.45 and 45 could each mean 45%."""
    allowed = {unit} if unit == "%" else {unit, ""}
    signs = [each for each in units if each and each in CURRENCIES]
    return np.array([each in allowed or (not unit and each in signs[:1]) for each in units], dtype=bool)


def _shared_unit(units: list[str], is_number: Bools) -> tuple[str, Bools]:
    """The commonest unit, and which words have it. `12k` among bare numbers is not 12."""
    counts = Counter(unit for unit, counts in zip(units, is_number, strict=True) if counts)
    unit = max(counts, key=lambda unit: (counts[unit], unit), default="")
    return ("", _has_unit(units, "")) if unit in CURRENCIES else (unit, np.array(units) == unit)


def read_numbers(text: Text, notation: Notation, unit: str | None = None) -> ParseAttempt:
    """`unit` is the one that the column is known to have, if it is known."""
    written = list(map(read_number, text.words))
    with_point, with_comma = (np.array([each[mark] for each in written], dtype=np.float64) for mark in (0, 1))
    units = [each.unit for each in written]
    resembles = ~(np.isnan(with_point) & np.isnan(with_comma))
    mark: DecimalMark | UserError | None = notation.given_decimal or _mark_shown(with_point, with_comma)
    if mark is None and (differs := resembles & (with_point != with_comma)).any():
        mark = _choose_mark(text, differs, notation)
    unit, has_unit = _shared_unit(units, resembles) if unit is None else (unit, _has_unit(units, unit))
    values = np.where(has_unit, with_comma if mark == "," else with_point, np.nan)
    unread = np.isnan(values) & ~gaps(text.words)
    doubt = mark if isinstance(mark, UserError) else None
    if isinstance(mark, str) and not unread.any() and (mark == "," or any("," in word for word in text.words)):
        notation.comma_read_as = mark
    return ParseAttempt(text, "number", notation.without_missing(values), unread, resembles, unit, doubt)
