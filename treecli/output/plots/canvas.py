"""The look that all pictures share."""

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter

from treecli.data.schema import Target
from treecli.output.text import readable_number, shortened
from treecli.runtime.progress import task

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31", "#777777")
GREY = "#777777"
STYLE: Any = {
    "text.parse_math": False,  # a column called $a$ is not a formula
    "text.usetex": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#E8E8E8",
    "figure.titlesize": 12,
    "font.size": 9.5,
    "legend.frameon": False,
    "savefig.dpi": 130,
    "svg.hashsalt": "treecli",
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw in treecli's style. Every function that makes a figure is decorated with `@styled()`."""
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def new_figure(width: float = 7.5, height: float = 4.4) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def label(text: str, most: int = 40) -> str:
    """A user's name, fit for an axis or a legend."""
    return shortened(text, most)


def _shared_length(name: str, other: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(name, other, strict=False)) if a != b), min(len(name), len(other)))


def labels(names: Sequence[str], most: int = 40) -> list[str]:
    """Long names that begin alike, as a survey's questions do, keep the word at which they part."""

    def told_apart(name: str) -> str:
        shared = max((_shared_length(name, other) for other in names if other != name), default=0)
        start, head = len(re.sub(r"[^\W_]*$", "", name[:shared])), most // 4
        if len(name) <= most or start <= head:
            return label(name, most)
        rest, room = name[min(start, len(name) - (most - head - 1)) :], most - head - 1
        return label(f"{name[:head]}…{rest if len(rest) <= room else rest[: room - 1] + '…'}", most)

    return [told_apart(name) for name in names]


def plain_numbers() -> FuncFormatter:
    """Ticks such as 250,000 rather than 2.5e5."""

    def spell(value: float, _: int | None) -> str:
        low, high = formatter.axis.get_view_interval() if formatter.axis else (0, 1e-3)
        is_zero = abs(value) <= 1e-9 * abs(high - low)  # the tick at zero may miss it by a rounding error
        return "0" if is_zero else readable_number(value, 6 if abs(value) < 1e4 else 5)

    formatter = FuncFormatter(spell)
    return formatter


def fitted_scale(target: Target) -> str:
    """The target as the model fits it, such as `log(price)`."""
    return f"{target.transform}({label(target.name)})" if target.transform else label(target.name)


@styled()
def save_figure(figure: Figure, destination: Path | BinaryIO, format: str | None = None) -> None:
    figure.savefig(destination, format=format)


def save_figures(figures: Iterable[tuple[str, Figure]], folder: Path, image: str = "png") -> list[str]:
    """Save each figure as a file of its stem, and return the files' names."""
    names = []
    with task("Drawing"):
        for stem, figure in figures:
            names.append(f"{stem}.{image}")
            save_figure(figure, folder / names[-1])
    return names
