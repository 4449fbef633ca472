"""The fast road through a large file: numbers go from bytes to doubles without ever being strings."""

import mmap
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import numpy as np
import pyarrow as pa

from treecli.data.blocks import Block
from treecli.data.notation import Notation
from treecli.data.scan_kernels import MAX_POWER, Scan, gather_column, scan_block
from treecli.runtime.arrays import Bools, Bytes, Floats

HUGE_PAGE = 2 << 20


@cache
def powers_of_ten() -> Floats:
    """Each as the nearest double and what that leaves over. Python divides whole numbers with one rounding."""
    pairs = []
    for exponent in range(-MAX_POWER, MAX_POWER + 1):
        above, below = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
        top, bottom = (above / below).as_integer_ratio()
        pairs.append((above / below, (above * bottom - top * below) / (below * bottom)))
    return np.array(pairs)


def _returnable(shape: tuple[int, int]) -> Floats:
    """An array whose memory goes back to the system when it is freed, which malloc does not promise."""
    count = shape[0] * shape[1]
    memory = mmap.mmap(-1, -(-8 * count // HUGE_PAGE) * HUGE_PAGE, access=mmap.ACCESS_COPY)
    if 16 * count >= HUGE_PAGE:
        with suppress(AttributeError, OSError):  # only Linux has huge pages
            memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, np.float64, count).reshape(shape)


class Scanned:
    """A block's columns: as numbers where they plainly are, and as strings on demand."""

    def __init__(self, data: Bytes, scan: Scan) -> None:
        self._data, self._scan = data, scan

    def __len__(self) -> int:
        return len(self._scan.values)

    def __iter__(self) -> Iterator[pa.StringArray]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, column: int) -> pa.StringArray:
        every, width = self._scan.starts, len(self)
        starts, stops = every[column:-1:width].copy(), every[column + 1 :: width].copy()
        offsets, text = np.empty(len(starts) + 1, np.int32), np.empty((stops - starts).sum(), np.uint8)
        gather_column(self._data, starts, stops, offsets, text)
        return pa.StringArray.from_buffers(len(starts), pa.py_buffer(offsets), pa.py_buffer(text))

    def last_line(self) -> str:
        return self._data[self._scan.starts[-1 - len(self)] :].tobytes().decode()

    def numbers(self) -> dict[int, Floats]:
        """A column of nothing but NA is left out: that may be a level."""
        values, is_plain = self._scan.values, self._scan.is_plain
        for column in np.flatnonzero(is_plain & np.isnan(values[:, 0])):
            is_plain[column] = not np.isnan(values[column]).all()
        return {column: values[column] for column in np.flatnonzero(is_plain).tolist()}


def scan(block: Block, sep: str, wanted: Bools, notation: Notation) -> Scanned | None:
    """Read numbers from the `wanted` columns; None unless every line is a row of the right length."""
    width, lines = len(wanted), block.line_count
    if not block.data.endswith(b"\n") or width * lines > len(block.data) or sep.isalnum() or sep in "+-":
        return None
    mark = notation.decimal or ("" if notation.doubts_points else ".")
    outcome = Scan(
        ord(sep),
        ord(mark) if mark not in ("", sep) else -1,
        powers_of_ten(),
        _returnable((width, lines)),
        np.empty(width * lines + 1, np.int32),
        wanted.copy(),
    )
    data = np.frombuffer(block.data, np.uint8)
    return Scanned(data, outcome) if scan_block(data, outcome) else None
