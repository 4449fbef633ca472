"""Partial dependence on one column: a curve for a number, a row of dots for each level of a category."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from treecli.inspection.dependence.effect import Effect
from treecli.inspection.dependence.grid import on_scale
from treecli.output.plots import feature_axes as on_axes
from treecli.output.plots.canvas import COLOURS, GREY, label, plain_numbers, styled
from treecli.output.plots.feature_axes import headline, jitter, line_style, panels, sentence, some_rows, value_label
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import counted

MOST_CURVES = 200
MOST_RUG = 1000
MOST_DOTS = 4000
MOST_LABELLED_CUTS = 12
LONGEST_REMARK = 200
LONG_LEVEL = 25  # characters
FEW_POINTS = 15  # so few that each gets a marker


def scale_label(effect: Effect, outputs: Sequence[int]) -> str:
    """What is measured, for these classes."""
    target = effect.target
    if not target.classes:
        return effect.scale
    event = f"{target.name} = {target.classes[outputs[0]]}" if len(outputs) == 1 else target.name
    return effect.scale.replace(f"each {target.name}", event, 1)


def basis(*effects: Effect) -> str:
    """A footnote on the rows and the points behind a picture."""
    effect, remarks = effects[0], [label(remark, LONGEST_REMARK) for each in effects for remark in each.remarks]
    weighted = f", weighted by {label(name)}" if (name := effect.rows.schema.weight) else ""
    used = [found.used for each in effects for found in each.by_model.values()]
    sample = f", estimated from {min(used):,}{' or more' * (max(used) > min(used))}" * (min(used) < len(effect.rows))
    return " ".join([f"Mean over {counted(len(effect.rows), 'row')}{weighted}{sample}.", *remarks])


def observed(effect: Effect, output: int) -> Floats:
    """The rows' targets on the predictions' scale."""
    return (effect.rows.y == output) * 1.0 if effect.target.classes else effect.target.untransform(effect.rows.y)


class Panel:
    """One set of axes. Numbers run along the bottom; levels run down the side, where long names are legible."""

    def __init__(self, axes: Axes, effect: Effect, outputs: Sequence[int], sorted_by: int) -> None:
        self.axes, self.effect, self.outputs, self.grid = axes, effect, outputs, effect.grids[0]
        self.is_levels, self.legend = bool(self.grid.column.levels), dict[str, Any]()
        if self.is_levels:
            shown = on_axes.commonest(effect.counts)
            self.order = self.grid.ranked(shown, effect.first.mean[:, sorted_by])
            self.places = np.arange(len(shown), dtype=np.float64)
        else:
            self.order = np.argsort(self.grid.values)[: np.isfinite(self.grid.values).sum()]
            self.places = self.grid.values[self.order]

    def _xy(self, places: Floats, heights: Floats) -> tuple[Floats, Floats]:
        return (heights, places) if self.is_levels else (places, heights)

    def _curve(self, heights: Floats, style: dict[str, Any], shift: float = 0) -> Line2D:
        style = {"marker": "o" if self.is_levels or len(self.order) <= FEW_POINTS else "", "lw": 2, "ms": 5} | style
        style |= {"linestyle": ""} if self.is_levels else {}
        (line,) = self.axes.plot(*self._xy(self.places + shift, heights[self.order]), **style)
        for height in () if self.is_levels else heights[np.isnan(self.grid.values)]:
            self.axes.axhline(height, color=style["color"], ls=":", lw=1.2)
            self.legend["where it is blank"] = Line2D([], [], color=GREY, ls=":")
        return line

    def _steps(self, output: int, style: dict[str, Any]) -> Line2D:
        assert self.effect.steps is not None
        edges, heights = self.effect.steps.grids[0].values, self.effect.steps.mean[:, output]
        return self.axes.step(edges, heights, where="post", lw=2, **style)[0]

    def _band(self, band: Floats, colour: str, shift: float) -> None:
        low, high = band[:, self.order]
        if self.is_levels:
            drawn: Any = self.axes.hlines(self.places + shift, low, high, color=colour, alpha=0.35, lw=3)
        else:
            drawn = self.axes.fill_between(self.places, low, high, color=colour, alpha=0.18, lw=0)
        self.legend.setdefault(f"{self.effect.level * 100:g}% credible band", drawn)

    def draw_means(self) -> None:
        effect = self.effect
        series = [(name, output) for name in effect.by_model for output in self.outputs]
        for number, (name, output) in enumerate(series):
            found, style = effect.by_model[name], line_style(number)
            style |= {"color": "black"} if effect.clusters is not None else {}
            shift = (number - (len(series) - 1) / 2) * min(0.15, 0.6 / len(series)) * self.is_levels
            if effect.steps is not None and found is effect.first:
                line = self._steps(output, style)
            else:
                line = self._curve(found.mean[:, output], style, shift)
            if len(series) > 1:
                self.legend[label(effect.target.classes[output] if len(self.outputs) > 1 else name, 25)] = line
            elif found.curves is not None:
                self.legend["mean"] = line
            if (band := found.band(effect.level)) is not None:
                is_last = output == found.mean.shape[1] - 1
                self._band(band if is_last else (not effect.is_centred) - band, style["color"], shift)

    def draw_ice(self, curves: Floats) -> None:
        rows, clusters = some_rows(len(curves), MOST_CURVES), self.effect.clusters
        heights = curves[rows][:, self.order, self.outputs[0]]
        lines = np.stack(self._xy(np.broadcast_to(self.places, heights.shape), heights), axis=2)
        colours = GREY if clusters is None else [_cluster_colour(number) for number in clusters[rows]]
        self.axes.add_collection(LineCollection(list(lines), colors=colours, lw=0.5, alpha=0.25))
        if clusters is None:
            self.legend[counted(len(rows), "single row")] = Line2D([], [], color=GREY, lw=0.7)
        for number, (share, mean) in enumerate(self.effect.cluster_means()):
            line = self._curve(mean[:, self.outputs[0]], {"color": _cluster_colour(number)})
            self.legend[f"cluster {number + 1} ({share:.0%})"] = line

    def draw_points(self) -> None:
        rows = some_rows(len(self.effect.rows), MOST_DOTS)
        places = on_scale(self.grid.read(self.effect.rows.x)[rows])
        heights = observed(self.effect, self.outputs[0])[rows]
        if self.is_levels:
            places = on_axes.places_of(self.order, self.grid.nearest(places)) + jitter(len(rows), 0.25)
        heights = heights + jitter(len(rows), 0.03) * bool(self.effect.target.classes)
        self.legend["observed"] = self.axes.scatter(*self._xy(places, heights), s=9, color=GREY, alpha=0.35, lw=0)

    def draw_cuts(self, cuts: Floats) -> None:
        for cut in cuts:
            self.legend["cuts"] = self.axes.axvline(cut, color=COLOURS[1], lw=0.7, ls="--", zorder=1)
        if 0 < len(cuts) <= MOST_LABELLED_CUTS:
            top = self.axes.secondary_xaxis("top")
            top.set_ticks(cuts, [value_label(self.grid.column, cut) for cut in cuts], rotation=90, fontsize=7)
            top.spines["top"].set_visible(False)

    def draw_rug(self) -> None:
        values = on_scale(self.grid.read(self.effect.rows.x)[some_rows(len(self.effect.rows), MOST_RUG)])
        if len(self.places):
            values = values[(values >= self.places[0]) & (values <= self.places[-1])]
            self.axes.vlines(values, 0, 0.03, transform=self.axes.get_xaxis_transform(), color="k", lw=0.6, alpha=0.2)

    def mark_axes(self) -> None:
        column, heights = self.grid.column, self.axes.xaxis if self.is_levels else self.axes.yaxis
        heights.set_major_formatter(plain_numbers())
        heights.set_label_text(sentence(scale_label(self.effect, self.outputs), 42))
        if not self.is_levels:
            self.axes.margins(y=0.08)
            return on_axes.mark_values(self.axes.xaxis, column, self.places)
        counts = self.effect.counts
        names = [f"{value_label(column, self.grid.values[point])} ({counts[point]:,})" for point in self.order]
        on_axes.mark_levels(self.axes.yaxis, column, names)
        which = f"\n{len(names)} commonest levels of {len(column.levels):,}" * (len(counts) > len(names))
        self.axes.set(ylim=(-0.6, len(names) - 0.4), ylabel=f"{on_axes.column_label(column)} (rows){which}")
        # Long names leave little room for long numbers.
        is_tight = max(map(len, names), default=0) > LONG_LEVEL and np.abs(self.effect.first.mean).max() >= 1e4
        self.axes.locator_params(axis="x", nbins=3 if is_tight else 5)

    def draw(self) -> dict[str, Any]:
        """Returns the legend's entries."""
        effect = self.effect
        if effect.has_points and len(self.outputs) == 1:
            self.draw_points()
        if effect.has_points and effect.steps is not None:
            self.draw_cuts(effect.steps.grids[0].values[1:-1])
        if effect.first.curves is not None and len(self.outputs) == 1:
            self.draw_ice(effect.first.curves)
        self.draw_means()
        if not self.is_levels:
            self.draw_rug()
        self.mark_axes()
        return self.legend


def _cluster_colour(number: int) -> str:
    return [colour for colour in COLOURS if colour != "#000000"][number % (len(COLOURS) - 1)]


def _height(effects: Sequence[Effect], per_level: float) -> float:
    levels = [len(each.grids[0].values) for each in effects if each.grids[0].column.levels]
    return max(4.4, 1.6 + per_level * min(max(levels, default=0), on_axes.MOST_LEVELS))


@styled()
def curve_figure(effect: Effect, outputs: Sequence[int] | None = None) -> Figure:
    """Classes share a panel, unless each has more to show than its one curve."""
    outputs = outputs or effect.outputs
    is_busy = len(effect.by_model) > 1 or effect.has_points or effect.first.curves is not None
    groups = [[output] for output in outputs] if is_busy else [list(outputs)]
    figure, every = panels(len(groups), _height([effect], 0.17))
    legend: dict[str, Any] = {}
    for axes, group in zip(every, groups, strict=True):
        legend |= Panel(axes, effect, group, outputs[0]).draw()
        axes.set_title(label(effect.target.classes[group[0]]) if len(groups) > 1 else "")
    on_axes.add_legend(figure, legend)
    rug = "" if effect.grids[0].column.levels else " Marks along the bottom show where rows lie."
    title = f"Partial dependence of {label(effect.target.name)} on {label(effect.names[0])}"
    headline(figure, title, basis(effect) + rug)
    return figure


@styled()
def overview_figure(effects: Sequence[Effect], outputs: Sequence[int] | None = None) -> Figure:
    """A panel for each column, all on one scale so that the effects can be compared."""
    first = effects[0]
    outputs = (outputs or first.outputs)[: 1 if len(first.by_model) > 1 else None]
    figure, every = panels(len(effects), _height(effects, 0.14), apart=True)
    drawn = [Panel(axes, effect, outputs, outputs[0]) for axes, effect in zip(every, effects, strict=True)]
    entries = [panel.draw() for panel in drawn]
    on_axes.add_legend(
        figure, {} if first.clusters is not None else {k: v for each in entries for k, v in each.items()}
    )
    limits = np.array([panel.axes.get_xlim() if panel.is_levels else panel.axes.get_ylim() for panel in drawn])
    for panel in drawn:
        (panel.axes.set_xlim if panel.is_levels else panel.axes.set_ylim)(limits.min(), limits.max())
    headline(figure, f"Partial dependence of {label(first.target.name)}", basis(*effects))
    return figure
