"""Dates under a model that knows their cycles: points that stay in step with those, and moving a date within one."""

import numpy as np

from treecli.data.schema import Column
from treecli.features.calendar import LEVELS, MILLISECONDS, Part, calendar_part
from treecli.runtime.arrays import Floats

HOUR, DAY, WEEK = MILLISECONDS // 24, MILLISECONDS, 7 * MILLISECONDS
FEWEST_CYCLES = 8  # fewer would give too few points, and a grid can follow their ups and downs
DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MOVABLE: tuple[Part, ...] = ("hour", "weekday", "month")


def _middle(values: np.ndarray) -> int:
    return int(np.quantile(values, 0.5, method="higher"))


def in_step(days: Floats, size: int, tail: float) -> tuple[Floats, str] | None:
    """At most `size` dates a whole number of weeks apart, or days or hours if the rows span few weeks; and words for
    what they share. Any others would each catch the cycles at another place, and the curve would look like noise.
    None if the rows are too few or too far apart for that to matter."""
    days = days[np.isfinite(calendar_part("year", days))]
    moments = np.rint(days * MILLISECONDS).astype(np.int64)
    if len(distinct := np.unique(moments)) <= size:
        return None
    low, high = np.quantile(moments, [tail, 1 - tail], method="nearest")
    cycle = next((each for each in (WEEK, DAY, HOUR) if high - low >= FEWEST_CYCLES * each), 0)
    if np.median(np.diff(distinct)) >= cycle:
        return None
    weekdays, clock = calendar_part("weekday", days), _middle(moments % min(cycle, DAY))
    weekday = _middle(weekdays)
    anchor = moments[weekdays == weekday][0] // DAY * DAY + clock
    points = np.arange(low + (anchor - low) % cycle, high + 1, cycle)
    time = Column("", "time").spell(clock / HOUR)
    if cycle == WEEK:
        shared = f"a {DAY_NAMES[weekday]}" + f" at {time}" * bool((moments % DAY).any())
    else:
        shared = f"at {time}" if cycle == DAY else f"at {time[3:]} past the hour"
    return points[:: -(-len(points) // size)] / MILLISECONDS, shared


def part_column(part: Part, date: Column) -> Column:
    """How a part of a date is shown: the weekday by name, and the others as numbers."""
    name = f"{part}({date.name})"
    return Column(name, "category", LEVELS[part]) if part == "weekday" else Column(name, whole=True)


def moved(part: Part, days: Floats, values: Floats) -> Floats:
    """The dates at these hours of their own days, weekdays of their own weeks, or months of their own years.
    The two arrays broadcast. A blank stays blank, and a blank value makes one."""
    steps = values - calendar_part(part, days)
    is_known = np.isfinite(steps)
    moments = np.rint(np.where(is_known, days, 0) * MILLISECONDS).astype(np.int64)
    whole_steps = np.where(is_known, steps, 0).astype(np.int64)
    if part == "month":
        date = (moments // DAY).astype("datetime64[D]")
        month = date.astype("datetime64[M]")
        last_day = (month + whole_steps + 1).astype("datetime64[D]") - 1
        whole_steps = (np.minimum(month + whole_steps + (date - month), last_day) - date).astype(np.int64)
    return np.where(is_known, (moments + whole_steps * (HOUR if part == "hour" else DAY)) / MILLISECONDS, np.nan)
