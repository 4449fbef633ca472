"""Dates and times in their usual spellings, as days since 1970 and as hours."""

import math
import re
from contextlib import suppress
from datetime import date
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treecli.config.schema import DateOrder
from treecli.data.schema import Column
from treecli.io.cells import Text, quoted
from treecli.io.values.notation import Notation
from treecli.io.values.numbers import ParseAttempt, gaps
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option

ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:length]: number for number, name in enumerate(MONTH_NAMES.split(), 1) for length in (3, 4, len(name))}
EPOCH_DAY = date(1970, 1, 1).toordinal()
CENTURY_PIVOT = 69  # as in POSIX: 68 is 2068, and 69 is 1969
SECOND = 1_000_000  # moments are counted in whole microseconds, so that every spelling gives the same double
HOUR = 3600 * SECOND
DAY = 24 * HOUR

FLAGS = re.IGNORECASE | re.ASCII
CLOCK = re.compile(
    r"(\d{1,3})(?::([0-5]\d)(?::([0-5]\d)(?:[.,](\d+))?)?|\.([0-5]\d)\.([0-5]\d)|(?=\s*[ap]\.?m))\s*(?:([ap])\.?m\.?)?"
    r"\s*(?:z|utc|gmt)?(?:([+-])(\d\d?):?(\d\d)?)?",
    FLAGS,
)
MOMENT = re.compile(r"(.*?\d)(?:t|,?\s+|\s+at\s+)(\d\d?(?::\d\d|\.\d\d\.\d\d|\s*[ap]\.?m).*)", FLAGS)
WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+", FLAGS)
SHORT = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)", FLAGS)
MONTH, ORDINAL = r"(?P<month>[a-z]{3,9})\.?", r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
PLAIN_DATES = [
    re.compile(pattern, FLAGS)
    for pattern in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        r"(?P<year>\d{4})年(?P<month>\d\d?)月(?P<day>\d\d?)日",
        rf"{ORDINAL}[-/ ]?{MONTH},?[-/ ]?(?P<year>\d{{4}}|\d\d)",
        rf"{MONTH}[-/ ]{ORDINAL}(?:,? |[-/,])(?P<year>\d{{4}}|\d\d)",
        rf"(?P<year>\d{{4}})[-/ ]{MONTH}(?:[-/ ]{ORDINAL})?",
        rf"{MONTH},?[-/ ](?P<year>\d{{4}})",
    )
]
YEAR_MONTH = re.compile(r"(?P<year>(?:19|20)\d\d)[-/](?P<month>\d\d)", FLAGS)

Readings = tuple[float, ...]  # under each of ORDERS; NaN where that order makes no sense
UNREAD: Readings = (math.nan,) * len(ORDERS)
_KNOWN_READINGS: WeakKeyDictionary[Text, dict[DateOrder, Floats]] = WeakKeyDictionary()


def _days(year: str, month: str, day: str) -> float:
    century = 0 if len(year) > 2 else 2000 if int(year) < CENTURY_PIVOT else 1900
    with suppress(ValueError):
        number = MONTHS.get(month.lower()) or int(month)
        return date(century + int(year), number, int(day)).toordinal() - EPOCH_DAY
    return math.nan


@lru_cache(1 << 14)
def _read_day(word: str) -> Readings:
    word = WEEKDAY.sub("", word)
    if short := SHORT.fullmatch(word):
        first, mark, second, last = short.groups()
        if mark == "." and len(last) == 2 and len(word) < len("01.02.03"):
            return UNREAD  # a version, such as 3.9.12
        year_first = _days(first, second, last) if len(first) == len(last) == 2 else math.nan
        return _days(last, second, first), _days(last, first, second), year_first
    for pattern in (*PLAIN_DATES, YEAR_MONTH):
        if match := pattern.fullmatch(word):
            return (_days(match["year"], match["month"], match.groupdict().get("day") or "1"),) * len(ORDERS)
    return UNREAD


@lru_cache(1 << 14)
def _read_clock(word: str) -> float:
    """Microseconds since midnight, in UTC if an offset is given. Over 24 hours, it is a duration."""
    if not (match := CLOCK.fullmatch(word)):
        return math.nan
    hour, minute, second, fraction, dot_minute, dot_second, half, sign, zone_hour, zone_minute = match.groups("")
    hours = int(hour)
    if (half and hours > 12) or (dot_minute and (hours > 24 or len(hour) != 2)):
        return math.nan
    if half:
        hours = hours % 12 + 12 * (half.lower() == "p")
    zone = int(sign + "1") * (60 * int(zone_hour or 0) + int(zone_minute or 0))
    minutes = 60 * hours + int(minute or dot_minute or 0) - zone
    return (60 * minutes + int(second or dot_second or 0)) * SECOND + int(fraction[:6].ljust(6, "0"))


def read_date(word: str) -> Readings:
    word = " ".join(word.split())
    day, clock = (match[1], _read_clock(match[2])) if (match := MOMENT.fullmatch(word)) else (word, 0)
    return tuple((days * DAY + clock) / DAY for days in _read_day(day))


def read_time(word: str) -> float:
    return _read_clock(" ".join(word.split())) / HOUR


def read_times(text: Text) -> ParseAttempt:
    values = np.array(list(map(read_time, text.words)), dtype=np.float64)
    return ParseAttempt(text, "time", values, np.isnan(values) & ~gaps(text.words), ~np.isnan(values))


def _iso_dates(text: Text) -> Floats | None:
    """The fast path, for a column of timestamps that may all differ."""
    words = pc.if_else(pc.equal(text.distinct, ""), None, text.distinct)
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            words[:10].cast(pa.timestamp("us", zone))  # a cast that fails is slow
            moments = words.cast(pa.timestamp("us", zone)).to_numpy(zero_copy_only=False)
            return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    return None


def _readings(text: Text) -> dict[DateOrder, Floats]:
    if text not in _KNOWN_READINGS:
        readings = np.array(list(map(read_date, text.words)), dtype=np.float64).reshape(-1, len(ORDERS))
        _KNOWN_READINGS[text] = dict(zip(ORDERS, readings.T, strict=True))
    return _KNOWN_READINGS[text]


def _likeliest(text: Text, readings: dict[DateOrder, Floats]) -> list[DateOrder]:
    """The orders that read the most words. Year first is a rival only with dashes: 15/01/24 is not 2015."""
    unread = {order: np.isnan(values).sum() for order, values in readings.items()}
    best = [order for order in ORDERS if unread[order] == min(unread.values())]
    has_dashes = any(word[2:3] == "-" for word in text.sample(20))
    return best if has_dashes or len(best) == 1 else [order for order in best if order != "ymd"]


def note_date_order(text: Text, notation: Notation) -> None:
    """Remember the order that this column proves, if any, for the columns that prove none."""
    if notation.given_order is None and any(
        SHORT.search(word[:24]) and not word[:4].isdigit() for word in text.sample(5)
    ):
        readings = _readings(text)
        best = _likeliest(text, readings)
        if len(best) == 1 and (np.isnan(readings[best[0]]) == gaps(text.words)).all():
            notation.file_orders.add(best[0])
            if notation.assumed_order not in (None, best[0]):
                row, word = text.first(np.isnan(readings[notation.assumed_order]) & ~gaps(text.words))
                problem = (
                    f"{quoted(word)} is not in the order {notation.assumed_order}, in which earlier rows were read."
                )
                raise text.error(row, f"{problem} Give {option('date_order', best[0])}.")


def _choose_order(text: Text, readings: dict[DateOrder, Floats], notation: Notation) -> DateOrder | UserError:
    best = _likeliest(text, readings)
    values = np.array([readings[order] for order in best])
    differs = (values != values[0]).any(axis=0) & ~np.isnan(values).any(axis=0)
    if not differs.any():
        return best[0]
    if len(shown := notation.file_orders & set(best)) == 1:
        return shown.pop()
    if notation.trained_order in best:
        notation.assumed_order = notation.trained_order
        return notation.trained_order
    row, word = text.first(differs)
    dates = " or ".join(Column("", "date").spell(value) for value in values[:, text.codes[row]])
    options = " or ".join(f"{option('date_order', order)}" for order in best)
    return text.error(row, f"{quoted(word)} could be {dates}. Give {options}.")


def read_dates(text: Text, notation: Notation) -> ParseAttempt:
    if (values := _iso_dates(text)) is not None:
        return ParseAttempt(text, "date", values, np.zeros(len(values), dtype=bool), ~np.isnan(values))
    readings = _readings(text)
    order = notation.given_order or _choose_order(text, readings, notation)
    doubt = order if isinstance(order, UserError) else None
    values = readings[_likeliest(text, readings)[0] if isinstance(order, UserError) else order]
    resembles = np.logical_or.reduce([~np.isnan(each) for each in readings.values()])
    return ParseAttempt(text, "date", values, np.isnan(values) & ~gaps(text.words), resembles, doubt=doubt)
