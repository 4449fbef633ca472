"""Deciding whether a column of text holds numbers, dates, times or labels."""

import math
import re
from collections.abc import Iterator

import numpy as np

from treecli.data.attempt import Attempt, gaps
from treecli.data.cells import Text, quoted
from treecli.data.dates import read_date, read_dates, read_time, read_times
from treecli.data.notation import Notation
from treecli.data.numbers import read_number, read_numbers
from treecli.runtime.progress import warn

SAMPLE_WORDS = 500
FEW_VALUES = 10  # so few distinct numbers beside a word may be labels: 0, 1, 2, 3+
VALUES_PER_STRAY = 5  # fewer distinct numbers than this for each distinct word make codes, such as tickets
RARE_SHARE = 0.01
CODE = re.compile(r"0\d+")
OPEN_BAND = re.compile(r"\d{1,4}-")
FRACTION = re.compile(r"-?\d*[.,]\d+")
DIGIT = re.compile(r"\d|^[+-]?inf(inity)?$", re.IGNORECASE)
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")


def _attempts(text: Text, notation: Notation) -> Iterator[Attempt]:
    """Readings that a sample of the words gives some hope for."""
    sample = text.sample(SAMPLE_WORDS)
    hopeful = list(filter(DIGIT.search, sample))
    least = 1 if len(sample) < SAMPLE_WORDS else len(sample) // 4
    if sum(not all(map(math.isnan, read_number(word)[:2])) for word in hopeful) >= least:
        yield read_numbers(text, notation)
    if sum(not all(map(math.isnan, read_date(word))) for word in hopeful) >= least:
        yield read_dates(text, notation)
    if sum(not math.isnan(read_time(word)) for word in hopeful) >= least:
        yield read_times(text)


def _is_spoiled(attempt: Attempt) -> bool:
    """Whether these are values with some stray cells among them, and not labels."""
    text, is_stray = attempt.text, attempt.unread & ~attempt.resembles
    values, strays = attempt.resembles.sum(), is_stray.sum()
    if values > FEW_VALUES and values >= VALUES_PER_STRAY * strays:
        return True
    read_rows, unread_rows = text.counts[~np.isnan(attempt.values)].sum(), text.counts[attempt.unread].sum()
    if read_rows > unread_rows and unread_rows <= max(1, RARE_SHARE * read_rows):
        return True
    return all(SPREADSHEET_ERROR.fullmatch(text.words[at]) for at in np.flatnonzero(attempt.unread))


def _are_labels(text: Text) -> bool:
    """Digits that are not amounts: postcodes with leading zeros, or the age bands 50-, 55-, 60-."""
    if any(map(CODE.fullmatch, text.words)):
        return not any(map(FRACTION.fullmatch, text.words))
    return all(OPEN_BAND.fullmatch(word) for word in text.words if word)


def read_values(text: Text, notation: Notation, way_out: str) -> Attempt | None:
    """The column as numbers, dates or times; None if it holds labels; an error if it is a bit of each."""
    failed = []
    for attempt in _attempts(text, notation):
        if attempt.kind == "number" and _are_labels(text):
            return None
        if not attempt.unread.any():
            return attempt
        failed.append(attempt)
    if not failed:
        return None
    nearest = min(failed, key=lambda attempt: text.counts[attempt.unread].sum())
    if _is_spoiled(nearest):
        raise nearest.complaint(way_out)
    if 2 * text.counts[nearest.unread].sum() <= text.counts[~gaps(text.words)].sum() and not nearest.unit:
        row, word = text.first(nearest.unread)
        warn(
            f"{text.name!r} is read as labels, not {nearest.kind}s, because of {quoted(word)} ({text.places.of(row)}). "
            f"If that stands for no value, give --missing {quoted(word)}."
        )
    return None
