"""Hashing rows so that they are known again after a trip through a file or through single precision."""

from collections.abc import Sequence

import numpy as np

from treecli.runtime.arrays import Floats, Words
from treecli.runtime.parallel import run_parallel

BLOCK_ROWS = 1 << 16  # a block's hashes stay in the cache
SAMPLE_VALUES, SAMPLE_ROWS = 1 << 12, 1 << 15
MOST_MERGED_VALUES, MOST_MERGED_ROWS = 0.1, 0.001  # as shares of the distinct ones


def _single(values: Floats) -> np.ndarray:
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        return values.astype(np.float32)


def value_bits(values: Floats, is_double: bool) -> np.ndarray:
    """Unsigned integers that are equal where the values are: there is one zero, and one NaN."""
    plain = values.copy() if is_double else _single(values)
    plain[np.isnan(plain)] = np.nan
    plain += 0
    return plain.view(np.uint64 if is_double else np.uint32)


def mix_in(hashes: Words, bits: np.ndarray) -> Words:
    """Change the hashes in place. Saved models hold the results, so this must stay as it is."""
    hashes ^= bits
    hashes *= np.uint64(0x9E3779B97F4A7C15)
    hashes ^= hashes >> np.uint64(32)
    return hashes


def hash_values(columns: Sequence[tuple[Floats, bool]]) -> Words:
    """A hash of each row's `value_bits`."""
    hashes = np.zeros(len(columns[0][0]), dtype=np.uint64)

    def hash_block(start: int) -> None:
        rows = slice(start, start + BLOCK_ROWS)
        for values, is_double in columns:
            mix_in(hashes[rows], value_bits(values[rows], is_double))

    run_parallel(hash_block, range(0, len(hashes), BLOCK_ROWS))
    return hashes


def _is_blurred(values: Floats) -> bool:
    distinct = np.unique(values[:SAMPLE_VALUES])
    rounded = _single(distinct)
    return bool(np.count_nonzero(rounded[1:] == rounded[:-1]) > MOST_MERGED_VALUES * len(distinct))


def need_double(columns: Sequence[Floats]) -> list[bool]:
    """The columns without whose last digits different rows would look alike, such as long codes and timestamps."""
    blurred, none = list(map(_is_blurred, columns)), [False] * len(columns)

    def distinct_rows(are_double: list[bool]) -> int:
        heads = [values[:SAMPLE_ROWS] for values in columns]
        return len(np.unique(hash_values(list(zip(heads, are_double, strict=True)))))

    return blurred if any(blurred) and distinct_rows(none) < (1 - MOST_MERGED_ROWS) * distinct_rows(blurred) else none
