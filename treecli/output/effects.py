"""The files of `pdp`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from treecli.inspection.dependence.effect import Effect
from treecli.output.results import write_csv
from treecli.output.text import file_stem

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 12


def _stem(effect: Effect) -> str:
    return "_by_".join(map(file_stem, effect.names))


def write_effects(folder: Path, effects: Sequence[Effect]) -> None:
    for effect in effects:
        for kind, table in (("pdp", effect.table), ("ice", effect.ice), ("clusters", effect.cluster_table)):
            if table is not None:
                write_csv(folder / f"{kind}_{_stem(effect)}.csv", table)


def effect_pictures(
    effects: Sequence[Effect], outputs: Sequence[int] = (), surface: bool = False
) -> Iterator[tuple[str, "Figure"]]:
    """A picture for each effect, and one of the first few side by side. `outputs` are the classes to draw."""
    from treecli.output.plots.dependence import curve_figure, overview_figure
    from treecli.output.plots.heat_map import pair_figure

    for effect in effects:
        figure = curve_figure(effect, outputs) if len(effect.grids) == 1 else pair_figure(effect, outputs, surface)
        yield f"pdp_{_stem(effect)}", figure
    if len(effects) > 1:
        yield "pdp", overview_figure(effects[:MOST_PANELS], outputs)
