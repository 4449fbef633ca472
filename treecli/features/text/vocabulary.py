"""The terms that a model knows, and how much each counts."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from treecli.features.text.matrix import TermMatrix
from treecli.features.text.terms import LONGEST_START, Cleaned, clean, cut, term_key
from treecli.runtime.arrays import Floats32, Ints, Ints32, Words
from treecli.runtime.jit import inline, kernel
from treecli.runtime.parallel import run_blocks
from treecli.runtime.records import require, stored

BLOCK_STRINGS = 1024
FEWEST_STRINGS = 2  # that have a term
FEWEST_FOR_NAMING = 5  # strings that have a word, before the model may hold its spelling
LONGEST_NAMED = 30  # characters
NAMING_CHARACTERS = 1 << 18
NO_TERM = -1


@inline
def _slot_of(key: np.uint64, keys: Words, slots: Ints32) -> int:
    """Where the key is in a hash table of positions in `keys`, or the empty slot where it would go."""
    slot = int(np.int64(key >> np.uint64(32))) & (len(slots) - 1)
    while slots[slot] != NO_TERM and keys[slots[slot]] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


def _empty_slots(keys: int, spare_bits: int) -> Ints32:
    return np.full(1 << (keys.bit_length() + spare_bits), NO_TERM, np.int32)


@kernel
def _fill(keys: Words, slots: Ints32) -> None:
    for term in range(len(keys)):
        slots[_slot_of(keys[term], keys, slots)] = term


@kernel
def _count(cuts: tuple[Words, Ints], slots: Ints32, keys: Words, counts: Ints32, latest: Ints32) -> int:
    """How many strings have each key. Returns the number of keys."""
    found, starts = cuts
    count = 0
    for string in range(len(starts) - 1):
        for key in found[starts[string] : starts[string + 1]]:
            slot = _slot_of(key, keys, slots)
            if slots[slot] == NO_TERM:
                slots[slot], keys[count], latest[count] = count, key, -1
                count += 1
            counts[slots[slot]] += latest[slots[slot]] != string
            latest[slots[slot]] = string
    return count


@kernel
def _look_up(
    cuts: tuple[Words, Ints], keys: Words, slots: Ints32, weights: Floats32, latest: Ints32, matrix: TermMatrix
) -> None:
    found, starts = cuts
    count = 0
    for string in range(len(starts) - 1):
        squares = 0.0
        for key in found[starts[string] : starts[string + 1]]:
            term = slots[_slot_of(key, keys, slots)]
            if term != NO_TERM and latest[term] != string:
                latest[term], matrix.terms[count] = string, term
                squares += np.float64(weights[term]) ** 2
                count += 1
        matrix.starts[string + 1] = count
        matrix.scales[string] = 1 / np.sqrt(squares) if squares else 0.0


@stored("vocabulary", "reads_digits reads_runs named keys weights")
@dataclass(frozen=True, eq=False)
class Vocabulary:
    reads_digits: bool
    reads_runs: bool  # of characters, beside words and their pairs
    named: tuple[str, ...]  # the first terms, spelled out with their spaces
    keys: Words  # the named terms, then the others, the commonest first
    weights: Floats32  # inverse document frequencies

    @cached_property
    def _slots(self) -> Ints32:
        _fill(self.keys, slots := _empty_slots(len(self.keys), 2))
        return slots

    def read(self, strings: pa.Array) -> tuple[TermMatrix, Ints]:
        """Their terms, with the scales that give weighted rows a length of 1; and their own lengths."""

        def read_block(start: int, stop: int) -> tuple[TermMatrix, Ints]:
            cleaned = clean(strings[start:stop], self.reads_digits)
            found, starts = cuts = cut(cleaned, self.reads_runs)
            matrix = TermMatrix(np.empty(len(found), np.int32), np.zeros_like(starts), np.empty(stop - start))
            _look_up(cuts, self.keys, self._slots, self.weights, np.full(len(self.keys), -1, np.int32), matrix)
            return matrix._replace(terms=matrix.terms[: matrix.starts[-1]].copy()), cleaned.lengths

        parts, lengths = zip(*run_blocks(read_block, len(strings), BLOCK_STRINGS), strict=True)
        return TermMatrix.joined(list(parts)), np.concatenate(lengths)

    def check(self) -> None:
        require(self.keys.ndim == 1 and self.weights.shape == self.keys.shape, "the terms and their weights")
        require(((self.weights >= 1) & (self.weights < 100)).all(), "the terms' weights")
        require(len(np.unique(self.keys)) == len(self.keys), "the terms")
        require(list(map(term_key, self.named)) == list(self.keys[: len(self.named)]), "the words and their hashes")


def _common_words(sample: Cleaned, most: int) -> list[str]:
    """Those that part the strings most evenly; and how they start, if they are mostly single words."""
    count = max(int(sample.starts.searchsorted(NAMING_CHARACTERS)) - 1, 1)
    strings = [string.split() for string in Cleaned(sample.characters, sample.starts[: count + 1]).strings()]
    counts = Counter(f" {word} " for words in strings for word in set(words) if len(word) <= LONGEST_NAMED)
    if 2 * sum(len(words) == 1 for words in strings) > len(strings):
        firsts = [words[0] for words in strings if words]
        counts.update(f" {word[:size]}" for word in firsts for size in range(1, min(len(word) + 1, LONGEST_START)))
    fewest = FEWEST_FOR_NAMING if len(strings) >= 10 * FEWEST_FOR_NAMING else FEWEST_STRINGS
    parted = {term: min(found, len(strings) - found) for term, found in counts.items() if found >= fewest}
    return sorted(filter(parted.get, parted), key=lambda term: (-parted[term], term))[:most]


def learn_vocabulary(
    sample: pa.Array, reads_digits: bool, reads_runs: bool, most_named: int, most_terms: int
) -> Vocabulary:
    """From some distinct strings in random order."""
    cleaned = clean(sample, reads_digits)
    found, _ = cuts = cut(cleaned, reads_runs)
    keys, counts, latest = np.empty_like(found), np.zeros(len(found), np.int32), np.empty(len(found), np.int32)
    count = _count(cuts, _empty_slots(len(found), 0), keys, counts, latest)
    recurs = np.flatnonzero(counts[:count] >= FEWEST_STRINGS)
    keys, counts = keys[recurs], counts[recurs]
    places = {term: np.flatnonzero(keys == term_key(term)) for term in _common_words(cleaned, most_named)}
    named = {term: place[0] for term, place in places.items() if len(place)}
    rank = -counts.astype(np.int64)
    rank[list(named.values())] = np.arange(len(named)) - len(named) - len(sample)
    kept = np.lexsort((keys, rank))[:most_terms]
    weights = 1 + np.log((1 + len(sample)) / (1 + counts[kept]))
    return Vocabulary(reads_digits, reads_runs, tuple(named), keys[kept], weights.astype(np.float32))
