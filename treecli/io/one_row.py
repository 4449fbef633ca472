"""Encoding one row, given as a dict, with as little work as its cells allow."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from treecli.config.schema import Reading
from treecli.data.names import LevelIndex
from treecli.data.schema import Column, Schema
from treecli.io.cells import EXACT_WHOLE
from treecli.io.frames import NOTHING_KEPT, ROW_LABEL, header_of
from treecli.io.load import Batch, OneRow, load_batches, notation_of, roles_to_predict

NUMBER_TYPES = frozenset([float, int, np.float64, np.int64])
MOST_LAYOUTS = 64


class RowEncoder:
    """A number in a column of numbers, a known level and an expected blank need no reading. Any other cells are read
    as a table of one row, which also gives the warnings and the errors."""

    def __init__(self, schema: Schema, reading: Reading) -> None:
        self._schema, self._reading, self._notation = schema, reading, notation_of(reading, schema)
        self._levels = [LevelIndex(column.levels) if column.levels else None for column in schema.columns]
        self._takes_numbers = [self._is_plain_number(column) for column in schema.columns]
        self._positions = lru_cache(MOST_LAYOUTS)(self._find_positions)

    def __reduce__(self) -> tuple:
        return RowEncoder, (self._schema, self._reading)  # without what it has cached

    def _is_plain_number(self, column: Column) -> bool:
        return column.kind == "number" and column.unit != "%" and column.latest is None

    def _find_positions(self, keys: tuple) -> tuple[list[int], int | None]:
        """Of the features and of the offset."""
        roles = roles_to_predict(header_of(ROW_LABEL, keys, self._reading), self._schema)
        return roles.features, roles.special.get("offset")

    def _plain_value(self, at: int, cell: Any) -> float | None:
        if cell is None or (type(cell) is float and math.isnan(cell)):
            return math.nan if self._schema.columns[at].missing else None
        if (levels := self._levels[at]) and (type(cell) is str or (type(cell) is int and abs(cell) < EXACT_WHOLE)):
            label = str(cell).strip()
            is_blank = label in self._notation.blanks or cell in self._notation.missing_numbers
            return None if is_blank or not label else levels.get(label)
        return None

    def encode(self, row: Mapping[Any, Any]) -> Batch:
        schema = self._schema
        if schema.derived:
            (batch,) = load_batches(OneRow(row), schema, self._reading)
            return batch
        (positions, offset), cells, gaps = (
            self._positions(tuple(row)),
            list(row.values()),
            self._notation.missing_numbers,
        )
        values = [cells[position] for position in positions]
        others = {}
        for at, cell in enumerate(values):
            if self._takes_numbers[at] and type(cell) in NUMBER_TYPES and abs(cell) < EXACT_WHOLE and cell not in gaps:
                continue
            values[at] = self._plain_value(at, cell)
            if values[at] is None:
                others[at] = cell
        x = np.array(values, dtype=np.float64).reshape(-1, 1)
        if not others and offset is None:
            return Batch(x, None, NOTHING_KEPT)
        others = others or {0: cells[positions[0]]}  # a table needs a feature
        named = {schema.columns[at].name: cell for at, cell in others.items()}
        named |= {} if offset is None else {str(schema.offset): cells[offset]}
        (batch,) = load_batches(
            OneRow(named), replace(schema, columns=tuple(schema.columns[at] for at in others)), self._reading
        )
        x[list(others)] = batch.x
        return batch._replace(x=x)
