"""Reading delimited text: blocks are parsed on every thread, and joined into columns."""

import codecs
import threading
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from treecli.config.schema import Reading
from treecli.io.cells import Cells, Located, Numbers, Places, is_all_missing, join_text, spell_numbers
from treecli.io.csv.blocks import Block, Blocks, count_line_ends, drop_lines, too_long
from treecli.io.csv.header_footer import refuse_totals_row, refuse_units_row
from treecli.io.csv.layout import MAX_LINE_BYTES, NO_SEPARATOR, VALUE, Layout, find_layout
from treecli.io.csv.parse import Parsed, Parser, plain_numbers
from treecli.io.reader import MAX_CLASSES, Header, RawTable, ReadRequest, make_header
from treecli.io.sources import Opened, not_utf8, text_chunks
from treecli.io.values.notation import Notation
from treecli.io.values.numbers import decimal_shown_by
from treecli.runtime.errors import UserError, counted, listing
from treecli.runtime.limits import require_memory
from treecli.runtime.naming import option
from treecli.runtime.parallel import checkpoint, run_together, thread_count
from treecli.runtime.progress import warn

BLOCK_BYTES_PER_COLUMN = 1 << 13  # enough that the calls made for each column of a block cost little
MIN_BLOCK_BYTES = 4 << 20
MAX_BLOCK_BYTES = 32 << 20
BATCH_BYTES = 16 << 20
HEAD_BYTES = 1 << 19
HEAD_LINES = 25
SEPARATOR_NAMES = {"\t": "tabs", ";": "semicolons", " ": "spaces"}

Part: TypeAlias = np.ndarray | pa.DictionaryArray


class Piece(NamedTuple):
    """What is wanted of one block."""

    parts: dict[int, Part]
    rows: Parsed  # with only the kept columns
    last_row: list[str]  # of the whole file, if it ends here


def _head(chunks: Iterator[bytes], label: str) -> bytes:
    """Enough of the text to find its layout from, or all of it."""
    head = b""
    for chunk in chunks:
        head += chunk
        ends = count_line_ends(head)
        if len(head) > MAX_LINE_BYTES and not ends:
            raise too_long(f"{label}, line 1")
        if len(head) > MAX_LINE_BYTES or (len(head) >= HEAD_BYTES and ends >= HEAD_LINES):
            break
    return head.removeprefix(codecs.BOM_UTF8)


def _head_text(head: bytes, label: str, first_line: int) -> str:
    if len(head) >= HEAD_BYTES - len(codecs.BOM_UTF8):  # the last line may be cut short
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1 or None]
    if b"\0" in head[:4]:
        raise not_utf8(label)
    try:
        return head.decode()
    except UnicodeDecodeError as error:
        raise not_utf8(f"{label}, line {first_line + count_line_ends(head[: error.start])},") from None


def _header(layout: Layout, label: str, reading: Reading) -> Header:
    if layout.header_line is None:
        header = make_header(label, [str(number + 1) for number in range(len(layout.names))], False)
        hint = "It has no header, so its columns are named 1, 2, 3, …"
        if not reading.no_header:
            hint += (
                f" If line {layout.skipped_lines + 1} is a header, give {option('skip_rows', layout.skipped_lines)}."
            )
        return header._replace(is_headless=True, hint=hint)
    header = make_header(label, layout.names, reading.number_duplicates)
    if len(layout.names) == 1:
        return header._replace(hint=f"It was read as one column; {option('sep')} names the separator.")
    if any(map(VALUE.fullmatch, layout.names[:100])):
        return header._replace(
            hint=f"If line {layout.header_line} is data and not a header, give {option('no_header', True)}."
        )
    if layout.header_line > 1:
        return header._replace(
            hint=f"Line {layout.header_line} was taken as the header; {option('skip_rows')} moves it."
        )
    return header


class TextReader:
    def __init__(self, opened: Opened, reading: Reading, notation: Notation, expected: Sequence[str]) -> None:
        label, skipped = opened.label, reading.skip_rows or 0
        chunks = drop_lines(text_chunks(opened, reading.encoding), skipped)
        head = _head(chunks, label)
        self.layout = layout = find_layout(_head_text(head, label, skipped + 1), reading, label, expected)
        self.header, self.reading, self.notation = _header(layout, label, reading), reading, notation
        notation.file_decimal = decimal_shown_by(record.cells for record in layout.sample)
        notation.doubts_points = layout.dialect.sep == ";"
        self._parser = Parser(layout, label, reading.ragged, notation)
        self._block_bytes = min(max(MIN_BLOCK_BYTES, len(layout.names) * BLOCK_BYTES_PER_COLUMN), MAX_BLOCK_BYTES)
        body = drop_lines(chain([head], chunks), layout.skipped_lines - skipped)
        cutting = Blocks(label, layout.dialect, self._block_bytes, reading.skip_footer or 0)
        self._blocks = cutting.of(body, layout.skipped_lines + 1)
        self._empty_rows = self._ragged_rows = self._pending_empty = 0
        self._ragged_lines: list[int] = []

    def remarks(self) -> list[str]:
        sep, line = self.layout.dialect.sep, self.layout.header_line
        remarks = [] if sep in (",", NO_SEPARATOR) else [f"{SEPARATOR_NAMES.get(sep, repr(sep))} between cells"]
        if line != 1:
            remarks.append(f"the header on line {line}" if line else "no header (columns are named 1, 2, 3, …)")
        return remarks

    def tables(self, request: ReadRequest) -> Iterator[RawTable]:
        if not self.reading.units_row:
            refuse_units_row(self.layout, self.header, request.columns, self.notation)
        most = max(thread_count(), BATCH_BYTES // self._block_bytes) if request.streaming else None
        start = 0
        while pieces := self._pieces(request, most):
            table = self._join(pieces, request, start)
            start += len(table.rows)
            if pieces[-1].last_row and self.reading.skip_footer is None:
                refuse_totals_row(table, pieces[-1].last_row, self.notation)
            yield table
        self._report(request)

    def _pieces(self, request: ReadRequest, most: int | None) -> list[Piece]:
        """Threads take turns to cut a block, so that reading and unpacking overlap with parsing."""
        blocks, turn = enumerate(islice(self._blocks, most)), threading.Lock()
        pieces: dict[int, Piece] = {}
        errors: dict[float, UserError] = {}

        def work(member: int, size: int) -> None:
            while not errors:
                checkpoint()
                index: float = np.inf
                try:
                    with turn:
                        index, block = next(blocks, (np.inf, None))
                    if block is None:
                        return
                    pieces[int(index)] = self._piece(block, request)
                except UserError as error:
                    errors[index] = error

        run_together(work, thread_count())
        if errors:
            raise errors[min(errors)]  # the first in the file, whichever thread found it
        return [pieces[index] for index in range(len(pieces))]

    def _piece(self, block: Block, request: ReadRequest) -> Piece:
        may_be_numbers = np.zeros(len(self.header.names), dtype=bool)
        may_be_numbers[list(set(request.columns) - request.as_text)] = True
        parsed = self._parser.parse(block, may_be_numbers)
        if not request.streaming:
            size = 8 * len(request.columns) * (block.first_line + len(parsed.lines))
            require_memory(size, f"Holding {self.header.label}", f"Use fewer rows, or fewer {option('features')}.")
        parts = {position: self._part(parsed, position, request) for position in request.columns}
        kept = Parsed(
            [parsed.columns[at] for at in request.keep], parsed.lines, parsed.empty_lines, parsed.ragged_lines
        )
        return Piece(parts, kept, self._parser.last_row(parsed) if block.is_last else [])

    def _part(self, parsed: Parsed, position: int, request: ReadRequest) -> Part:
        scanned = parsed.numbers.get(position)
        if position == request.target:
            head = (parsed.columns[position] if scanned is None else pa.array(scanned))[: 2 * MAX_CLASSES]
            if len(head.unique()) <= MAX_CLASSES:
                return parsed.columns[position].dictionary_encode()
        if scanned is not None:  # the target outlives the features, and a view would hold on to their memory
            return scanned.copy() if position == request.target else scanned
        strings = parsed.columns[position]
        if position in request.as_text:
            return strings.dictionary_encode()
        numbers = plain_numbers(strings, self.notation)
        # A stretch of nothing but NA may belong to a category.
        return strings.dictionary_encode() if numbers is None or is_all_missing(numbers) else numbers

    def _join(self, pieces: list[Piece], request: ReadRequest, start: int) -> RawTable:
        places = Places(self.header.label, "line", np.concatenate([piece.rows.lines for piece in pieces]))
        cells = {
            position: self._cells(Located(self.header.names[position], places), [p.parts.pop(position) for p in pieces])
            for position in request.columns
        }
        kept = {
            self.header.names[position]: pd.array(pa.chunked_array([p.rows.columns[at] for p in pieces]), dtype="str")
            for at, position in enumerate(request.keep)
        }
        for piece in pieces:
            self._count_passed_over(piece.rows)
        stop = start + len(places.numbers)
        return RawTable(cells, places, np.arange(start, stop), pd.DataFrame(kept, index=pd.RangeIndex(start, stop)))

    def _cells(self, column: Located, parts: list[Part]) -> Cells:
        notation = self.notation
        if any(isinstance(part, np.ndarray) for part in parts):
            read = (p if isinstance(p, np.ndarray) else plain_numbers(p.dictionary_decode(), notation) for p in parts)
            numbers = [notation.without_missing(part) for part in read if part is not None]
            if len(numbers) == len(parts):
                return Numbers(column.name, column.places, numbers)
        words = [
            spell_numbers(part, decimal=notation.decimal) if isinstance(part, np.ndarray) else part for part in parts
        ]
        return join_text(column, words, notation.blanks)

    def _count_passed_over(self, rows: Parsed) -> None:
        """Empty rows count only once a full one follows them."""
        if len(rows.lines):
            above = int(np.count_nonzero(rows.empty_lines < rows.lines[-1]))
            self._empty_rows += self._pending_empty + above
            self._pending_empty = -above
        self._pending_empty += len(rows.empty_lines)
        self._ragged_rows += len(rows.ragged_lines)
        self._ragged_lines = (self._ragged_lines + rows.ragged_lines)[:5]

    def _report(self, request: ReadRequest) -> None:
        label = self.header.label
        if self._ragged_rows:
            first = listing(map(str, self._ragged_lines)) + ", …" * (self._ragged_rows > len(self._ragged_lines))
            warn(f"Skipped {counted(self._ragged_rows, 'line')} of the wrong length in {label}: {first}.")
        if self._empty_rows and request.streaming:
            warn(f"Skipped {counted(self._empty_rows, 'empty row')} in {label}; they get no result.")
