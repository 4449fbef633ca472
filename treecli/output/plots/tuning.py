"""How a search went."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter

from treecli.config.space import Dimension
from treecli.output.plots.canvas import COLOURS, GREY, label, new_figure, plain_numbers, styled
from treecli.tuning.result import Tuning

ACROSS = 3


def _scatter(axes: Axes, trials: pd.DataFrame, x: pd.Series, metric: str) -> None:
    looks = {"stopped": (GREY, "x", 14), "complete": (COLOURS[0], "o", 20), "chosen": (COLOURS[1], "*", 130)}
    for state, (colour, marker, size) in looks.items():
        if (rows := trials["state"] == state).any():
            name = "stopped early (estimate)" if state == "stopped" else state
            axes.scatter(x[rows], trials[metric][rows], color=colour, marker=marker, s=size, label=name)


def _by_parameter(axes: Axes, trials: pd.DataFrame, dimension: Dimension, metric: str) -> None:
    values = trials[dimension.name]
    if dimension.bounds is None:
        positions, names = pd.factorize(values, sort=True)
        _scatter(axes, trials, pd.Series(positions, trials.index).where(positions >= 0), metric)
        axes.set_xticks(range(len(names)), [label(str(name), 14) for name in names])
        axes.set_xlim(-0.5, max(len(names), 1) - 0.5)
    else:
        _scatter(axes, trials, values.astype(float), metric)
        if dimension.bounds.log and values.notna().any():
            axes.set_xscale("log")
            axes.set_xticks(dimension.points(4))
            axes.xaxis.set_minor_formatter(NullFormatter())
        else:
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=dimension.is_whole))
        axes.xaxis.set_major_formatter(plain_numbers())
    axes.set_xlabel(dimension.name)


@styled()
def search_plot(tuning: Tuning) -> Figure:
    """The metric by trial, and against each parameter searched."""
    trials, metric, count = tuning.leaders, tuning.metric.name, 1 + len(tuning.space)
    trials.loc[0, "state"] = "chosen"
    across, down = min(count, ACROSS), math.ceil(count / ACROSS)
    figure = new_figure(1 + 3.2 * across, 1 + 2.5 * down)
    history, *others = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    _scatter(history, trials, trials["trial"], metric)
    complete = trials[trials["state"].isin(["complete", "chosen"])].sort_values("trial")
    best = (np.maximum if tuning.metric.higher_is_better else np.minimum).accumulate(complete[metric].to_numpy())
    history.step(complete["trial"], best, where="post", color=COLOURS[0], linewidth=1, label="best so far")
    history.set_xlabel("Trial")
    history.xaxis.set_major_locator(MaxNLocator(integer=True))
    history.yaxis.set_major_formatter(plain_numbers())
    for axes, dimension in zip(others, tuning.space, strict=False):
        _by_parameter(axes, trials, dimension, metric)
    for axes in others[len(tuning.space) :]:
        axes.remove()
    figure.supylabel(metric, fontsize="medium")
    figure.suptitle(f"Tuning {tuning.model.family} for {label(tuning.model.schema.target.name)}")
    figure.legend(*history.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure
