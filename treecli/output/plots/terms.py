"""The terms of an additive model: their ranking, a curve or bars for a column, a heat map for a pair."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis as PlotAxis
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from treecli.data.binning import Axis
from treecli.data.schema import Column, Schema, Target
from treecli.model.terms import Term, by_importance, cell_labels
from treecli.output.plots.canvas import COLOURS, GREY, fitted_scale, label, new_figure, plain_numbers, styled
from treecli.output.plots.feature_axes import column_label, mark_values
from treecli.output.text import file_stem, readable_number
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.naming import option
from treecli.runtime.progress import note, task

MOST_PICTURES = 40
MOST_BARS = 30
MOST_CLASSES = 6
DENSITY_BARS = 50
TICKS = 7
FARTHEST = 1e150  # a range must stay finite through matplotlib's arithmetic
PALE_GREY = "#BBBBBB"


def _score_label(target: Target) -> str:
    if len(target.classes) == 2:
        return f"log-odds of {label(target.classes[1], 24)}"
    return "class score (log scale)" if target.classes else fitted_scale(target)


@styled()
def term_ranking(terms: Sequence[Term], schema: Schema) -> Figure:
    shown = by_importance(terms)[:MOST_BARS]
    figure = new_figure(height=1.3 + 0.24 * len(shown))
    axes = figure.subplots()
    colours = [COLOURS[len(term.axes) - 1] for term in shown]
    axes.barh(range(len(shown)), [term.importance for term in shown], color=colours)
    axes.set_yticks(range(len(shown)), [label(term.name(schema)) for term in shown])
    title = "Term importance" + (f": the first {len(shown)} of {len(terms):,}" if len(shown) < len(terms) else "")
    axes.set(
        title=title, xlabel=f"Mean absolute effect on {_score_label(schema.target)}", ylim=(len(shown) - 0.4, -0.6)
    )
    axes.xaxis.set_major_formatter(plain_numbers())
    axes.grid(axis="y", visible=False)
    return figure


def _shown_outputs(term: Term, target: Target) -> dict[int, str]:
    """The outputs to draw, with their names; of many classes, those that the term moves most."""
    if term.scores.shape[-1] == 1:
        return {0: ""}
    strength = np.tensordot(term.weight, np.abs(term.scores), axes=term.weight.ndim)
    return {output: label(target.classes[output], 20) for output in np.sort(np.argsort(-strength)[:MOST_CLASSES])}


def _title(term: Term, schema: Schema) -> str:
    classes = term.scores.shape[-1]
    some = f" (the {MOST_CLASSES} of {classes} classes that it moves most)" if classes > MOST_CLASSES else ""
    return f"{label(term.name(schema), 60)}{some}"


def _value_text(axis: Axis, column: Column) -> FuncFormatter:
    def number(value: float, _: int | None) -> str:
        return "0" if abs(value) < 1e-9 * (axis.high - axis.low) else readable_number(value, 6)

    if column.kind == "number":
        return FuncFormatter(number)
    return FuncFormatter(lambda value, _: column.spell(round(value * 1440) / 1440).replace(" ", "\n"))


def _edges(axis: Axis, column: Column) -> Floats:
    margin = 0.5 if axis.low == axis.high or (column.whole and column.kind != "time") else 0.0
    edges = np.concatenate([[axis.low - margin], np.clip(axis.cuts, axis.low, axis.high), [axis.high + margin]])
    return np.clip(edges, -FARTHEST, FARTHEST)


def _density(edges: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Cells hold about equal weights, so unless there are few they are poured into bars of equal width."""
    if len(weight) <= DENSITY_BARS and np.diff(edges).min() * DENSITY_BARS > edges[-1] - edges[0]:
        return weight, edges
    even = np.linspace(edges[0], edges[-1], DENSITY_BARS + 1)
    below = np.interp(even, edges, np.append(0, np.cumsum(weight)))
    below[0] = 0
    return np.diff(below), even


def _draw_points(axes: Axes, term: Term, cells: Ints, outputs: dict[int, str], across: bool) -> None:
    """A point with an error bar for each of these cells and outputs."""
    for order, (output, name) in enumerate(outputs.items()):
        places = np.arange(len(cells)) + 0.7 * ((order + 0.5) / len(outputs) - 0.5)
        scores, spread = term.scores[cells, output], term.spread[cells, output]
        if across:
            axes.errorbar(scores, places, xerr=spread, fmt="o", ms=4, color=COLOURS[order], label=name)
        else:
            axes.errorbar(places, scores, yerr=spread, fmt="o", ms=4, color=COLOURS[order])


def _draw_curve(figure: Figure, term: Term, schema: Schema) -> Axes:
    column, outputs = schema.columns[term.columns[0]], _shown_outputs(term, schema.target)
    edges, widths = _edges(term.axes[0], column), [12, 1] if term.weight[0] else [1]
    grid = figure.subplots(
        2, len(widths), sharex="col", sharey="row", squeeze=False, height_ratios=[4, 1], width_ratios=widths
    )
    curve, density = grid[:, 0]
    curve.axhline(0, color=GREY, lw=0.8)
    for order, (output, name) in enumerate(outputs.items()):
        scores, spread = (np.repeat(values[1:, output], 2) for values in (term.scores, term.spread))
        places = np.repeat(edges, 2)[1:-1]
        curve.fill_between(places, scores - spread, scores + spread, color=COLOURS[order], alpha=0.22, lw=0)
        curve.plot(places, scores, color=COLOURS[order], lw=1.5, label=name)
    curve.set_ylabel(f"Effect on {_score_label(schema.target)}")
    density.stairs(*_density(edges, term.weight[1:]), fill=True, color=PALE_GREY)
    density.set_ylabel("Weight" if schema.weight else "Rows")
    mark_values(density.xaxis, column, edges)
    for axes in (curve, density):
        axes.yaxis.set_major_formatter(plain_numbers())
    if term.weight[0]:
        grid[0, 1].axhline(0, color=GREY, lw=0.8)
        _draw_points(grid[0, 1], term, np.array([0]), outputs, across=False)
        grid[1, 1].bar(0, term.weight[0], color=PALE_GREY)
        grid[1, 1].set(xticks=[0], xticklabels=["missing"], xlim=(-0.6, 0.6))
    return curve


def _draw_levels(figure: Figure, term: Term, schema: Schema) -> Axes:
    column, outputs = schema.columns[term.columns[0]], _shown_outputs(term, schema.target)
    seen = np.flatnonzero(term.weight[1:]) + 1
    cells = seen[np.argsort(-term.weight[seen], kind="stable")[:MOST_BARS]]
    cells = cells[np.argsort(-term.scores[cells, next(iter(outputs))], kind="stable")]
    some = f"The {len(cells)} commonest of {len(seen):,} levels" if len(cells) < len(seen) else ""
    cells = np.append(cells, 0) if term.weight[0] else cells
    figure.set_figheight(1.8 + (0.2 + 0.04 * len(outputs)) * max(len(cells), 3))
    points, density = figure.subplots(1, 2, sharey=True, width_ratios=[4, 1])
    points.axvline(0, color=GREY, lw=0.8)
    _draw_points(points, term, cells, outputs, across=True)
    names = cell_labels(term.axes[0], column)
    points.set_yticks(range(len(cells)), [label(names[cell], 30) for cell in cells])
    points.set(xlabel=f"Effect on {_score_label(schema.target)}", ylabel=some, ylim=(len(cells) - 0.5, -0.5))
    density.barh(range(len(cells)), term.weight[cells], color=PALE_GREY)
    density.set_xlabel("Weight" if schema.weight else "Rows")
    density.xaxis.set_major_locator(MaxNLocator(2))
    for axes in (points, density):
        axes.xaxis.set_major_formatter(plain_numbers())
    return points


def _mark_cells(ruler: PlotAxis, axis: Axis, column: Column, cells: Ints, most_levels: int) -> None:
    """Cells are drawn equally wide, so a number's scale follows its quantiles."""
    if axis.is_category:
        names, step = cell_labels(axis, column), -(-len(cells) // most_levels)
        ruler.set_ticks(np.arange(len(cells))[::step] + 0.5, [label(names[cell], 18) for cell in cells[::step]])
    else:
        has_missing, edges, text = int(cells[0] == 0), _edges(axis, column), _value_text(axis, column)
        marks = np.unique(np.linspace(has_missing * (len(edges) // TICKS), len(edges) - 1, TICKS).round().astype(int))
        digits = 3 - int(np.log10(np.median(np.diff(edges[marks])) * 100 or 1)) if len(marks) > 1 else 3
        digits = digits if column.kind == "number" else max(digits, 0)
        places, names = list(marks + has_missing), [text(round(float(edges[mark]), digits)) for mark in marks]
        ruler.set_ticks([0.5] * has_missing + places, ["missing"] * has_missing + names)
    ruler.set_label_text(column_label(column))


def _draw_heat_maps(figure: Figure, term: Term, schema: Schema) -> None:
    outputs = _shown_outputs(term, schema.target)
    cells = [np.arange(0 if term.weight.take(0, axis=side).any() else 1, term.axes[side].size) for side in (0, 1)]
    scores = term.scores[np.ix_(*cells)]
    reach = float(np.abs(scores[..., list(outputs)]).max()) or 1.0
    across = min(len(outputs), 3)
    down = -(-len(outputs) // across)
    figure.set_size_inches(3.5 + 3.8 * across, 2 + 3.6 * down)
    panels = list(figure.subplots(down, across, squeeze=False).flat)
    for axes, (output, name) in zip(panels, outputs.items(), strict=False):
        mesh = axes.pcolormesh(scores[..., output].T, cmap="RdBu_r", norm=Normalize(-reach, reach))
        empty = np.argwhere(term.weight[np.ix_(*cells)] == 0) + 0.5
        axes.plot(*empty.T, ".", color=GREY, ms=min(3, 60 / max(scores.shape[:2])), mew=0)
        for ruler, axis, shown in zip((axes.xaxis, axes.yaxis), term.axes, cells, strict=True):
            _mark_cells(ruler, axis, schema.columns[axis.column], shown, MOST_BARS if across == 1 else 20)
        if term.axes[0].is_category or across > 1 or schema.columns[term.columns[0]].kind == "date":
            axes.tick_params(axis="x", labelrotation=90)
        axes.set_title(name)
        axes.grid(visible=False)
    for spare in panels[len(outputs) :]:
        spare.set_axis_off()
    figure.colorbar(mesh, ax=panels, format=plain_numbers(), label=f"Effect on {_score_label(schema.target)}")
    if len(empty):
        figure.supxlabel("Dotted cells hold no training rows.", color=GREY, size=8.5, x=0.01, ha="left")


@styled()
def term_picture(term: Term, schema: Schema) -> Figure:
    """Bands and bars reach one standard deviation over the bags to either side."""
    figure = new_figure(height=4.8)
    figure.suptitle(_title(term, schema), x=0.01, ha="left")
    if len(term.axes) == 2:
        _draw_heat_maps(figure, term, schema)
        return figure
    axes = (_draw_levels if term.axes[0].is_category else _draw_curve)(figure, term, schema)
    if len(outputs := _shown_outputs(term, schema.target)) > 1:
        handles: list = axes.containers or axes.lines[1:]
        figure.legend(handles, list(outputs.values()), loc="outside right center")
    return figure


def term_stem(term: Term, schema: Schema) -> str:
    """A comma cannot be in a column's stem, so no two terms share one."""
    return "term_" + ",".join(file_stem(schema.columns[column].name) for column in term.columns)


def term_pictures(terms: Sequence[Term], schema: Schema) -> Iterator[tuple[str, Figure]]:
    """The ranking, then the most important terms, each with its file's stem."""
    yield "terms", term_ranking(terms, schema)
    shown = by_importance(terms)[:MOST_PICTURES]
    with task("Drawing terms", len(shown)) as advance:
        for term in shown:
            yield term_stem(term, schema), term_picture(term, schema)
            advance(1)
    if len(shown) < len(terms):
        note(
            f"Of {len(terms):,} terms, the {len(shown)} most important are drawn. {option('table')} names one to draw."
        )
