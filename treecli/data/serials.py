"""Finding a serial number inside strings, as in `row_00012`. Where a file is sorted, it would give the target away."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treecli.runtime.arrays import Bools, Floats

NUMBERS = (r"^\D*(?P<number>\d{1,15})", r"(?:^|\D)\d*?(?P<number>\d{1,15})\D*$")  # a string's first, and its last
FEWEST_SERIALS, MOST_READ = 10, 1 << 14
NEARLY_ALL = 0.9
LEAST_DENSITY = 0.5


def follows_rows(rises: Bools) -> bool:
    """Whether nearly all steps from one value to the next go the same way."""
    return bool(max(rises.mean(), 1 - rises.mean()) >= NEARLY_ALL)


def _are_serial(numbers: Floats, count: int) -> bool:
    """Of the first of `count` strings."""
    distinct = np.unique(numbers)
    if len(distinct) < max(FEWEST_SERIALS, NEARLY_ALL * min(count, MOST_READ)):
        return False
    low, high = np.quantile(distinct, [0.25, 0.75])  # the middle half, so that a stray number changes nothing
    return follows_rows(np.diff(numbers) > 0) or bool(count / 2 >= LEAST_DENSITY * (high - low))


def hold_serials(strings: pa.Array) -> bool:
    """Whether distinct strings, in the order of their first rows, each have a number of their own that follows that
    order or leaves few gaps."""
    found = (pc.extract_regex(strings[:MOST_READ], pattern).drop_null().field(0) for pattern in NUMBERS)
    return any(_are_serial(digits.cast(pa.float64()).to_numpy(), len(strings)) for digits in found)
