"""Several models on the same folds."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from treecli.data.schema import Target
from treecli.output.plots.canvas import COLOURS, GREY, label, new_figure, plain_numbers, styled
from treecli.output.plots.learning import error_label, learning_curve
from treecli.validation.cross_validation import CrossValidation


def cv_pictures(result: CrossValidation) -> Iterator[tuple[str, Figure]]:
    target, log = result.data.schema.target, result.log
    if len(result.results) > 1:
        yield "ranking", ranking_plot(result.ranking, result.folds, target)
        yield "correlations", correlation_plot(result.correlations)
    if len(log) and len(result.results) > 1:
        yield "log", rival_curves(log, target)
    elif len(log):
        yield "log", learning_curve(log, target, next(iter(result.results)))


@styled()
def ranking_plot(ranking: pd.DataFrame, folds: pd.DataFrame, target: Target) -> Figure:
    figure = new_figure(10, 1.5 + 0.4 * len(ranking))
    scores, gaps, times = figure.subplots(1, 3, sharey=True, width_ratios=[3, 3, 1.6])
    metric, models, places = ranking["metric"].iloc[0], list(ranking["model"]), np.arange(len(ranking))
    scores.scatter(folds[metric], folds["model"].map(models.index), s=14, color=GREY, alpha=0.5, linewidths=0)
    scores.plot(ranking["mean"], places, "D", color=COLOURS[0])
    scores.set(title=f"Cross-validation for {label(target.name, 24)}", xlabel=f"{metric}: each fold, and the mean")
    scores.set(yticks=places, yticklabels=models, ylim=(len(models) - 0.5, -0.5))
    gaps.axvline(0, color=GREY, linestyle=":")
    gaps.errorbar(ranking["difference"], places, xerr=2 * ranking["difference_se"], fmt="o", color=COLOURS[1])
    gaps.set(title=f"Worse than {models[0]} by", xlabel="Paired difference ± 2 standard errors")
    times.barh(places, ranking["seconds"], height=0.5, color=GREY)
    times.set(title="Time", xlabel="Seconds, all folds")
    for axes in scores, gaps, times:
        axes.locator_params(axis="x", nbins=4)
        axes.xaxis.set_major_formatter(plain_numbers())
    return figure


@styled()
def correlation_plot(correlations: pd.DataFrame) -> Figure:
    names, values = list(correlations["model"]), correlations.drop(columns="model").to_numpy()
    figure = new_figure(3 + 0.55 * len(names), 2 + 0.5 * len(names))
    axes = figure.subplots()
    axes.imshow(values, cmap="Blues", vmax=1, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            colour = "white" if value > 0.6 + 0.4 * np.nanmin(values) else "black"
            axes.text(column, row, f"{value:.3f}", ha="center", va="center", color=colour, fontsize=8.5)
    axes.set(title="Correlations of out-of-fold predictions", yticks=range(len(names)), yticklabels=names)
    axes.set_xticks(range(len(names)), names)
    axes.grid(False)
    return figure


@styled()
def rival_curves(log: pd.DataFrame, target: Target) -> Figure:
    """Each model's error on the held-out folds by round, and a bagged model's last out-of-bag error as a line."""
    figure = new_figure(8.5, 4.6)
    axes = figure.subplots()
    metric, levels = "logloss" if target.classes else "rmse", []
    for (family, rows), colour in zip(log.groupby("model", sort=False), COLOURS, strict=False):
        tested, bagged = (rows.get(f"{part}_{metric}_mean", pd.Series()).dropna() for part in ("test", "oob"))
        if len(tested) > 1:
            axes.plot(rows["round"][tested.index], tested, color=colour, label=family)
        elif len(tested):
            axes.axhline(tested.iloc[0], color=colour, linestyle=":", label=family)
        if len(bagged):
            axes.axhline(bagged.iloc[-1], color=colour, linestyle="--", label=f"{family}, out of bag")
        levels += [*tested.nsmallest(1), *tested.tail(1), *bagged.tail(1)]
    if levels and (low := min(levels)) > 0:  # the first rounds' errors would flatten all that matters
        span = max(max(levels) - low, 0.25 * low)
        axes.set_ylim(low - 0.08 * span, low + 1.3 * span)
    axes.set(title=f"Cross-validated error for {label(target.name)}", ylabel=error_label(target))
    axes.set(xscale="log", xlabel="Round, tree or sweep")
    axes.xaxis.set_major_formatter(plain_numbers())
    axes.yaxis.set_major_formatter(plain_numbers())
    if axes.lines:
        figure.legend(loc="outside right upper")
    return figure
