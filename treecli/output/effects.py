"""The files of `pdp`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from treecli.explain.dependence.effect import Effect
from treecli.output.results import write_csv
from treecli.output.text import file_stem

MOST_PANELS = 12


class Drawing(NamedTuple):
    image: str  # the files' ending
    outputs: Sequence[int]  # the classes to draw
    surface: bool


def _stem(effect: Effect) -> str:
    return "_by_".join(map(file_stem, effect.names))


def write_effects(folder: Path, effects: Sequence[Effect]) -> None:
    for effect in effects:
        for kind, table in (("pdp", effect.table), ("ice", effect.ice), ("clusters", effect.cluster_table)):
            if table is not None:
                write_csv(folder / f"{kind}_{_stem(effect)}.csv", table)


def draw_effects(folder: Path, effects: Sequence[Effect], drawing: Drawing) -> None:
    """A picture for each effect, and one of the first few side by side."""
    from treecli.output.plots.canvas import save_figure
    from treecli.output.plots.dependence import curve_figure, overview_figure
    from treecli.output.plots.heat_map import pair_figure

    image, outputs, surface = drawing
    for effect in effects:
        figure = curve_figure(effect, outputs) if len(effect.grids) == 1 else pair_figure(effect, outputs, surface)
        save_figure(figure, folder / f"pdp_{_stem(effect)}.{image}")
    if len(effects) > 1:
        save_figure(overview_figure(effects[:MOST_PANELS], outputs), folder / f"pdp.{image}")
