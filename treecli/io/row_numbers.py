"""Telling a row number from a measurement by its values. Where a file is sorted, it would give the target away."""

import re
from collections.abc import Mapping

import numpy as np

from treecli.data.schema import Column
from treecli.io.cells import Numbers
from treecli.io.chronology import YEARS, is_date_stamp
from treecli.runtime.arrays import Floats

ID_NAME = re.compile(r"(?i:(.*[\W_])?id|index|row[\W_]?(names?|number)|unnamed: 0|column 1)|.*[a-z]I[dD]")
LEAST_ID_ROWS = 10
HEAD_ROWS = 1 << 14
MOST_BLANKS = 0.1  # as a share of the rows
MOST_COPIES = 5  # of the average row
LONGEST_SHORT_CYCLE, DAYS_IN_YEAR = 60, (365, 366)
LARGEST_SETTING = 200  # an experiment may try each age or temperature once, in any order
EXPECTED_TIES = 7  # measurements that should tie so often all differ less than once in 1,000 tables


def _starts_like_a_count(cells: Numbers, y: Floats) -> bool:
    """The first rows rule out most columns at little cost."""
    head = cells.parts[0][:HEAD_ROWS]
    if (np.floor(head) < head).any():
        return False
    return bool(2 * np.count_nonzero(head[1:] == head[:-1] + 1) > len(head)) or _repeats_only_in_copies(head, [], y)


def _could_number_rows(cells: Numbers) -> bool:
    """Whether the values are whole, mostly distinct, and either named as an id or too dense to differ by chance."""
    values = cells.values()
    is_known = np.isfinite(values)
    if is_known.mean() < 1 - MOST_BLANKS:
        return False
    values = values[is_known]
    span = float(values.max()) - float(values.min()) + 1
    is_named = ID_NAME.fullmatch(cells.name)
    if MOST_COPIES * span < len(values) or not (is_named or span <= len(values) ** 2):  # spares a sort
        return False
    distinct = np.unique(values)
    count = len(distinct)
    if count < max(LEAST_ID_ROWS, len(values) / MOST_COPIES) or (np.floor(distinct) < distinct).any():
        return False
    is_dense = span == count or count**2 / (2 * span) > EXPECTED_TIES
    is_calendar = (distinct[0] >= YEARS[0] and distinct[-1] <= YEARS[1]) or is_date_stamp(distinct)
    is_in_order = (np.diff(values) >= 0).all() or (np.diff(values) <= 0).all()
    is_setting = distinct[0] > 1 and distinct[-1] < LARGEST_SETTING and not is_in_order
    return bool(is_named or (is_dense and not is_calendar and not is_setting))


def _repeats_only_in_copies(values: Floats, others: list[Numbers], y: Floats) -> bool:
    order = np.argsort(values)
    ties = np.flatnonzero(values[order[1:]] == values[order[:-1]])
    if not len(ties):
        return True

    def agrees(column: Floats) -> bool:
        return np.array_equal(column[order[ties]], column[order[ties + 1]], equal_nan=True)

    return agrees(y) and all(agrees(cells.values()) for cells in others)


def _counts_joined_files(values: Floats, name: str) -> bool:
    """Whether the count starts again, as where files were joined. Cycles and series of one length count time."""
    starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 1)
    if values[0] not in (0, 1) or (values[starts] != values[0]).any():
        return False
    lengths = np.diff(starts, append=len(values))
    is_cycle = lengths.max() <= LONGEST_SHORT_CYCLE or lengths.max() in DAYS_IN_YEAR
    return not is_cycle and bool(ID_NAME.fullmatch(name) or lengths.min() < lengths.max())


def find_row_numbers(features: Mapping[int, tuple[Column, Numbers]], listed: frozenset[int], y: Floats) -> list[int]:
    """The features that only number the rows, by position. Some feature is always left."""
    candidates = [
        position
        for position, (column, cells) in features.items()
        if position not in listed and column.kind == "number" and not column.unit
        if _starts_like_a_count(cells, y) and _could_number_rows(cells)
    ]
    # A table with copies may have been numbered both before and after they were made.
    others = [cells for position, (_, cells) in features.items() if position not in candidates]
    found = []
    for position in candidates:
        column, cells = features[position]
        if _repeats_only_in_copies(values := cells.values(), others, y) or _counts_joined_files(values, column.name):
            found.append(position)
    if len(found) < len(features):
        return found
    named = [position for position in found if ID_NAME.fullmatch(features[position][0].name)]
    return named if len(named) < len(features) else []
