"""Partial dependence on two columns. Cells without rows are left empty: there the model only guesses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from treecli.inspection.dependence.effect import Effect
from treecli.inspection.dependence.grid import Grid, cell_edges, on_scale
from treecli.inspection.dependence.partial import Dependence
from treecli.output.plots import feature_axes as on_axes
from treecli.output.plots.canvas import label, plain_numbers, styled
from treecli.output.plots.dependence import basis, observed, scale_label
from treecli.output.plots.feature_axes import headline, jitter, panels, sentence, some_rows, value_label
from treecli.runtime.arrays import Bools, Floats, Ints

MOST_DOTS = 1500
EMPTY = ListedColormap(["#E4E4E4"])
SHADES = colormaps["viridis"]

Shaded = tuple[list[Floats], Floats]  # the edges along each side, and the cells between them


class Side(NamedTuple):
    """The points of a grid that are drawn, and where. Levels, and numbers that are all blank, count from 0."""

    grid: Grid
    order: Ints
    places: Floats
    edges: Floats
    is_levels: bool

    def mark(self, axis: Axis) -> None:
        column = self.grid.column
        if self.is_levels:
            return on_axes.mark_levels(axis, column, [value_label(column, at) for at in self.grid.values[self.order]])
        on_axes.mark_values(axis, column, self.places)

    def place_rows(self, values: Floats, reach: float) -> Floats:
        if not self.is_levels:
            return values
        return on_axes.places_of(self.order, self.grid.nearest(values)) + jitter(len(values), reach)


def _cells(found: Dependence, output: int) -> Floats:
    return found.mean[:, output].reshape([len(grid.values) for grid in found.grids])


def _side(effect: Effect, axis: int) -> Side:
    grid, counts = effect.grids[axis], effect.counts.sum(axis=1 - axis)
    if grid.column.levels or np.isnan(grid.values).all():
        shown = on_axes.commonest(counts)
        means = _cells(effect.first, -1).mean(axis=1 - axis)
        places = np.arange(len(shown), dtype=np.float64)
        return Side(
            grid, grid.ranked(shown, means)[:: -1 if grid.part and not axis else 1], places, cell_edges(places), True
        )
    order = np.argsort(grid.values)[: np.isfinite(grid.values).sum()]
    places, values = grid.values[order], on_scale(grid.read(effect.rows.x))
    every = np.r_[places, values[np.isfinite(values)]]
    is_discrete = len(np.unique(every)) == len(places)  # then the end cells are as wide as the others
    edges = cell_edges(places) if is_discrete else cell_edges(places).clip(every.min(), every.max())
    return Side(grid, order, places, edges, False)


def _flat(axes: Any, sides: Sequence[Side], shaded: Shaded, has_rows: Bools, shading: ScalarMappable) -> None:
    edges, cells = shaded
    across, up = (side.edges for side in sides)
    axes.pcolormesh(*edges, cells.T, cmap=shading.cmap, norm=shading.norm)
    axes.pcolormesh(across, up, np.ma.masked_array(np.zeros(has_rows.shape), has_rows).T, cmap=EMPTY)
    axes.set(xlim=across[[0, -1]], ylim=up[[0, -1]])
    axes.grid(False)


def _shaded(effect: Effect, name: str, output: int, sides: Sequence[Side]) -> Shaded:
    """A lone tree's cells end exactly at its cuts."""
    found = effect.by_model[name]
    if effect.steps is None or found is not effect.first:
        return [side.edges for side in sides], _cells(found, output)[np.ix_(*(side.order for side in sides))]
    cuts = (grid.values[1:] for grid in effect.steps.grids)
    edges = [np.r_[side.edges[0], each[:-1], side.edges[-1]] for side, each in zip(sides, cuts, strict=True)]
    return edges, _cells(effect.steps, output)[:-1, :-1]


def _facets(corners: Floats) -> Floats:
    """The mean of each facet's four corners. The surface wants a value a corner, and ignores the last ones."""
    padded = np.pad(corners, (0, 1), mode="edge")
    return (padded[:-1, :-1] + padded[1:, :-1] + padded[:-1, 1:] + padded[1:, 1:]) / 4


def _raised(axes: Any, sides: Sequence[Side], whole: Floats, has_rows: Bools, shading: ScalarMappable) -> None:
    """The whole surface as a faint mesh, coloured in around the points that have rows."""
    across, up = np.meshgrid(*(side.places for side in sides), indexing="ij")
    colours = shading.to_rgba(_facets(whole))
    colours[_facets(has_rows.astype(np.float64)) < 0.5] = (0.85, 0.85, 0.85, 0.25)
    mesh = axes.plot_surface(across, up, whole, facecolors=colours, rstride=1, cstride=1, shade=False, lw=0.3)
    mesh.set_edgecolor((0.4, 0.4, 0.4, 0.4))
    axes.zaxis.set_major_formatter(plain_numbers())
    axes.tick_params(labelsize=8)
    axes.tick_params(axis="z", pad=7)
    axes.view_init(elev=26, azim=-125)


def _lay_points(axes: Any, effect: Effect, sides: Sequence[Side], output: int, shading: ScalarMappable) -> None:
    rows = some_rows(len(effect.rows), MOST_DOTS)
    places = [
        side.place_rows(on_scale(side.grid.read(effect.rows.x)[rows]), reach)
        for side, reach in zip(sides, (0.3, 0.31), strict=True)
    ]
    axes.scatter(*places, c=shading.to_rgba(observed(effect, output)[rows]), s=13, edgecolors="white", lw=0.4)


@styled()
def pair_figure(effect: Effect, outputs: Sequence[int] | None = None, surface: bool = False) -> Figure:
    """A heat map or a surface for each model and class, all on one colour scale."""
    outputs, sides, counts = outputs or effect.outputs, [_side(effect, 0), _side(effect, 1)], effect.counts
    shown = np.ix_(*(side.order for side in sides))
    maps = {
        (name, output): _cells(found, output)[shown] for name, found in effect.by_model.items() for output in outputs
    }
    has_rows = counts[shown] > 0
    seen = np.array([cells[has_rows] if has_rows.any() else cells for cells in maps.values()])
    shading = ScalarMappable(Normalize(seen.min(), seen.max()), SHADES)
    height = max(5.4, 2 + 0.16 * len(sides[1].order) * sides[1].is_levels) - (len(maps) > 1)
    figure, every = panels(len(maps), height, subplot_kw={"projection": "3d"} if surface else {})
    bar = figure.colorbar(shading, ax=every, format=plain_numbers(), shrink=0.8, pad=0.03)
    bar.set_label(sentence(scale_label(effect, outputs), 50))
    for axes, ((name, output), cells) in zip(every, maps.items(), strict=True):
        if surface:
            _raised(axes, sides, cells, has_rows, shading)
        else:
            _flat(axes, sides, _shaded(effect, name, output, sides), has_rows, shading)
        if effect.has_points and not surface:
            _lay_points(axes, effect, sides, output, shading)
        sides[0].mark(axes.xaxis)
        sides[1].mark(axes.yaxis)
        words = [name] if len(effect.by_model) > 1 else []
        if len(outputs) > 1:
            words.append(effect.target.classes[output])
        axes.set_title(label(": ".join(words)))
    dots = ""
    if effect.has_points and not surface:
        dots = " Dots are rows, coloured by what was observed, up to the ends of the scale."
    title = f"Partial dependence of {label(effect.target.name)} on {' and '.join(map(label, effect.names))}"
    headline(figure, title, f"{basis(effect)} Grey cells hold no rows.{dots}")
    return figure
