"""Telling which rows a model was fitted to, without keeping the rows."""

from typing import NamedTuple

import numpy as np

from treecli.data.copies import find_originals
from treecli.data.dataset import Dataset
from treecli.runtime.arrays import Bools, Ints
from treecli.runtime.records import stored

ALL_BITS = 63
STORED_HASHES = 4096
SPARE_BITS = 8  # one of every 256 to 512 possible rows matches a stored sketch, so none can be read back from it
RARE_TWINS = 0.05  # up to this share of coincidences, rows that look like training rows can be left out


class Overlap(NamedTuple):
    is_found: bool  # some of the rows are training rows
    is_new: Bools | None  # which are not; None if that cannot be told row by row


@stored("row_sketch", "bits least is_complete")
class RowSketch(NamedTuple):
    """The least of the rows' shortened hashes: a random sample that any table can be checked against."""

    bits: int
    least: Ints  # rising
    is_complete: bool

    def overlap(self, data: Dataset) -> Overlap:
        """Where columns take few values, new rows equal training rows by chance: about as often as training
        rows equal one another. There only a clear excess of matches counts, and no row can be picked out."""
        hashes = _shortened(data, self.bits)
        matches = np.isin(hashes, self.least)
        checked = len(hashes) if self.is_complete else np.count_nonzero(hashes <= self.least[-1])
        counts = np.unique(self.least, return_counts=True)[1]
        twins = counts[counts > 1].sum() / len(self.least)
        chance = min(twins + 2.0**-SPARE_BITS * (self.bits < ALL_BITS), 1.0)
        margin = 4 * np.sqrt(chance * (1 - chance) * checked * (1 + checked / len(self.least)))
        is_found = np.count_nonzero(matches) > chance * checked + margin + (chance > 0)
        return Overlap(bool(is_found), ~matches if self.is_complete and twins <= RARE_TWINS else None)

    @property
    def is_sound(self) -> bool:
        return 0 < self.bits <= ALL_BITS and self.least.ndim == 1 and len(self.least) > 0


def _shortened(data: Dataset, bits: int) -> Ints:
    return (data.row_hashes() >> np.uint64(64 - bits)).astype(np.int64)


def _rising(data: Dataset, bits: int) -> Ints:
    """Without copies, which would pass for a sign that rows agree by chance."""
    hashes, originals = _shortened(data, bits), find_originals(data)
    return np.sort(hashes if originals is None else hashes[originals == np.arange(len(data))])


def exact_sketch(data: Dataset) -> RowSketch:
    return RowSketch(ALL_BITS, _rising(data, ALL_BITS), True)


def stored_sketch(data: Dataset) -> RowSketch:
    """Small and vague enough for a model file."""
    bits = len(data).bit_length() + SPARE_BITS
    hashes = _rising(data, bits)
    return RowSketch(bits, hashes[:STORED_HASHES].copy(), len(hashes) <= STORED_HASHES)
