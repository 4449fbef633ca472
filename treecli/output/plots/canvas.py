"""The look that all pictures share."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter

from treecli.data.schema import Target
from treecli.output.text import readable_number, shortened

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
    for stem, figure in figures:
        names.append(f"{stem}.{image}")
        save_figure(figure, folder / names[-1])
    return names
