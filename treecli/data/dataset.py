"""Labelled rows as numbers: what families fit and metrics score."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

import numpy as np

from treecli.data.schema import Schema
from treecli.runtime.arrays import Floats, Ints

Derived = TypeVar("Derived")


@dataclass(frozen=True)
class Dataset:
    """Arrays are C-contiguous and writable (so that kernels see one signature), but never written to."""

    schema: Schema
    x: Floats  # [column, row]; see Column for the encoding; may hold ±inf
    y: Floats  # finite: the transformed target, or the class's position
    weight: Floats  # positive; all ones without a weight column
    row: Ints  # each row's position in its source, counted from 0
    offset: Floats | None = None
    group: Ints | None = None
    time: Floats | None = None
    fold: Ints | None = None
    _derived: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.y)

    def offset_or_zeros(self) -> Floats:
        return np.zeros(len(self)) if self.offset is None else self.offset

    def class_shares(self) -> Floats:
        """[class]: its share of the rows' weight."""
        return np.bincount(self.y.astype(np.int64), self.weight, self.schema.class_count) / self.weight.sum()

    def take(self, rows: Ints) -> "Dataset":
        arrays = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        taken: dict[str, Any] = {
            name: array.take(rows, axis=-1) for name, array in arrays.items() if isinstance(array, np.ndarray)
        }
        return replace(self, **taken)

    def keep_columns(self, columns: list[int]) -> "Dataset":
        schema = replace(self.schema, columns=tuple(self.schema.columns[column] for column in columns))
        return replace(self, schema=schema, x=self.x[columns])

    def derived(self, key: Hashable, compute: Callable[[], Derived]) -> Derived:
        """Something computed once from these rows, such as their bins, for all the trials that need it."""
        if key not in self._derived:
            self._derived[key] = compute()
        return self._derived[key]

    def row_hashes(self) -> np.ndarray:
        """A 64-bit hash of each row's features and target."""
        return self.derived("row hashes", self._hash_rows)

    def _hash_rows(self) -> np.ndarray:
        hashes = np.zeros(len(self), dtype=np.uint64)
        for values in (*self.x, self.y):
            hashes ^= values.view(np.uint64)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
            hashes ^= hashes >> np.uint64(32)
        return hashes

    def fingerprint(self) -> int:
        """Tells whether two tables hold the same rows, in any order."""
        return int(self.row_hashes().sum() >> np.uint64(11))  # 53 bits suit any JSON reader
