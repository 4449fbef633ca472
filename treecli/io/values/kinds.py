"""Deciding whether a column of text holds numbers, dates, times or labels."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from treecli.data.names import NUMBER, fold, fold_label, level_key, natural_order, tidy
from treecli.io.cells import Text, quoted
from treecli.io.values.dates import read_date, read_dates, read_time, read_times
from treecli.io.values.notation import Notation
from treecli.io.values.numbers import ParseAttempt, gaps, read_number, read_numbers
from treecli.runtime.arrays import Floats
from treecli.runtime.naming import option
from treecli.runtime.progress import warn

SHORTEST_WORD = 3  # in shorter labels case may carry meaning, as in the genotypes AA and Aa


class Levels(NamedTuple):
    names: tuple[str, ...]  # in natural order
    codes: Floats  # for each distinct word, its level's position, or NaN


def _keys(text: Text) -> list[str]:
    """Each word's level, or "" if it is missing. Among numbers that are codes, NA is missing too."""
    keys = list(map(level_key, text.words))
    if all(is_gap or NUMBER.fullmatch(key) for key, is_gap in zip(keys, gaps(keys), strict=True)) and any(
        map(NUMBER.fullmatch, keys)
    ):
        return [key if NUMBER.fullmatch(key) else "" for key in keys]
    return keys


def case_twins(text: Text) -> list[list[str]]:
    """The sets of labels that differ only in case or punctuation, the commonest of each first."""
    by_folded: dict[str, Counter[str]] = defaultdict(Counter)
    for word, count in zip(text.words, text.counts.tolist(), strict=True):
        key = level_key(word)
        by_folded[fold_label(key)][key] += count
    twins = [counts for counts in by_folded.values() if len(counts) > 1]
    return sorted(sorted(counts, key=lambda key: (-counts[key], key)) for counts in twins)


def is_word(label: str) -> bool:
    return len(label) >= SHORTEST_WORD or fold(label) in ("no", "ok")


def find_levels(text: Text, twins: list[list[str]], spell: Callable[[str], str] = level_key) -> Levels:
    """`twins` are merged into their first. Of several words for a level, the shortest is given to `spell`."""
    merged = {other: first for first, *others in twins for other in others}
    own_keys = _keys(text)
    spellings: dict[str, str] = {}
    for word, key in sorted(
        zip(map(tidy, text.words), own_keys, strict=True), key=lambda pair: (len(pair[0]), pair[0])
    ):
        if key and key not in merged:
            spellings.setdefault(key, word)
    ordered = natural_order(spellings)
    positions = {key: position for position, key in enumerate(ordered)}
    codes = np.array([positions.get(merged.get(key, key), np.nan) for key in own_keys], dtype=np.float64)
    return Levels(tuple(spell(spellings[key]) for key in ordered), codes)


SAMPLE_WORDS = 500
FEW_VALUES = 10  # so few distinct numbers beside a word may be labels: 0, 1, 2, 3+
VALUES_PER_STRAY = 5  # fewer distinct numbers than this for each distinct word make codes, such as tickets
RARE_SHARE = 0.01
CODE = re.compile(r"0\d+")
OPEN_BAND = re.compile(r"\d{1,4}-")
FRACTION = re.compile(r"-?\d*[.,]\d+")
DIGIT = re.compile(r"\d|^[+-]?inf(inity)?$", re.IGNORECASE)
SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")


def _attempts(text: Text, notation: Notation) -> Iterator[ParseAttempt]:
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


def _is_spoiled(attempt: ParseAttempt) -> bool:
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


def read_values(text: Text, notation: Notation, way_out: str) -> ParseAttempt | None:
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
            f"If that stands for no value, give {option('missing', quoted=quoted(word))}."
        )
    return None
