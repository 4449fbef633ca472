"""Finding a serial number inside strings, as in `row_00012`. Where a file is sorted, it would give the target away."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from treecli.runtime.arrays import Bools, Floats

FIRST_NUMBER, LAST_NUMBER = r"^\D*(?P<number>\d{1,15})", r"(?P<number>\d{1,15})\D*$"
FEWEST_SERIALS, MOST_READ = 10, 1 << 14
NEARLY_ALL = 0.9
LEAST_DENSITY = 0.5
FEWEST_CLUMPED, LONG_NUMBER = 100, 1e6
CLUMPED_GAPS = 8  # the upper quartile of the gaps over the lower; for random numbers it is 4.8


def _numbers(strings: pa.Array, pattern: str) -> Floats:
    return pc.extract_regex(strings[:MOST_READ], pattern).drop_null().field(0).cast(pa.float64()).to_numpy()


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
    return any(_are_serial(_numbers(strings, pattern), len(strings)) for pattern in (FIRST_NUMBER, LAST_NUMBER))


def are_clumped(strings: pa.Array) -> bool:
    """Whether their numbers are short and crowd together, as postcodes do in towns. Serial and random numbers are
    evenly spread, even in a sample."""
    numbers = np.unique(_numbers(strings, FIRST_NUMBER))
    if len(numbers) < max(FEWEST_CLUMPED, NEARLY_ALL * min(len(strings), MOST_READ)):
        return False
    narrow, wide = np.quantile(np.diff(numbers), [0.25, 0.75])
    return bool(np.median(numbers) < LONG_NUMBER and wide > CLUMPED_GAPS * narrow)
