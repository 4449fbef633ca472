"""Deciding whether a column of strings holds plain labels, labels worth spelling out, free text or identifiers."""

import re
from collections import Counter
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treecli.data.serials import NEARLY_ALL, are_clumped, follows_rows, hold_serials
from treecli.io.cells import Text
from treecli.io.row_numbers import LEAST_ID_ROWS
from treecli.runtime.arrays import Ints

Wording = Literal["labels", "worded labels", "text", "identifiers"]

COMMON_SHARE = 0.05
MANY_LEVELS = 30
RARE_ROWS, RARE_SHARE = 10, 0.05  # a level with fewer rows is rare; such levels must hold this share of the rows
LONG_TEXT = 100  # characters
FEWEST_NAMED_ROWS = 50  # with fewer, names and titles only label the rows
SEVERAL_WORDS, SENTENCE_WORDS = 1.5, 4  # on average
# Single tokens identify the rows from these shares of them.
DISTINCT_WORDS, DISTINCT_CODES, DISTINCT_CLUMPED = 0.85, 0.95, 0.99
SAMPLE_STRINGS, SAMPLE_CHARACTERS = 500, 2000
# Scripts that put no spaces between words: Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff\uff66-\uff9f"
WORD = re.compile(f"[{UNSPACED}]{{1,2}}|[^\\s{UNSPACED}]+")
DIGITS = re.compile(r"\d+")


def _filled(text: Text) -> tuple[pa.Array, Ints]:
    """The strings that are not blank, in the order of their first rows, and how many rows have each."""
    first = np.empty(len(text.distinct), dtype=np.int64)
    first[text.codes[::-1]] = np.arange(len(text.codes))[::-1]
    order = np.argsort(first)
    order = order[pc.binary_length(text.distinct).to_numpy()[order] > 0]
    return text.distinct.take(order), text.counts[order]


def _is_mostly_unique(counts: Ints) -> bool:
    """If most rows have a label of their own, most new rows will have one that was never seen."""
    rows, singles = counts.sum(), np.count_nonzero(counts == 1)
    return bool(rows >= LEAST_ID_ROWS if singles == rows else singles >= 2 * LEAST_ID_ROWS and 2 * singles > rows)


def _is_long(strings: pa.Array) -> bool:
    return len(strings) >= MANY_LEVELS and bool(np.median(pc.utf8_length(strings).to_numpy()) >= LONG_TEXT)


def _have_relatives(strings: pa.Array) -> bool:
    """Whether codes typically share most of their start with another, as postcodes do and random keys do not."""
    ordered = strings.sort()
    places = np.linspace(0, len(strings) - 2, SAMPLE_STRINGS).astype(np.int64)
    pairs = zip(ordered.take(places).to_pylist(), ordered.take(places + 1).to_pylist(), strict=True)
    return 2 * sum(other.startswith(one[: len(one) // 2 + 1]) for one, other in pairs) > len(places)


def _only_identify(strings: pa.Array, rows: int) -> bool:
    """Whether the spelling is arbitrary, or tells no more than a row's place in the file."""
    places = np.unique(np.linspace(0, len(strings) - 1, SAMPLE_STRINGS).astype(np.int64))
    sample = [string[:SAMPLE_CHARACTERS] for string in strings.take(places).to_pylist()]
    words = np.mean([len(WORD.findall(string)) for string in sample])
    if rows < FEWEST_NAMED_ROWS and words < SENTENCE_WORDS:
        return True
    forms = Counter(DIGITS.sub("0", string) for string in sample)
    if words >= SEVERAL_WORDS and max(forms.values()) < NEARLY_ALL * len(sample):  # "Customer 12" is one form
        return False
    if 2 * sum(bool(DIGITS.search(string)) for string in sample) <= len(sample):
        return len(strings) >= DISTINCT_WORDS * rows
    is_sorted = follows_rows(pc.less(strings[:-1], strings[1:]).to_numpy(zero_copy_only=False))
    if is_sorted or hold_serials(strings):
        return True
    if are_clumped(strings):
        return len(strings) >= DISTINCT_CLUMPED * rows
    return len(strings) >= DISTINCT_CODES * rows or not _have_relatives(strings)


def find_wording(text: Text, is_named: bool) -> Wording:
    """`is_named`: the user has asked for its words."""
    strings, counts = _filled(text)
    rows = int(counts.sum())
    is_free = _is_mostly_unique(counts) or _is_long(strings)
    if is_named:
        return "text" if is_free or not rows else "worded labels"
    if not is_free and (len(counts) < MANY_LEVELS or counts[counts < RARE_ROWS].sum() < RARE_SHARE * rows):
        return "labels"
    has_common = counts.max() >= max(LEAST_ID_ROWS, COMMON_SHARE * rows)
    if _only_identify(strings, len(strings) if has_common and is_free else rows):
        return "identifiers" if _is_mostly_unique(counts) and not has_common else "labels"
    return "text" if is_free else "worded labels"
