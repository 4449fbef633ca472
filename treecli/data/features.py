"""What each training column becomes: a feature of some kind, or nothing."""

import re
from typing import NamedTuple

import numpy as np

from treecli.data.cells import Cells, Numbers, Text, quoted
from treecli.data.kinds import read_values
from treecli.data.levels import case_twins, find_levels, is_word
from treecli.data.notation import NOT_AVAILABLE, Notation
from treecli.data.schema import Column
from treecli.runtime.progress import warn

EMPTY = "it has no values"
IDENTIFIER = "it looks like an identifier"
ID_NAME = re.compile(r"(?i:(.*[\W_])?id|index|row[\W_]?(names?|number)|unnamed: 0|column 1)|.*[a-z]I[dD]")
LEAST_ID_ROWS = 10
COMMON_SHARE = 0.05


class Feature(NamedTuple):
    column: Column
    cells: Numbers  # encoded


class Wishes(NamedTuple):
    """What the user has said of a column."""

    is_listed: bool  # by --features or --categorical, so it is never left out
    is_category: bool
    label_case: str | None


def _is_row_number(cells: Numbers) -> bool:
    if cells.kind != "number" or not ID_NAME.fullmatch(cells.name):
        return False
    values = cells.values()
    return len(values) >= LEAST_ID_ROWS and (np.floor(values) == values).all() and len(np.unique(values)) == len(values)


def _is_mostly_unique(text: Text) -> bool:
    """If most rows have a label of their own, most new rows will have one that was never seen."""
    blank = text.distinct.index("").as_py()
    counts = np.delete(text.counts, blank) if blank >= 0 else text.counts
    rows, singles = counts.sum(), np.count_nonzero(counts == 1)
    if singles == rows:
        return bool(rows >= LEAST_ID_ROWS)
    has_common = counts.max() >= max(LEAST_ID_ROWS, COMMON_SHARE * rows)
    return bool(singles >= 2 * LEAST_ID_ROWS and 2 * singles > rows and not has_common)


def _category(text: Text, label_case: str | None) -> Feature:
    twins = [] if label_case == "keep" else case_twins(text)
    if label_case is None and (twins := [labels for labels in twins if is_word(labels[0])]):
        others = f", and {len(twins) - 1:,} more like it" * (len(twins) > 1)
        warn(
            f"In {text.name!r}, {quoted(twins[0][1])} is read as {quoted(twins[0][0])}{others}. "
            "--label-case keep tells them apart."
        )
    levels = find_levels(text, twins)
    column = Column(text.name, "category" if levels.names else "number", levels.names)
    return Feature(column, Numbers(text.name, text.places, [levels.codes[text.codes]]))


def make_feature(cells: Cells, wishes: Wishes, notation: Notation) -> Feature | str:
    """The column as a feature, or the reason why it is left out."""
    if wishes.is_category:
        return _category(cells.as_text(), wishes.label_case)
    unit = ""
    if isinstance(cells, Text) and not cells.is_category:
        way_out = f", or --categorical {quoted(cells.name)} if the column holds labels"
        if attempt := read_values(cells, notation, way_out):
            cells, unit = attempt.numbers(), attempt.unit
    if isinstance(cells, Text):
        if not wishes.is_listed and all(word.casefold() in NOT_AVAILABLE for word in cells.sample(10) if word):
            return EMPTY
        if not wishes.is_listed and _is_mostly_unique(cells):
            return IDENTIFIER
        feature = _category(cells, wishes.label_case)
    elif not wishes.is_listed and _is_row_number(cells):
        return IDENTIFIER
    else:
        feature = Feature(Column(cells.name, cells.kind, unit=unit), cells)
    return EMPTY if not wishes.is_listed and feature.cells.is_empty() else feature
