"""Several models on the same folds."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from treecli.data.schema import Target
from treecli.output.plots.canvas import COLOURS, GREY, label, new_figure, plain_numbers, styled
from treecli.output.plots.learning import error_label, learning_curve
from treecli.validation.cross_validation import CrossValidation


def cv_pictures(result: CrossValidation, out_of_bag: dict[str, float]) -> Iterator[tuple[str, Figure]]:
    """`out_of_bag` has the errors to draw beside the curves of several models."""
    target, has_curves = result.task.target, any(result.curves.values())
    if len(result.results) > 1:
        yield "ranking", ranking_plot(result.ranking, result.folds, target)
        yield "correlations", correlation_plot(result.correlations)
        if has_curves:
            yield "log", rival_curves(result, out_of_bag)
    elif has_curves:
        ((family, curves),) = result.curves.items()
        yield "log", learning_curve(curves, target, family)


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
def rival_curves(result: CrossValidation, bagged: dict[str, float]) -> Figure:
    """Each model's error on the held-out folds by round; as a level line if it has no rounds, and out of bag."""
    figure = new_figure(8.5, 4.6)
    axes = figure.subplots()
    target, metric, levels = result.task.target, result.task.curve_metric, []
    finals = result.folds.groupby("model")[metric.name].mean()
    for (family, curves), colour in zip(result.curves.items(), COLOURS, strict=False):
        tested = curves.get("test", metric.curve)
        if tested and curves.rounds > 1:
            axes.plot(np.arange(1, curves.rounds + 1), tested.values, color=colour, label=family)
            levels.append(float(np.nanmin(tested.values)))
        else:
            axes.axhline(finals[family], color=colour, linestyle=":", label=family)
        if family in bagged:
            axes.axhline(bagged[family], color=colour, linestyle="--", label=f"{family}, out of bag")
        levels += [finals[family], bagged.get(family, finals[family])]
    if (low := min(levels)) > 0:  # the first rounds' errors would flatten all that matters
        span = max(max(levels) - low, 0.25 * low)
        axes.set_ylim(low - 0.08 * span, low + 1.3 * span)
    axes.set(title=f"Cross-validated error for {label(target.name)}", ylabel=error_label(target))
    axes.set(xscale="log", xlabel="Round, tree or sweep")
    axes.xaxis.set_major_formatter(plain_numbers())
    axes.yaxis.set_major_formatter(plain_numbers())
    figure.legend(loc="outside right upper")
    return figure
