"""Labelled rows as numbers: what families fit and metrics score."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, fields, replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from treecli.data.hashing import hash_values, mix_in
from treecli.data.schema import Schema
from treecli.data.texts import Texts, text_keys
from treecli.runtime.arrays import Floats, Ints, Words

Derived = TypeVar("Derived")

OF_VALUES_ALONE = ("row hashes", "originals")  # what is derived without regard to groups


@dataclass(frozen=True)
class Dataset:
    """Arrays are C-contiguous and writable (so that kernels see one signature), but never written to."""

    schema: Schema
    x: Floats  # [column, row]; see Column for the encoding; may hold ±inf
    y: Floats  # finite: the transformed target, or the class's position
    weight: Floats  # positive; all ones without a weight column
    row: Ints  # each row's position in its source, counted from 0
    offset: Floats | None = None
    group: Ints | None = None  # rows that no split may part: those of one group, and copies
    time: Floats | None = None
    fold: Ints | None = None
    texts: Texts | None = None  # behind the cells of `x` that stand for text
    sources: Floats | None = None  # [source, row]: the values of `schema.sources`; NaN for one that was not needed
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

    def with_groups(self, group: Ints) -> "Dataset":
        grouped = replace(self, group=group)
        grouped._derived.update({key: self._derived[key] for key in OF_VALUES_ALONE if key in self._derived})
        return grouped

    def compared_columns(self) -> list[tuple[Floats, bool]]:
        """The features and the target in its own units, each with whether it is compared in double precision.
        Free text is compared by its hash."""
        target, doubles = self.schema.target, set(self.schema.doubles or ())
        features = [
            (text_keys(values).astype(np.float64), True) if column.kind == "text" else (values, column.name in doubles)
            for column, values in zip(self.schema.columns, self.x, strict=True)
        ]
        return [*features, (target.untransform(self.y), target.name in doubles)]

    def row_hashes(self) -> Words:
        """A 64-bit hash of each row's features and target, by which the schema's model knows its rows."""
        if self.schema.doubles is None:
            return self.bitwise_hashes()
        return self.derived("row hashes", lambda: hash_values(self.compared_columns()))

    def bitwise_hashes(self) -> Words:
        """Hashes that change with any bit of a row."""
        return self.derived(
            "bitwise hashes",
            lambda: reduce(mix_in, (*self.x.view(np.uint64), self.y.view(np.uint64)), np.zeros(len(self), np.uint64)),
        )

    def fingerprint(self) -> int:
        """Tells whether two tables hold the same rows, in any order."""
        return int(self.row_hashes().sum() >> np.uint64(11))  # 53 bits suit any JSON reader
