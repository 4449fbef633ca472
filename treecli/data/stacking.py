"""Copying columns into one matrix, without the table ever being in memory twice."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from treecli.data.cells import Numbers
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.executor import run_parallel

Item = TypeVar("Item")
Result = TypeVar("Result")

CELLS_WORTH_THREADS = 1 << 18
COLUMN_GROUPS = 16


def _each(work: Callable[[Item], Result], items: Sequence[Item], x: Floats) -> list[Result]:
    return run_parallel(work, items) if x.size >= CELLS_WORTH_THREADS else list(map(work, items))


def stack(columns: list[Numbers], rows: int) -> Floats:
    """[column, row]. The columns are emptied; parts from one block, which share its memory, go together."""
    x = np.empty((len(columns), rows))
    groups: dict[tuple[int, int], list[tuple[Floats, np.ndarray]]] = defaultdict(list)
    for position, column in enumerate(columns):
        start = 0
        for part in column.parts:
            key = (start, 0) if len(column.parts) > 1 else (rows, position % COLUMN_GROUPS)
            groups[key].append((x[position, start : start + len(part)], part))
            start += len(part)
        column.parts.clear()

    def copy(key: tuple[int, int]) -> None:
        group = groups[key]
        while group:
            np.copyto(*group.pop())

    _each(copy, sorted(groups), x)
    return x


def missing_counts(x: Floats) -> Ints:
    def count(start: int) -> list[int]:
        return [int(np.count_nonzero(np.isnan(values))) for values in x[start : start + step]]

    step = 1 + len(x) // COLUMN_GROUPS
    return np.concatenate(_each(count, range(0, len(x), step), x))


def are_whole(x: Floats) -> list[bool]:
    """Which columns hold only whole numbers. Most that do not show it in their first rows."""
    is_hopeful = np.count_nonzero(np.floor(x[:, :100]) < x[:, :100], axis=1) == 0
    return _each(lambda at: bool(is_hopeful[at] and not (np.floor(x[at]) < x[at]).any()), range(len(x)), x)
