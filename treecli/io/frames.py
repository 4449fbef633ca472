"""Reading sources that have types of their own: data frames, dicts of one row and Parquet files."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from treecli.config.schema import Reading
from treecli.data.names import tidy
from treecli.io.cells import Cells, Located, Numbers, Places, join_text
from treecli.io.reader import Header, RawTable, ReadRequest, make_header
from treecli.io.sources import Opened, reading_errors
from treecli.io.values.notation import Notation
from treecli.runtime.errors import UserError
from treecli.runtime.limits import require_memory
from treecli.runtime.naming import option

BATCH_CELLS = 1 << 22
FRAME_LABEL, ROW_LABEL = "the data frame", "the dict"
NOTHING_KEPT = pd.DataFrame()


def _as_arrow(series: pd.Series | list) -> pa.Array | pa.ChunkedArray:
    """Objects of mixed types are read as they would be from a CSV file."""
    if isinstance(series, pd.Series) and isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    with suppress(pa.ArrowException, OverflowError, UnicodeError):
        array = pa.array(series, from_pandas=True)
        if not isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
            return array
    spelled = [
        b"" if is_missing else str(cell).encode(errors="replace")
        for cell, is_missing in zip(series, pd.isna(series), strict=True)
    ]
    return pa.array(spelled, pa.large_string())


def _elapsed(array: pa.Array, unit: str) -> np.ndarray:
    """Durations, or moments since 1970, as a number of days, hours or seconds."""
    values = array.to_numpy(zero_copy_only=False)
    elapsed = values - np.datetime64(0, "D") if values.dtype.kind == "M" else values
    return elapsed / np.timedelta64(1, unit)  # type: ignore[call-overload]


def _numbers(column: Located, array: pa.Array) -> Numbers | None:
    types, kind = pa.types, array.type
    if types.is_timestamp(kind) or types.is_date(kind):
        return Numbers(column.name, column.places, [_elapsed(array, "D")], "date")
    if types.is_time(kind):
        ticks = array.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.duration("ns"))
        return Numbers(column.name, column.places, [_elapsed(ticks, "h")], "time")
    if types.is_duration(kind):
        return Numbers(column.name, column.places, [_elapsed(array, "h")], "time")
    if types.is_decimal(kind):
        array = array.cast(pa.string()).cast(pa.float64())  # the direct cast does not round correctly
    elif not (types.is_integer(kind) or types.is_floating(kind) or types.is_null(kind)):
        return None
    values = array.cast(pa.float64()) if types.is_null(kind) else array
    return Numbers(column.name, column.places, [values.to_numpy(zero_copy_only=False)])


def _arrow_cells(column: Located, array: pa.Array | pa.ChunkedArray, notation: Notation) -> Cells:
    if pa.types.is_dictionary(array.type):
        return replace(_arrow_cells(column, array.cast(array.type.value_type), notation).as_text(), is_category=True)
    if pa.types.is_string(array.type):
        array = array.cast(pa.large_string())
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    if (numbers := _numbers(column, array)) is not None:
        return (
            replace(numbers, parts=[notation.without_missing(numbers.parts[0])])
            if numbers.kind == "number"
            else numbers
        )
    is_string = pa.types.is_large_string(array.type)
    if pa.types.is_boolean(array.type):
        array = pc.if_else(array, "True", "False")
    try:
        words = array.cast(pa.large_string()).fill_null("")
    except pa.ArrowException:
        raise UserError(
            f"Column {column.name!r} of {column.places.label} holds {array.type} values, which are not numbers, "
            f"dates or text. Leave it out with {option('drop')}."
        ) from None
    return replace(join_text(column, [words.dictionary_encode()], notation.blanks), is_string=is_string)


def _stretch(request: ReadRequest) -> int:
    return max(1, BATCH_CELLS // max(1, len(request.columns) + len(request.keep)))


def header_of(label: str, names: Iterable[Any], reading: Reading) -> Header:
    return make_header(label, [tidy(str(name)) for name in names], reading.number_duplicates)


class RowReader:
    def __init__(self, row: Mapping[Any, Any], reading: Reading, notation: Notation) -> None:
        self._cells, self.notation, self.header = list(row.values()), notation, header_of(ROW_LABEL, row, reading)

    def remarks(self) -> list[str]:
        return []

    def tables(self, request: ReadRequest) -> Iterator[RawTable]:
        places, names = Places(ROW_LABEL, "row", np.ones(1, dtype=np.int64)), self.header.names
        cells = {
            at: _arrow_cells(Located(names[at], places), _as_arrow([self._cells[at]]), self.notation)
            for at in request.columns
        }
        yield RawTable(cells, places, np.zeros(1, dtype=np.int64), NOTHING_KEPT)


class FrameReader:
    def __init__(self, frame: pd.DataFrame, reading: Reading, notation: Notation) -> None:
        self.frame, self.notation = frame, notation
        self.header = header_of(FRAME_LABEL, frame.columns, reading)

    def remarks(self) -> list[str]:
        return []

    def tables(self, request: ReadRequest) -> Iterator[RawTable]:
        count = max(1, len(self.frame))
        step = _stretch(request) if request.streaming else count
        for start in range(0, count, step):
            frame = self.frame.iloc[start : start + step]
            places = Places(FRAME_LABEL, "row", frame.index)
            series = [series for _, series in frame.items()]
            cells = {at: self._cells(Located(self.header.names[at], places), series[at]) for at in request.columns}
            yield RawTable(cells, places, np.arange(start, start + len(frame)), frame.iloc[:, list(request.keep)])

    def _cells(self, column: Located, series: pd.Series) -> Cells:
        if isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiu":
            return Numbers(column.name, column.places, [self.notation.without_missing(series.to_numpy())])
        return _arrow_cells(column, _as_arrow(series), self.notation)


class ParquetReader:
    def __init__(self, opened: Opened, reading: Reading, notation: Notation) -> None:
        self.notation = notation
        with reading_errors(opened.label):
            self._file = import_module("pyarrow.parquet").ParquetFile(
                opened.stream, buffer_size=1 << 16, pre_buffer=False
            )
            # pandas saves an index without a name under one of these.
            self._fields = [name for name in self._file.schema_arrow.names if not name.startswith("__index_level_")]
        self.header = make_header(opened.label, list(map(tidy, self._fields)), reading.number_duplicates)

    def remarks(self) -> list[str]:
        return []

    def _stretches(self, request: ReadRequest) -> Iterator[pa.Table | pa.RecordBatch]:
        names = list(dict.fromkeys(self._fields[position] for position in (*request.columns, *request.keep)))
        with reading_errors(self.header.label):
            if request.streaming and self._file.metadata.num_rows:
                yield from self._file.iter_batches(_stretch(request), columns=names, use_threads=False)
                return
            size = 8 * len(names) * self._file.metadata.num_rows
            require_memory(size, f"Holding {self.header.label}", f"Use fewer rows, or fewer {option('features')}.")
            yield self._file.read(names, use_threads=False)

    def _column(self, stretch: pa.Table | pa.RecordBatch, position: int) -> pa.Array | pa.ChunkedArray:
        name = self._fields[position]
        namesakes = stretch.schema.get_all_field_indices(name)
        return stretch.column(namesakes[self._fields[:position].count(name) if len(namesakes) > 1 else 0])

    def tables(self, request: ReadRequest) -> Iterator[RawTable]:
        start, names = 0, self.header.names
        for stretch in self._stretches(request):
            rows = np.arange(start, start + len(stretch))
            places = Places(self.header.label, "row", rows + 1)
            cells = {
                at: _arrow_cells(Located(names[at], places), self._column(stretch, at), self.notation)
                for at in request.columns
            }
            kept = {names[at]: pd.arrays.ArrowExtensionArray(self._column(stretch, at)) for at in request.keep}
            start += len(stretch)
            del stretch
            yield RawTable(cells, places, rows, pd.DataFrame(kept, index=pd.RangeIndex(start - len(rows), start)))
