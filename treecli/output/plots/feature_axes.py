"""Putting a feature on an axis, whatever its kind, and laying out a panel for each class."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from treecli.data.schema import Column
from treecli.data.texts import Texts, text_keys
from treecli.output.plots.canvas import COLOURS, label, new_figure, plain_numbers
from treecli.output.text import readable_number
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.random import generator

BLANK = "(blank)"
FEW_LEVELS, MOST_LEVELS = 15, 30
DASHES = ("-", "--", ":", "-.")
CHARACTERS_PER_INCH = 11
CALENDAR = (-700_000, 2_900_000)  # days from 1970 that matplotlib can label


def column_label(column: Column) -> str:
    return label(column.name, 50) + (f" ({label(column.unit)})" if column.unit else "")


def value_label(column: Column, value: float, most: int = 30, texts: Texts | None = None) -> str:
    if np.isnan(value):
        if not (keys := text_keys(np.array([value]))).any():
            return BLANK
        if texts is None:
            return "(some text)" if column.kind == "text" else "(a new level)"
        return label(" ".join(texts.find(keys)[0].as_py().split()), most)
    is_long = column.kind == "number" and value != np.floor(value)
    return readable_number(value) if is_long else label(column.spell(value), most)


def mark_values(axis: Axis, column: Column, values: Floats) -> None:
    """Ticks for a number, a date or a time of day."""
    axis.set_label_text(column_label(column))
    if column.kind == "date" and ((values > CALENDAR[0]) & (values < CALENDAR[1])).all():
        axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        axis.set_major_formatter(ConciseDateFormatter(locator))
        return
    axis.set_major_locator(MaxNLocator("auto", integer=column.whole, steps=[1, 2, 5, 10]))
    if column.kind == "time":
        axis.set_major_formatter(FuncFormatter(lambda value, _: column.spell(value)))
    else:
        axis.set_major_formatter(plain_numbers())


def mark_levels(axis: Axis, column: Column, names: Sequence[str]) -> None:
    """Ticks for levels at 0, 1, 2…"""
    is_slanted = axis.axis_name == "x" and sum(map(len, names)) > 30  # type: ignore[attr-defined]
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
    axis.set_ticks(range(len(names)), names, fontsize=9 if len(names) <= FEW_LEVELS else 7.5, **slant)
    axis.set_label_text(column_label(column))


def commonest(counts: Ints) -> Ints:
    """The levels that fit on an axis, in their own order."""
    return np.sort(np.argsort(-counts, kind="stable")[:MOST_LEVELS])


def places_of(order: Ints, points: Ints) -> Floats:
    """Where each of `points` stands in `order`; NaN for one that is not drawn."""
    places = pd.Index(order).get_indexer(points)
    return np.where(places < 0, np.nan, places)


def some_rows(count: int, most: int) -> Ints:
    """As many rows as can be told apart, the same every time."""
    return generator(0, "drawn rows").permutation(count)[:most]


def jitter(count: int, reach: float) -> Floats:
    return generator(0, "jitter", str(reach)).uniform(-reach, reach, count)


def line_style(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": DASHES[number // len(COLOURS) % len(DASHES)]}


def sentence(text: str, width: int = 60) -> str:
    """A label that starts with a capital and wraps."""
    return textwrap.fill(label(text[:1].upper() + text[1:], 3 * width), width)


def panels(count: int, height: float = 4.4, apart: bool = False, **keywords: Any) -> tuple[Figure, list[Axes]]:
    """Panels that are `apart` do not line up their edges, so long labels on one take no room from the others."""
    across = count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    down = -(-count // across)
    figure = new_figure(
        max(7.5, 1 + (4.7 if apart else 3.7) * across), height if down == 1 else 0.6 + (height - 1.3) * down
    )
    if apart:
        return figure, [part.subplots() for part in figure.subfigures(down, across, squeeze=False).flat[:count]]
    every = list(figure.subplots(down, across, squeeze=False, **keywords).ravel())
    for spare in every[count:]:
        spare.remove()
    return figure, every[:count]


def headline(figure: Figure, title: str, detail: str = "") -> None:
    width = int(figure.get_figwidth() * CHARACTERS_PER_INCH)
    figure.suptitle(textwrap.fill(title, width), x=0.01, ha="left")
    if detail:
        figure.supxlabel(textwrap.fill(detail, width * 3 // 2), x=0.01, ha="left", fontsize=8, color="#555555")


def add_legend(figure: Figure, entries: dict[str, Any]) -> None:
    """One legend beside the panels, from names to what was drawn for them."""
    if entries:
        figure.legend(entries.values(), entries, loc="outside right center", ncols=1 + len(entries) // 20)
        figure.set_figwidth(figure.get_figwidth() + 0.06 * max(map(len, entries)) * (1 + len(entries) // 20))
