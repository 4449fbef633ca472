"""Contributions: one row's as a waterfall, and many rows' as a summary or against a feature's values."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from treecli.data.texts import text_keys
from treecli.inspection.dependence.grid import on_scale
from treecli.inspection.shap.contributions import Explanation
from treecli.output.plots import feature_axes as on_axes
from treecli.output.plots.canvas import COLOURS, GREY, label, labels, new_figure, plain_numbers, styled
from treecli.output.plots.feature_axes import headline, jitter, panels, sentence, value_label
from treecli.output.text import file_stem, readable_number
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.errors import counted

TOP = 15
MOST_PANELS = 6
SWARM_BINS = 80
SHADES = colormaps["coolwarm"].with_extremes(bad="#555555")
LOWERS, RAISES = COLOURS[:2]


def _scale(found: Explanation, output: int) -> str:
    parts, name = found.parts, found.schema.target.name
    return parts.scale.replace(f"each {name}", f"{name} = {parts.classes[output]}", 1) if parts.classes else parts.scale


def _basis(found: Explanation) -> str:
    return f"{counted(len(found), 'row')}; by {found.parts.method}."


def _leading(sizes: Floats, top: int) -> Ints:
    return np.argsort(-sizes, kind="stable")[: max(min(top, np.count_nonzero(sizes)), 1)]


def _term_label(found: Explanation, term: int, name: str) -> str:
    columns = found.parts.columns[term]
    values = " & ".join(value_label(found.schema.columns[at], found.x[at, 0], 22, found.texts) for at in columns)
    return f"{name} = {values}" if columns else f"{name} (offset)"


def _outcome(found: Explanation, output: int) -> str:
    target, predicted = found.schema.target, found.predicted[0]
    if not target.classes:
        return f"predicted {label(target.name)} is {readable_number(target.untransform(predicted)[0])}"
    which = output if found.parts.classes else 1
    return f"probability of {label(target.name)} = {label(target.classes[which])} is {predicted[which]:.3g}"


@styled()
def waterfall(found: Explanation, outputs: Sequence[int] = (), top: int = TOP) -> Figure:
    """From the base to the first row's score, the largest step last. Of many classes, the likeliest by default."""
    output = (outputs[0] if outputs else int(found.predicted[0].argmax())) if found.parts.classes else 0
    values, base = found.parts.values[0, :, output], found.parts.base[0, output]
    shown = _leading(np.abs(values), top)[::-1]
    short = labels([found.parts.names[term] for term in shown], 36)
    names = [_term_label(found, term, name) for term, name in zip(shown, short, strict=True)]
    steps, rest = values[shown], np.delete(values, shown)
    if rest.any():
        names, steps = [counted(len(rest), "other"), *names], np.r_[rest.sum(), steps]
    ends, places = base + np.cumsum(steps), np.arange(len(steps))
    figure = new_figure(8.5, max(3.2, 1.7 + 0.29 * len(steps)))
    axes = figure.subplots()
    axes.use_sticky_edges = False
    bars = axes.barh(places, steps, 0.65, left=ends - steps, color=[RAISES if step > 0 else LOWERS for step in steps])
    axes.bar_label(bars, ["+" * int(step > 0) + readable_number(step, 3) for step in steps], padding=3, fontsize=8)
    axes.vlines(ends[:-1], places[:-1], places[1:], color=GREY, lw=0.6)
    for name, value, place in (("base", base, -0.95), ("prediction", ends[-1], len(steps) - 0.05)):
        axes.axvline(value, color=GREY, lw=0.8, ls="--", zorder=0.9)
        axes.text(value, place, f"{name} {readable_number(value)}", ha="center", va="center", backgroundcolor="white")
    axes.set_yticks(places, names)
    axes.set(xlabel=sentence(f"Predicted {_scale(found, output)}"), ylim=(-1.5, len(steps) + 0.4))
    axes.margins(x=0.18)
    axes.grid(False, axis="y")
    axes.locator_params(axis="x", nbins=6)
    axes.xaxis.set_major_formatter(plain_numbers())
    headline(figure, f"Row {found.row[0] + 1:,}: {_outcome(found, output)}", f"Contributions by {found.parts.method}.")
    return figure


def _swarm(values: Floats, span: float) -> Floats:
    """Offsets that spread rows out where many have much the same value."""
    bins = np.unique(np.round(values / (span or 1) * SWARM_BINS), return_inverse=True, return_counts=True)
    return jitter(len(values), 0.38) * np.sqrt((bins[2][bins[1]] - 1) / bins[2].max())


def _shades(found: Explanation, term: int) -> Floats:
    """Where each row's number lies between the feature's low and high ones; NaN for anything else."""
    columns = found.parts.columns[term]
    if len(columns) != 1 or found.schema.columns[columns[0]].levels or not np.isfinite(found.x[columns[0]]).any():
        return np.full(len(found), np.nan)
    values = found.x[columns[0]]
    low, high = np.quantile(values[np.isfinite(values)], [0.05, 0.95])
    return np.clip((values - low) / (high - low) if high > low else np.sign(values - low) / 2 + 0.5, 0, 1)


def _draw_swarms(axes: Axes, found: Explanation, output: int, shown: Ints) -> None:
    values = found.parts.values[:, :, output]
    size = np.clip(4000 / len(found), 6, 20)
    for place, term in enumerate(shown):
        heights = place + _swarm(values[:, term], np.ptp(values[:, shown]))
        axes.scatter(values[:, term], heights, c=SHADES(_shades(found, term)), s=size, lw=0, alpha=0.8, rasterized=True)
    axes.axvline(0, color=GREY, lw=0.8, zorder=0.9)
    axes.set_xlabel(sentence(f"contribution to {_scale(found, output)}", 34))


def _draw_sizes(axes: Axes, found: Explanation, sizes: Floats) -> None:
    axes.barh(np.arange(len(sizes)), sizes, 0.65)
    axes.set_xlabel(sentence(f"mean absolute contribution to {found.parts.scale}"))


def _outputs(found: Explanation, outputs: Sequence[int]) -> list[int]:
    return list(outputs or range(len(found.parts.classes))) if found.parts.classes else [0]


@styled()
def summary(found: Explanation, outputs: Sequence[int] = (), top: int = TOP) -> Figure:
    """A dot for each row and leading term, and a panel a class. Too many classes get bars of the mean size."""
    outputs = _outputs(found, outputs)
    sizes = np.abs(found.parts.values[:, :, outputs]).mean(axis=(0, 2))
    shown, as_bars = _leading(sizes, top)[::-1], len(outputs) > MOST_PANELS
    figure, every = panels(1 if as_bars else len(outputs), max(3.4, 1.6 + 0.3 * len(shown)), sharey=True)
    for axes, output in zip(every, outputs, strict=False):
        _draw_sizes(axes, found, sizes[shown]) if as_bars else _draw_swarms(axes, found, output, shown)
        axes.set_yticks(np.arange(len(shown)), labels([found.parts.names[term] for term in shown]))
        axes.set_title(label(found.parts.classes[output]) if len(every) > 1 else "")
        axes.locator_params(axis="x", nbins=6)
        axes.xaxis.set_major_formatter(plain_numbers())
    if not as_bars:
        bar = figure.colorbar(ScalarMappable(Normalize(0, 1), SHADES), ax=every, shrink=0.6, aspect=30, pad=0.02)
        bar.set_ticks([0, 1], labels=["low", "high"])
        bar.set_label("The feature's value")
    key = "" if as_bars else " A dot is a row; dark grey dots are text, blanks or pairs."
    headline(figure, f"What moves the predictions of {label(found.schema.target.name)}", _basis(found) + key)
    return figure


def _draw_against_levels(axes: Axes, found: Explanation, position: int, values: Floats) -> None:
    column = found.schema.columns[position]
    cells = found.x[position]
    kinds = np.where(text_keys(cells) > 0, -1.0, cells)  # all text is one kind, and blanks are another
    _, firsts, which, counts = np.unique(kinds, return_index=True, return_inverse=True, return_counts=True)
    ranked_by = found.parts.by_column(len(found.x))[:, position, 0]  # the panels share their axis, so one order
    means, shown = np.bincount(which, ranked_by) / counts, on_axes.commonest(counts)
    shown = shown[np.argsort(means[shown], kind="stable")]
    axes.scatter(values, on_axes.places_of(shown, which) + jitter(len(values), 0.25), s=9, alpha=0.4, lw=0)
    on_axes.mark_levels(axes.yaxis, column, [value_label(column, code) for code in cells[firsts[shown]]])
    axes.axvline(0, color=GREY, lw=0.8)
    axes.locator_params(axis="x", nbins=6)


def _draw_against_numbers(axes: Axes, found: Explanation, position: int, values: Floats) -> None:
    numbers = on_scale(found.x[position])
    axes.scatter(numbers, values, s=10, alpha=0.5, lw=0)
    if (blank := np.isnan(numbers)).any():
        edge = {"transform": axes.get_yaxis_transform(), "marker": "_", "ls": "", "color": RAISES, "label": "blank"}
        axes.plot(np.full(blank.sum(), 0.01), values[blank], **edge)  # type: ignore[arg-type]
        axes.legend()
    on_axes.mark_values(axes.xaxis, found.schema.columns[position], numbers[np.isfinite(numbers)])
    axes.axhline(0, color=GREY, lw=0.8)


@styled()
def dependence(found: Explanation, position: int, outputs: Sequence[int] = ()) -> Figure:
    """One feature's contributions against its values. Their spread at one value is interaction."""
    outputs, column = _outputs(found, outputs), found.schema.columns[position]
    values = found.parts.by_column(len(found.x))[:, position]
    is_levels = column.kind in ("category", "text")
    height = max(4.4, 1.6 + 0.18 * min(len(column.levels), on_axes.MOST_LEVELS))
    figure, every = panels(len(outputs), height, sharex=True, sharey=True)
    for axes, output in zip(every, outputs, strict=True):
        (_draw_against_levels if is_levels else _draw_against_numbers)(axes, found, position, values[:, output])
        sizes = axes.xaxis if is_levels else axes.yaxis
        sizes.set_major_formatter(plain_numbers())
        sizes.set_label_text(sentence(f"contribution to {_scale(found, output)}", 34))
        axes.set_title(label(found.parts.classes[output]) if len(every) > 1 else "")
    headline(
        figure, f"What {label(column.name)} adds to predictions of {label(found.schema.target.name)}", _basis(found)
    )
    return figure


def contribution_pictures(
    found: Explanation, positions: list[int], outputs: list[int], top: int
) -> Iterator[tuple[str, Figure]]:
    """A waterfall for one row or a summary of many, and one picture for each feature at `positions`."""
    if len(found) == 1:
        yield f"waterfall_{found.row[0] + 1}", waterfall(found, outputs, top)
    else:
        yield "contributions", summary(found, outputs, top)
    for position in positions:
        yield f"contributions_{file_stem(found.schema.names[position])}", dependence(found, position, outputs)
