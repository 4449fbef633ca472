"""What a table shows of time: columns that hold dates, rows in their order, and groups that recur."""

import re
from collections.abc import Sequence

import numpy as np

from treecli.data.schema import Column
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.naming import option
from treecli.runtime.progress import warn

YEARS = (1500, 2200)
YEAR_NAME = re.compile(r"(?i:(.*[\W_])?(year|yr))|.*[a-z]Year")
STAMP_FIELDS = ((1, 12), (1, 31), (0, 24), (0, 59), (0, 59))  # two digits each, after the year
LEAST_ORDERED_ROWS = 20
LEAST_YEARS = 5  # fewer are more often the waves of a study than a series
ORDERED_SHARE = 0.95  # of the steps between dates: those that go forward, or start a series again
FORWARD_SHARE = 0.7
REGULAR_SHARE, STEP_SLACK = 0.75, 0.12  # working days and months are regular too


def is_date_stamp(values: Floats) -> bool:
    """Whether finite whole numbers all read as yyyymm, yyyymmdd, or so on down to the second."""
    fields, odd = divmod(len(f"{values[0]:.0f}") - 4, 2)
    if odd or not 1 <= fields <= len(STAMP_FIELDS):
        return False
    for least, most in reversed(STAMP_FIELDS[:fields]):
        values, field = np.divmod(values, 100)
        if field.min() < least or field.max() > most:
            return False
    return bool(values.min() >= YEARS[0] and values.max() <= YEARS[1])


def latest_moment(column: Column, values: Floats, is_time_column: bool) -> float | None:
    """The last value of a column that tells when: of dates, or of whole numbers that are years or read as dates."""
    is_dated = is_time_column or column.kind == "date"
    if column.levels or not (is_dated or (column.whole and not values[0] < YEARS[0])):
        return None
    known = values[np.isfinite(values)]
    if not len(known):
        return None
    is_year = YEAR_NAME.fullmatch(column.name) and known.min() >= YEARS[0] and known.max() <= YEARS[1]
    return float(known.max()) if is_dated or is_year or is_date_stamp(known) else None


def _is_rising(values: Floats) -> bool:
    steps = np.diff(values)
    moves, forward = np.count_nonzero(steps), np.count_nonzero(steps > 0)
    restarts = np.count_nonzero((steps < 0) & (values[1:] == values.min()))
    return bool(moves >= 2 and forward >= FORWARD_SHARE * moves and forward + restarts >= ORDERED_SHARE * moves)


def _is_ordered(column: Column, values: Floats) -> bool:
    known = values[np.isfinite(values)]
    if len(known) < LEAST_ORDERED_ROWS or not (_is_rising(known) or _is_rising(-known)):
        return False
    return column.kind == "date" or len(np.unique(known)) >= LEAST_YEARS


def ordering_column(columns: Sequence[Column], x: Floats) -> int | None:
    """The column of moments that the rows are in the order of, if any."""
    ordered = [at for at, column in enumerate(columns) if column.latest is not None and _is_ordered(column, x[at])]
    return min(ordered, key=lambda at: columns[at].kind != "date", default=None)


def is_series(column: Column, values: Floats) -> bool:
    """Whether dates come at regular steps, as readings do. Birthdays and hiring dates do not."""
    steps = np.diff(np.unique(values[np.isfinite(values)]))
    is_usual = np.abs(steps / np.median(steps) - 1) < STEP_SLACK
    return column.kind == "date" and bool(is_usual.mean() >= REGULAR_SHARE)


def offer_time(name: str) -> None:
    warn(
        f"The rows are in the order of {name!r}, but are held out at random, so the error on later rows may be "
        f"much larger. {option('time', quoted=repr(name))} measures that."
    )


def groups_recur(group: Ints, time: Floats) -> bool:
    """Whether most of the later rows belong to groups that the earlier half has seen, as in weekly sales by store."""
    is_earlier = (time <= np.median(time)) & (time < time.max())
    return bool(np.isin(group[~is_earlier], group[is_earlier]).mean() > 0.5)
