"""The parts of a date that come round again: the hour, the weekday, the day of the year and so on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from treecli.data.schema import Column
from treecli.data.texts import Texts
from treecli.features.stage import Transformer
from treecli.runtime.arrays import Floats
from treecli.runtime.records import require, stored

Part = Literal["minute", "hour", "weekday", "day", "month", "day_of_year", "year"]

MILLISECONDS = 86_400_000  # in a day
FIRST_DAY, LAST_DAY = -719_162, 2_932_896  # of the years 1 to 9999
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
THURSDAY = 3  # 1970 began on one
LEVELS = {"weekday": WEEKDAYS, "hour": tuple(map(str, range(24))), "month": tuple(map(str, range(1, 13)))}
# The days that a column must span for a part to have come round. Before that it is the date itself under another name.
LEAST_SPAN: dict[Part, float] = {
    "minute": 2 / 24,
    "hour": 1.5,
    "weekday": 10,
    "day": 60,
    "month": 400,
    "day_of_year": 400,
    "year": 400,
}


def calendar_part(part: Part, days: Floats) -> Floats:
    """Of days since 1970, to the nearest millisecond. Monday is 0; days and months count from 1."""
    is_known = (days >= FIRST_DAY) & (days < LAST_DAY + 1)
    whole_days, clock = np.divmod(np.rint(np.where(is_known, days, 0) * MILLISECONDS).astype(np.int64), MILLISECONDS)
    date = whole_days.astype("datetime64[D]")
    match part:
        case "minute":
            values = clock // 60_000 % 60
        case "hour":
            values = clock // 3_600_000
        case "weekday":
            values = (whole_days + THURSDAY) % 7
        case "day":
            values = (date - date.astype("datetime64[M]")).astype(np.int64) + 1
        case "month":
            values = date.astype("datetime64[M]").astype(np.int64) % 12 + 1
        case "day_of_year":
            values = (date - date.astype("datetime64[Y]")).astype(np.int64) + 1
        case "year":
            values = date.astype("datetime64[Y]").astype(np.int64) + 1970
    return np.where(is_known, values, np.nan)


@stored("calendar", "inputs credits part is_category")
@dataclass(frozen=True, eq=False)
class CalendarPart(Transformer):
    kind = "calendar"

    part: Part
    is_category: bool  # then its values are positions in LEVELS

    def columns(self, inputs: Sequence[Column]) -> list[Column]:
        name, missing = f"{self.part}({inputs[0].name})", inputs[0].missing
        if self.is_category:
            return [Column(name, "category", LEVELS[self.part], missing=missing)]
        return [Column(name, whole=True, missing=missing, is_count=True)]

    def transform(self, inputs: Sequence[Floats], texts: Texts | None) -> Floats:
        values = calendar_part(self.part, inputs[0])
        return (values - 1 if self.is_category and self.part == "month" else values)[None]

    def check(self, inputs: Sequence[Column]) -> None:
        require([column.kind for column in inputs] == ["date"], "the calendar's columns")
        require(self.part in LEVELS or not self.is_category, "the calendar's parts")


def calendar_parts(column: int, days: Floats, for_lines: bool) -> list[CalendarPart]:
    """Those that vary in these rows. Straight lines cannot follow a cycle, so they get levels or nothing."""
    known = days[np.isfinite(days)]
    span = np.ptp(known) if len(known) else 0
    return [
        CalendarPart((column,), (1.0,), part, part == "weekday" or for_lines)
        for part in get_args(Part)
        if span >= LEAST_SPAN[part] and (part in LEVELS or not for_lines) and np.ptp(calendar_part(part, known)) > 0
    ]
