"""A block of text as columns of untouched strings.

A regular block is parsed by Arrow or, if it is large enough to repay loading one, by a kernel. Any other block takes
the slow road through Python's `csv` module, which can say what is wrong with which line.
"""

import csv
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from treecli.io.cells import EXACT_WHOLE
from treecli.io.csv.blocks import Block, Cutter, count_line_ends
from treecli.io.csv.layout import Layout, records, split_lines
from treecli.io.csv.scan import Scanned, scan
from treecli.io.sources import not_utf8
from treecli.io.values.notation import Notation
from treecli.runtime.arrays import Bools, Bytes, Floats, Ints, Ints32
from treecli.runtime.errors import UserError, counted
from treecli.runtime.naming import option

PROMISING = re.compile(r"\s*([+-]?([\d.,]*([eE][+-]?\d+)?|inf|nan)|na|n/a|null|none|\?)\s*", re.IGNORECASE)
ZERO, NINE, SPACE, POINT, COMMA = b"09 .,"


def _contents(strings: pa.StringArray) -> tuple[Ints32, Bytes]:
    """Each cell's start, then the end of the last; and the bytes that those point into."""
    _, offsets, data = strings.buffers()
    starts = np.frombuffer(offsets, np.int32, len(strings) + 1, 4 * strings.offset)
    return starts, np.frombuffer(data or b"", np.uint8, starts[-1])


def _has_leading_zero(starts: Ints32, data: Bytes) -> bool:
    long = starts[:-1][starts[1:] - starts[:-1] > 1]
    return bool((data[long[data[long] == ZERO] + 1] - np.uint8(ZERO) <= 9).any())


def plain_numbers(strings: pa.StringArray, notation: Notation) -> Floats | None:
    """The cells as correctly rounded doubles, or None if reading them so could lose something, as for 007."""
    if len(strings) and not PROMISING.fullmatch(first := strings[0].as_py()) and first not in notation.missing:
        return None  # a cast that fails is slow
    starts, data = _contents(strings)
    if data.min(initial=ZERO) <= SPACE:
        strings = pc.ascii_trim_whitespace(strings)
        starts, data = _contents(strings)
    has_points = bool((data == POINT).any())
    if has_points and (notation.decimal == "," or (notation.decimal is None and notation.doubts_points)):
        return None
    if not has_points and _has_leading_zero(starts, data):
        return None
    if notation.decimal == ",":
        respelled = pa.py_buffer(np.where(data == COMMA, np.uint8(POINT), data))
        strings = pa.StringArray.from_buffers(len(strings), pa.py_buffer(starts), respelled)
    if notation.missing or data.max(initial=0) > NINE or (starts[1:] == starts[:-1]).any():
        strings = pc.if_else(pc.is_in(strings, notation.usual_gaps), "nan", strings)
    try:
        values = strings.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    if not has_points and ((values >= EXACT_WHOLE) & (values < np.inf)).any():
        return None  # long ids must keep their digits
    return values


LEAST_SCAN_BYTES = 3 << 20


class Parsed(NamedTuple):
    columns: list[pa.StringArray] | Scanned
    lines: Ints  # where each row starts
    empty_lines: Ints  # rows of bare separators, which are passed over
    ragged_lines: list[int]  # rows passed over for their length
    numbers: Mapping[int, Floats] = MappingProxyType({})  # the columns that were read as numbers on the way


class Parser:
    def __init__(self, layout: Layout, label: str, ragged: str | None, notation: Notation) -> None:
        self.dialect, self.label, self.ragged, self.notation = layout.dialect, label, ragged, notation
        self.width = len(layout.names)
        named = [position for position, name in enumerate(layout.names) if name]
        self.least_width = named[-1] + 1 if named else self.width
        # Rows may all end in a separator that the header lacks.
        self._full_width = max([self.width, *(len(record.cells) for record in layout.sample[:1])])

    def parse(self, block: Block, may_be_numbers: Bools) -> Parsed:
        if not block.data.isascii():
            try:
                block.data.decode()
            except UnicodeDecodeError as error:
                line = block.first_line + count_line_ends(block.data[: error.start])
                raise not_utf8(f"{self.label}, line {line},") from None
        if self.dialect.sep == " " or (self.dialect.spaced and b' "' in block.data):
            return _without_empty_rows(self._slowly(block))
        return _without_empty_rows(
            self._by_kernel(block, may_be_numbers) or self._by_arrow(block) or self._slowly(block)
        )

    def last_row(self, parsed: Parsed) -> list[str]:
        if isinstance(parsed.columns, Scanned):
            return [cell.strip() for cell in next(self.dialect.reader([parsed.columns.last_line()]))]
        return [strings[-1].as_py().strip() for strings in parsed.columns if len(strings)]

    def _by_kernel(self, block: Block, may_be_numbers: Bools) -> Parsed | None:
        if len(block.data) < LEAST_SCAN_BYTES or self.width == 1:
            return None
        if (columns := scan(block, self.dialect.sep, may_be_numbers, self.notation)) is None:
            return None
        lines = np.arange(block.first_line, block.first_line + block.line_count)
        return Parsed(columns, lines, lines[:0], [], columns.numbers())

    def _by_arrow(self, block: Block) -> Parsed | None:
        names = list(map(str, range(self._full_width)))
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.py_buffer(block.data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(block.data) + 1, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=self.dialect.sep, newlines_in_values=True, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
            )
            columns = [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in table.columns]
            spare_is_blank = all(_is_blank(strings).all() for strings in columns[self.width :])
            if spare_is_blank and (self.width > 1 or not _is_blank(columns[0]).any()):
                lines = self._lines(block, columns)
                return None if lines is None else Parsed(columns[: self.width], lines, lines[:0], [])
        return None

    def _lines(self, block: Block, columns: list[pa.StringArray]) -> Ints | None:
        """Where each row starts; None unless all the block's lines are accounted for."""
        heights = np.ones(len(columns[0]), dtype=np.int64)
        if len(heights) < block.line_count and Cutter(self.dialect).has_only_whole_quotes(block.data):
            heights += sum(pc.count_substring(strings, "\n").to_numpy() for strings in columns)
        return block.first_line + np.cumsum(heights) - heights if heights.sum() == block.line_count else None

    def _slowly(self, block: Block) -> Parsed:
        text = list(split_lines(block.data.decode()))
        rows, lines, ragged_lines = [], [], []
        for line, end, cells in records(text, self.dialect, block.first_line):
            if end > line:
                self._check_quotes(text[line - block.first_line : end - block.first_line + 1], line)
            if len(cells) != self.width:
                if not any(map(str.strip, cells)):
                    continue
                if not self._fits(cells, line, block):
                    ragged_lines.append(line)
                    continue
                cells = (cells + [""] * self.width)[: self.width]
            rows.append(cells)
            lines.append(line)
        columns = [pa.array(cells, pa.string()) for cells in (zip(*rows, strict=True) if rows else [[]] * self.width)]
        return Parsed(columns, np.array(lines, np.int64), np.empty(0, np.int64), ragged_lines)

    def _check_quotes(self, lines: list[str], line: int) -> None:
        """Two stray quotes would swallow the rows between them without a word."""
        try:
            list(self.dialect.reader(lines, strict=True))
        except csv.Error:
            raise UserError(
                f'{self.label}, line {line}: a quote (") opens a cell that runs on into the next rows. '
                "Close it, or remove it."
            ) from None

    def _fits(self, cells: list[str], line: int, block: Block) -> bool:
        is_short, is_long = len(cells) < self.least_width, any(map(str.strip, cells[self.width :]))
        if not is_long and (not is_short or self.ragged == "pad"):
            return True
        if self.ragged == "skip":
            return False
        way_out = (
            "Put cells that hold the separator in quotes"
            if is_long
            else f"Give {option('ragged', 'pad')} to add blanks"
        )
        if block.is_last and (left := block.first_line + block.line_count - line) <= 10 and len(cells) < 3:
            way_out = f"Give {option('skip_footer')} if the last {'line is' if left == 1 else 'lines are'} not data"
        raise UserError(
            f"{self.label}, line {line}: the line has {counted(len(cells), 'cell')} and the table "
            f"{counted(self.width, 'column')}. {way_out}, or give {option('ragged', 'skip')} to leave such lines out."
        )


def _is_blank(strings: pa.StringArray) -> np.ndarray:
    return pc.binary_length(pc.utf8_trim_whitespace(strings)).to_numpy() == 0


def _without_empty_rows(parsed: Parsed) -> Parsed:
    """In a table of one column, an empty cell is a row with a missing value."""
    if len(parsed.columns) == 1:
        return parsed
    is_empty = np.ones(len(parsed.lines), dtype=bool)
    for is_blank in chain(map(np.isnan, parsed.numbers.values()), map(_is_blank, parsed.columns)):
        is_empty &= is_blank
        if not is_empty.any():
            return parsed
    kept = pa.array(~is_empty)
    columns = [strings.filter(kept) for strings in parsed.columns]
    return Parsed(columns, parsed.lines[~is_empty], parsed.lines[is_empty], parsed.ragged_lines)
