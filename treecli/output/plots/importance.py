"""Bar charts of importance."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from treecli.data.schema import Target
from treecli.inspection.importance import Ranking, side_by_side
from treecli.inspection.selection import Selection
from treecli.output.plots.canvas import COLOURS, label, labels, new_figure, plain_numbers, styled
from treecli.output.plots.feature_axes import sentence

MOST_BARS = 30
MOST_VERDICTS = 50
DARK = "#333333"
VERDICT_COLOURS = {"keep": COLOURS[5], "borderline": COLOURS[4], "drop": "#B0B0B0", "probe": COLOURS[1]}
WHISKERS = {"ecolor": DARK, "elinewidth": 0.9}


def _bar_axes(names: Sequence[str], bars_each: int = 1) -> tuple[Figure, Axes]:
    figure = new_figure(8, 1.7 + len(names) * (0.12 + 0.11 * bars_each))
    axes = figure.subplots()
    axes.set_yticks(range(len(names)), labels(names))
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", visible=False)
    axes.xaxis.set_major_formatter(plain_numbers())
    axes.locator_params(axis="x", nbins=6)
    return figure, axes


def _caption(figure: Figure, axes: Axes, title: str, *lines: str) -> None:
    """Long names leave the axes narrow, so lines wrap."""
    figure.suptitle(title, x=0.01, ha="left")
    axes.set_xlabel("\n".join(sentence(line, 64) for line in lines if line))


@styled()
def importance_chart(rankings: dict[str, Ranking], target: Target, most: int = MOST_BARS) -> Figure:
    """The most important columns of one model, or of several side by side."""
    table, first = side_by_side(rankings), next(iter(rankings.values()))
    highest = table.filter(regex="^importance_").max(axis=1)
    shown = table.loc[highest.nlargest(most).index.sort_values()]
    figure, axes = _bar_axes(list(shown["feature"]), len(rankings))
    height, bars = 0.76 / len(rankings), []
    for index, name in enumerate(rankings):
        places = np.arange(len(shown)) + (index - (len(rankings) - 1) / 2) * height
        spread = shown.get(f"std_{name}")
        spread = None if spread is None else spread.fillna(0)
        bars.append(axes.barh(places, shown[f"importance_{name}"].fillna(0), height, xerr=spread, error_kw=WHISKERS))
    if len(rankings) > 1:
        names = [f"{label(name, 30)}: {ranking.method}, on {ranking.basis}" for name, ranking in rankings.items()]
        figure.legend(handles=bars, labels=names, loc="outside lower center")
    details = [f"on {first.basis}"] * (len(rankings) == 1)
    details += ["lines span ± one standard deviation"] * bool(shown.filter(regex="^std_").notna().any(axis=None))
    top = f": the top {len(shown)} of {len(table):,}" * (len(shown) < len(table))
    _caption(figure, axes, f"Importance for {label(target.name)}{top}", first.meaning, "; ".join(details))
    return figure


@styled()
def selection_chart(selection: Selection) -> Figure:
    """Each column against the threshold. Of a long list, the top and those nearest the threshold show."""
    table, screening = selection.table, selection.screening
    passing, half = int((table["verdict"] == "keep").sum()), MOST_VERDICTS // 2
    end = min(max(passing + half // 2, MOST_VERDICTS), len(table))
    shown = table.iloc[np.union1d(np.arange(min(half, end)), np.arange(max(end - half, 0), end))].reset_index(drop=True)
    figure, axes = _bar_axes(list(shown["feature"]))
    for verdict, colour in VERDICT_COLOURS.items():
        if len(rows := shown[shown["verdict"] == verdict]):
            name = f"{verdict} ({(table['verdict'] == verdict).sum():,})"
            spread = rows.get("std_error")
            axes.barh(rows.index, rows["importance"], 0.76, xerr=spread, color=colour, label=name, error_kw=WHISKERS)
    threshold = float(table["threshold"].median())
    name = f"threshold: {screening.threshold_name}"
    axes.vlines(shown["threshold"], shown.index - 0.5, shown.index + 0.5, "black", label=name, lw=1.8, zorder=3)
    details = ["lines span ± one standard error"] * ("std_error" in table)
    if 0 < 15 * threshold < table["importance"].max():  # on a plain scale, the close calls would be too small to see
        axes.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(threshold)))
        axes.xaxis.set_major_formatter(plain_numbers())
        spread = shown.get("std_error", 0)
        axes.set_xlim(1.2 * min((shown["importance"] - spread).min(), 0), 1.2 * (shown["importance"] + spread).max())
        details.append("the scale is logarithmic beyond the first tick")
    figure.legend(loc="outside lower center", ncols=4)
    part = f" (showing {len(shown)} of {len(table):,}: the strongest, and the close calls)" * (len(shown) < len(table))
    title = f"Variable selection for {label(selection.schema.target.name)}{part}"
    _caption(figure, axes, title, screening.meaning, "; ".join(details))
    return figure
