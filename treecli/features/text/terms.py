"""Cutting strings into terms: words, pairs of words, and runs of characters within a word.

A string is first cleaned to lower-case words with a space on either side: " police officer ". A term is a stretch of
that, known by a hash of its characters. Saved models hold the hashes, so they must stay as they are.
"""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treecli.runtime.arrays import Bytes, Ints, Ints32, Words
from treecli.runtime.jit import inline, kernel

MOST_CHARACTERS = 4000  # read of a cell
LONGEST_RUN, LONGEST_START = 4, 6  # a word's spaces count
SPACE = 32
GAP, LETTER, ALONE = range(3)  # what a character is: between words, part of one, or a word by itself
IDEOGRAPHS = ((0x3040, 0xA000), (0xF900, 0xFB00))  # and kana
TELLING_MARKS = "!?%#@"
SEED, MULTIPLIER = np.uint64(0xCBF29CE484222325), np.uint64(0x9E3779B97F4A7C15)


class Cleaned(NamedTuple):
    characters: Ints32  # code points
    starts: Ints  # [string + 1]

    @property
    def lengths(self) -> Ints:
        """Without the outer spaces."""
        return np.maximum(np.diff(self.starts) - 2, 0)

    def strings(self) -> list[str]:
        joined = self.characters.tobytes().decode("utf-32-le")
        return [joined[start:stop] for start, stop in zip(self.starts[:-1], self.starts[1:], strict=True)]


@cache
def _roles(reads_digits: bool) -> Bytes:
    """[code point], in the basic plane. Beyond it are emoji and rare ideographs, which stand alone."""
    by_category = {"L": LETTER, "M": LETTER, "N": LETTER if reads_digits else GAP, "S": ALONE}
    roles = np.array([by_category.get(unicodedata.category(chr(code))[0], GAP) for code in range(1 << 16)], np.uint8)
    for start, stop in IDEOGRAPHS:
        roles[start:stop] = np.where(roles[start:stop] == LETTER, ALONE, GAP)
    roles[list(map(ord, TELLING_MARKS))] = ALONE
    return roles


@kernel
def _clean(utf8: Bytes, offsets: Ints, roles: Bytes, characters: Ints32, starts: Ints) -> None:
    end = 0
    for string in range(len(offsets) - 1):
        at, stop, before = offsets[string], offsets[string + 1], GAP
        while at < stop:
            code = np.int64(utf8[at])
            at += 1
            if code >= 0x80:
                following = 1 + (code >= 0xE0) + (code >= 0xF0)
                code &= 0x3F >> following
                for _ in range(min(following, stop - at)):
                    code = code << 6 | (utf8[at] & 0x3F)
                    at += 1
            role = int(roles[code]) if code < len(roles) else ALONE
            if role != GAP:
                if role != LETTER or before != LETTER:
                    characters[end] = SPACE
                    end += 1
                characters[end] = code
                end += 1
            before = role
        characters[end] = SPACE
        end += 1
        starts[string + 1] = end


def clean(strings: pa.Array, reads_digits: bool) -> Cleaned:
    strings = pc.utf8_slice_codeunits(strings.cast(pa.large_string()), 0, MOST_CHARACTERS)
    if pc.all(pc.string_is_ascii(strings), min_count=0).as_py():
        strings = pc.ascii_lower(strings)
    else:  # Arrow does not compose accents in every version
        strings = pa.array([unicodedata.normalize("NFKC", each).lower() for each in strings.to_pylist()], strings.type)
    _, offsets, utf8 = strings.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(strings) + 1, 8 * strings.offset).copy()
    characters, starts = np.empty(2 * bounds[-1] + len(strings), np.int32), np.zeros(len(strings) + 1, np.int64)
    _clean(np.frombuffer(utf8 or b"", np.uint8).copy(), bounds, _roles(reads_digits), characters, starts)
    return Cleaned(characters[: starts[-1]], starts)


@inline
def _extended(key: np.uint64, character: int) -> np.uint64:
    key = (key ^ np.uint64(character)) * MULTIPLIER
    return key ^ (key >> np.uint64(29))


def term_key(term: str) -> np.uint64:
    """The hash of a term, written with its spaces."""
    key = SEED
    with np.errstate(over="ignore"):
        for character in term:
            key = _extended(key, ord(character))
    return key


@inline
def _add_runs(characters: Ints32, first: int, last: int, keys: Words, count: int) -> int:
    """Those of the word between the spaces at `first` and `last`. Its start may run longer, as it places a code."""
    for start in range(first, last - 1):
        key = _extended(SEED, characters[start])
        for at in range(start + 1, min(start + (LONGEST_START if start == first else LONGEST_RUN), last + 1)):
            key = _extended(key, characters[at])
            if start == first or at > start + 1:
                keys[count] = key
                count += 1
    return count


@kernel
def _cut(cleaned: Cleaned, reads_runs: bool, keys: Words, starts: Ints) -> None:
    characters, count = cleaned.characters, 0
    opening = _extended(SEED, SPACE)
    for string in range(len(starts) - 1):
        first = cleaned.starts[string]
        word = pair = opening
        for at in range(first + 1, cleaned.starts[string + 1]):
            word, pair = _extended(word, characters[at]), _extended(pair, characters[at])
            if characters[at] == SPACE:
                keys[count], keys[count + 1] = word, pair  # at first they are the same
                count += 2
                if reads_runs:
                    count = _add_runs(characters, first, at, keys, count)
                first, word, pair = at, opening, word
        starts[string + 1] = count


def cut(cleaned: Cleaned, reads_runs: bool) -> tuple[Words, Ints]:
    """The hashes of the strings' terms, with repeats, and where each string's begin."""
    keys = np.empty((3 if reads_runs else 1) * len(cleaned.characters), np.uint64)
    starts = np.zeros_like(cleaned.starts)
    _cut(cleaned, reads_runs, keys, starts)
    return keys[: starts[-1]], starts
