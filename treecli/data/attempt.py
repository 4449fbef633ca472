"""The outcome of trying to read a column of text as numbers, dates or times."""

from typing import NamedTuple

import numpy as np

from treecli.data.cells import Numbers, Text, quoted
from treecli.data.notation import MISSING_WORDS
from treecli.data.schema import Kind
from treecli.runtime.arrays import Bools, Floats
from treecli.runtime.errors import UserError


class Attempt(NamedTuple):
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
        mend = f"Mend it, or give --missing {quoted(word)} if it stands for no value"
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
