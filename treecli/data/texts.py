"""The text behind cells that have no number: free text, and levels that training never saw.

Such a cell is NaN, so whatever does not read words takes it for missing. The NaN's spare bits hold a hash of the text,
as R's hold its NA. So the text follows its cell when rows are taken, or a column is shuffled or overwritten.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from treecli.runtime.arrays import Floats, Words

QUIET_NAN = np.uint64(0x7FF8 << 48)
KEY_MASK = np.uint64((1 << 51) - 1)


def text_keys(cells: Floats) -> Words:
    """Each cell's hash of its text; 0 for a number, a level or a blank."""
    return np.where(np.isnan(cells), cells.view(np.uint64) & KEY_MASK, np.uint64(0))


def text_cells(strings: pa.Array) -> Floats:
    """The cells that stand for these strings. An empty one is a blank."""
    objects = strings.to_numpy(zero_copy_only=False)
    keys = np.maximum(pd.util.hash_array(objects, categorize=False) & KEY_MASK, np.uint64(1))
    return (QUIET_NAN | np.where(objects == "", np.uint64(0), keys)).view(np.float64)


@dataclass(frozen=True, eq=False)
class Texts:
    """The strings of some rows' text cells. Models do not keep them."""

    keys: Words  # rising
    strings: pa.Array

    @classmethod
    def of(cls, runs: Sequence[tuple[Floats, pa.Array]]) -> "Texts | None":
        """From runs of `text_cells`, each with its strings. None if there are no runs."""
        if not runs:
            return None
        cells, strings = zip(*runs, strict=True)
        keys, first = np.unique(text_keys(np.concatenate(cells)), return_index=True)
        return cls(keys, pa.concat_arrays([part.cast(pa.large_string()) for part in strings]).take(first))

    def find(self, keys: Words) -> pa.Array:
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        if (self.keys[places] != keys).any():
            raise LookupError("these cells are of other rows' texts")
        return self.strings.take(places)
