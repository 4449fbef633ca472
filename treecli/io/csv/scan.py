"""The fast road through a large file: numbers go from bytes to doubles without ever being strings."""

import mmap
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from treecli.io.csv.blocks import Block
from treecli.io.values.notation import Notation
from treecli.runtime.arrays import Bools, Bytes, Floats, Ints32
from treecli.runtime.jit import inline, kernel
from treecli.runtime.jit.intrinsics import multiply_add

# One pass over a block of regular lines that finds every cell and reads those that are plain numbers.
#
# The block ends in a line feed, which stops every loop here. Positions are unsigned, to skip numba's check for
# negative indices.

FEED, RETURN, SPACE, QUOTE, PLUS, MINUS, ZERO, NINE, SMALL_E, LARGE_E, LARGE_N, LARGE_A = b'\n\r "+-09eENA'
ONE, TEN = np.uint64(1), np.uint64(10)
MAX_DIGITS_VALUE = np.uint64(10**18)  # below this, one more digit fits a 64-bit word
EXACT_WHOLE = np.uint64(2**53)
MAX_POWER = 280  # within this, neither part of a product overflows or loses precision
ERROR_BOUND = 2.0**-95  # well above the relative error of a product of two-part numbers


class ScanState(NamedTuple):
    sep: int
    mark: int  # the decimal mark, or -1 if none is safe
    powers: Floats  # [MAX_POWER + exponent, 2]: powers of ten as sums of two doubles
    values: Floats  # [column, row]
    starts: Ints32  # [row * columns + column]: where the cell starts; last, the block's length
    is_plain: Bools  # [column]: whether to read numbers; cleared by a cell that is not plainly one


@inline
def _scaled(digits: np.uint64, exponent: np.int64, powers: Floats) -> float:
    """digits × 10^exponent, correctly rounded; NaN if that is too close to call.

    The product is taken to about 104 bits. If both ends of its error interval round alike, that is the answer.
    """
    if abs(exponent) > MAX_POWER:
        return np.nan
    high = float(digits)
    low = float(np.int64(digits - np.uint64(high)))
    power = np.uint64(MAX_POWER + exponent)
    product = high * powers[power, 0]
    rest = multiply_add(high, powers[power, 0], -product) + (high * powers[power, 1] + low * powers[power, 0])
    below, above = product + (rest - product * ERROR_BOUND), product + (rest + product * ERROR_BOUND)
    return below if below == above else np.nan


@inline
def _digits(data: Bytes, at: np.uint64, digits: np.uint64) -> tuple[np.uint64, np.uint64]:
    """Append a run of digits, stopping short if there are too many."""
    while ZERO <= data[at] <= NINE and digits < MAX_DIGITS_VALUE:
        digits = digits * TEN + np.uint64(data[at] - ZERO)
        at += ONE
    return at, digits


@inline
def _number(data: Bytes, at: np.uint64, mark: int, powers: Floats) -> tuple[np.uint64, float]:
    """The number that starts here and where it ends; NaN if there is none, or it may be a code such as 007."""
    is_negative = data[at] == MINUS
    first = at + np.uint64(is_negative)
    at, digits = _digits(data, first, np.uint64(0))
    if at == first or (at - first > ONE and data[first] == ZERO):
        return at, np.nan
    exponent = np.int64(0)
    if data[at] == mark:
        first = at + ONE
        at, digits = _digits(data, first, digits)
        exponent = -np.int64(at - first)
    elif digits >= EXACT_WHOLE:
        return at, np.nan
    if data[at] == SMALL_E or data[at] == LARGE_E:
        sign = data[at + ONE]
        first = at + ONE + np.uint64((sign == MINUS) | (sign == PLUS))
        at, power = _digits(data, first, np.uint64(0))
        if at == first:
            return at, np.nan
        exponent += -np.int64(power) if sign == MINUS else np.int64(power)
    value = _scaled(digits, exponent, powers)
    return at, -value if is_negative else value


@inline
def _ends_cell(byte: int, sep: int) -> bool:
    return (byte == sep) | (byte == FEED) | (byte == RETURN)


@inline
def _skip_cell(data: Bytes, at: np.uint64, sep: int) -> np.uint64:
    """Where the cell ends. A cell with a line end or quote inside its quotes ends at neither separator nor line."""
    if data[at] != QUOTE:
        while not _ends_cell(data[at], sep):
            at += ONE
        return at
    start = at
    at += ONE
    while not _ends_cell(data[at], QUOTE):
        at += ONE
    return at + ONE if data[at] == QUOTE else start


@inline
def _is_gap(data: Bytes, start: np.uint64, end: np.uint64) -> bool:
    return end == start or (end - start == 2 and data[start] == LARGE_N and data[start + ONE] == LARGE_A)


@kernel
def scan_block(data: Bytes, scan: ScanState) -> bool:
    """Fill in `scan`, and return whether every line was a row of the right length."""
    sep, mark, powers, values, starts, is_plain = scan
    width, at, cell = np.uint64(len(values)), np.uint64(0), np.uint64(0)
    for row in range(np.uint64(values.shape[1])):
        for column in range(width):
            start = at
            starts[cell] = start
            cell += ONE
            value = np.nan
            if is_plain[column]:
                at, value = _number(data, start, mark, powers)
                values[column, row] = value
            if np.isnan(value) or not _ends_cell(data[at], sep):
                at = _skip_cell(data, start, sep)
                is_plain[column] &= _is_gap(data, start, at)
            if column + ONE == width:
                at += np.uint64(data[at] == RETURN)
            if data[at] != (FEED if column + ONE == width else sep):
                return False
            at += ONE
    starts[cell] = at
    return at == len(data)


@kernel
def gather_column(data: Bytes, starts: Ints32, stops: Ints32, offsets: Ints32, text: Bytes) -> None:
    """Copy cells, without their quotes and line ends, as Arrow lays out strings."""
    size = np.uint64(0)
    offsets[0] = 0
    for row in range(len(starts)):
        start, end = np.uint64(starts[row]), np.uint64(stops[row]) - ONE
        end -= np.uint64(end > start and data[end - ONE] == RETURN)
        quotes = np.uint64(data[start] == QUOTE)
        for at in range(start + quotes, end - quotes):
            text[size] = data[at]
            size += ONE
        offsets[row + 1] = size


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

    def __init__(self, data: Bytes, scan: ScanState) -> None:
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
    outcome = ScanState(
        ord(sep),
        ord(mark) if mark not in ("", sep) else -1,
        powers_of_ten(),
        _returnable((width, lines)),
        np.empty(width * lines + 1, np.int32),
        wanted.copy(),
    )
    data = np.frombuffer(block.data, np.uint8)
    return Scanned(data, outcome) if scan_block(data, outcome) else None
