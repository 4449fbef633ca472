"""Data frames as CSV, JSON or a table for the terminal."""

import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, Literal

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treecli.output.text import printable, readable_number
from treecli.runtime.progress import note

Format = Literal["table", "csv", "json"]

ROWS_AT_A_TIME = 1 << 16
MOST_TERMINAL_ROWS = 1000
FORMULA = r"^\s*[=+\-@]|^[\t\r]"
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def _text(value: str) -> pa.Scalar:
    return pa.scalar(value, pa.large_string())


def _csv_cells(column: pd.Series, for_spreadsheet: bool) -> pa.Array:
    is_number = pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)
    cells = pa.array(column if is_number else column.astype("str"), from_pandas=True).cast(pa.large_string())
    cells = (cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells).fill_null("")
    if is_number:
        return cells
    if for_spreadsheet:
        is_formula = pc.and_not(pc.match_substring_regex(cells, FORMULA), pc.match_substring_regex(cells, NUMBER))
        cells = pc.if_else(is_formula, pc.binary_join_element_wise(_text("'"), cells, _text("")), cells)
    needs_quotes = pc.match_substring_regex(cells, '[",\r\n]')
    if not pc.any(needs_quotes).as_py():
        return cells
    quoted = pc.binary_join_element_wise(_text(""), pc.replace_substring(cells, '"', '""'), _text(""), _text('"'))
    return pc.if_else(needs_quotes, quoted, cells)


def csv_chunks(frames: Iterable[pd.DataFrame], for_spreadsheet: bool = False) -> Iterator[bytes]:
    """CSV at full precision, quoted only where it must be. (pyarrow's writer quotes all text, and pandas'
    is ten times slower.) For a spreadsheet, text that would run as a formula gets a leading apostrophe."""
    for index, frame in enumerate(frames):
        if index == 0:
            names = _csv_cells(pd.Series(frame.columns, dtype="str"), for_spreadsheet)
            yield (",".join(names.to_pylist()) + "\n").encode()
        for start in range(0, len(frame), ROWS_AT_A_TIME):
            rows = frame.iloc[start : start + ROWS_AT_A_TIME]
            cells = [_csv_cells(column, for_spreadsheet) for _, column in rows.items()]
            lines = pc.binary_join_element_wise(*cells, _text(","))
            joined = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), _text("\n"))
            yield joined[0].as_buffer().to_pybytes() + b"\n"


def json_bytes(value: Any) -> bytes:
    """JSON at full precision; NaN becomes null."""
    return msgspec.json.encode(value, enc_hook=lambda other: other.item() if hasattr(other, "item") else str(other))


def _json_chunks(frames: Iterable[pd.DataFrame]) -> Iterator[bytes]:
    opening = b"[\n"
    for frame in frames:
        if len(frame):
            yield opening + b",\n".join(map(json_bytes, frame.to_dict("records")))
            opening = b",\n"
    yield b"[]\n" if opening == b"[\n" else b"\n]\n"


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return readable_number(value)
    return "" if value is None or value is pd.NA else printable(str(value))


def _print_terminal_table(frame: pd.DataFrame) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, column in frame.items():
        is_number = pd.api.types.is_numeric_dtype(column)
        table.add_column(Text(_shown(name)), justify="right" if is_number else "left", no_wrap=True)
    for row in frame.itertuples(index=False):
        table.add_row(*(Text(_shown(value)) for value in row))
    # A wide table runs past the edge, since squeezing it would cut digits off.
    console = Console(width=1_000_000)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)  # padding would wrap too


def _first_rows(frames: Iterable[pd.DataFrame], most: int) -> pd.DataFrame:
    taken: list[pd.DataFrame] = []
    for frame in frames:
        taken.append(frame)
        if sum(map(len, taken)) > most:
            note(f"Showing the first {most:,} rows. For all of them, redirect the output or use --format csv.")
            break
    return pd.concat(taken).head(most)


def print_frames(frames: Iterable[pd.DataFrame], format: Format | None = None) -> None:
    """Print one table that comes in pieces. By default a terminal gets a table and a pipe gets CSV."""
    pieces = iter(frames)
    pieces = chain([next(pieces)], pieces)  # let a mistake surface before anything is printed
    on_terminal = sys.stdout.isatty()
    if format == "table" or (format is None and on_terminal):
        return _print_terminal_table(_first_rows(pieces, MOST_TERMINAL_ROWS if format is None else sys.maxsize))
    sys.stdout.flush()
    for chunk in _json_chunks(pieces) if format == "json" else csv_chunks(pieces):
        sys.stdout.buffer.write(printable(chunk.decode()).encode() if on_terminal else chunk)
        sys.stdout.buffer.flush()


def print_frame(frame: pd.DataFrame, format: Format | None = None) -> None:
    print_frames([frame], format)
