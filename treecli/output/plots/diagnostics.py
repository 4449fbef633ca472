"""Predictions against the truth: ROC and calibration curves for classes, residuals for numbers."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from treecli.data.dataset import Dataset
from treecli.model.metrics import auc, roc_steps
from treecli.model.predictions import Predictions
from treecli.model.tasks import task_of
from treecli.output.plots.canvas import COLOURS, GREY, fitted_scale, label, new_figure, plain_numbers, styled
from treecli.runtime.arrays import Floats, Ints

MOST_POINTS = 5000
MOST_BINS = 10
ROWS_PER_BIN = 25


def diagnostics(predictions: Predictions, cutoff: float | None) -> Iterator[tuple[str, Figure]]:
    """Each picture that suits the task, with a stem for its file."""
    data, predicted = predictions.data, predictions.values
    if task_of(data).has_residuals:
        yield "residuals", residual_plots(data, predicted)
    else:
        yield "roc", roc_curves(data, predicted, cutoff)
        yield "calibration", calibration_curves(data, predicted)


def _events(data: Dataset) -> list[int]:
    """The classes that get a curve: the positive one of two, or the commonest of many."""
    if data.schema.class_count == 2:
        return [1]
    counts = np.bincount(data.y.astype(np.int64))
    return sorted(int(code) for code in np.argsort(-counts, kind="stable")[: len(COLOURS)] if counts[code])


def _subject(data: Dataset) -> str:
    target, shown = data.schema.target, len(_events(data))
    if len(target.classes) == 2:
        return f"{label(target.name, 24)} = {label(target.classes[1], 24)}"
    return label(target.name, 24) + (f": the {shown} commonest classes" if shown < len(target.classes) else "")


def _thinned(count: int) -> Ints:
    return np.linspace(0, count - 1, min(count, MOST_POINTS)).astype(np.int64)


def _binned_means(by: Floats, values: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """The means of `by` and `values`, and the effective rows, in bins of `by` with about as many rows each."""
    count = int(np.clip(len(by) // ROWS_PER_BIN, 2, MOST_BINS))
    edges = np.quantile(by, np.arange(1, count) / count)
    bins = np.unique(np.searchsorted(edges, by), return_inverse=True)[1]
    totals = np.bincount(bins, weight)
    centres, means = (np.bincount(bins, weight * each) / totals for each in (by, values))
    return centres, means, 1 / np.bincount(bins, (weight / totals[bins]) ** 2)


@styled()
def roc_curves(data: Dataset, predicted: Floats, cutoff: float | None = None) -> Figure:
    figure = new_figure(5.6, 5.4)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", label="chance")
    for event in _events(data):
        is_event, chance = data.y == event, predicted[:, event]
        if is_event.all() or not is_event.any():
            continue
        scores, hits, alarms = roc_steps(is_event, chance, data.weight)
        recall, false_rate = np.append(0, hits / hits[-1]), np.append(0, alarms / alarms[-1])
        area = auc(is_event.astype(float), np.column_stack([1 - chance, chance]), data.weight)
        name, shown = label(data.schema.target.classes[event], 24), _thinned(len(recall))
        axes.plot(false_rate[shown], recall[shown], label=f"AUC {area:.3f}: {name}")
        if data.schema.class_count == 2:
            chosen = 0.5 if cutoff is None else cutoff
            at = np.count_nonzero(scores >= chosen)
            axes.plot(false_rate[at], recall[at], "o", color=COLOURS[1], label=f"cutoff {chosen:.3g}")
    axes.set(title=f"ROC for {_subject(data)}", xlabel="False positive rate", ylabel="True positive rate")
    axes.legend(loc="lower right")
    return figure


@styled()
def calibration_curves(data: Dataset, predicted: Floats) -> Figure:
    """Bars are Wilson's 95% limits."""
    figure = new_figure(5.6, 5.4)
    axes = figure.subplots()
    lines = axes.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    for event in _events(data):
        centres, rates, rows = _binned_means(predicted[:, event], (data.y == event).astype(float), data.weight)
        lines += axes.plot(centres, rates, marker="o", markersize=4)
        pull = 1.96**2 / rows
        middle, half = rates + pull / 2, np.sqrt(pull * rates * (1 - rates) + pull**2 / 4)
        limits = (middle - half) / (1 + pull), (middle + half) / (1 + pull)
        axes.vlines(centres, *limits, color=lines[-1].get_color(), alpha=0.4)
    names = [label(data.schema.target.classes[event], 24) for event in _events(data)]
    axes.legend(lines, ["perfect", *(f"class {name}" for name in names)], loc="upper left")
    axes.set(
        title=f"Calibration for {_subject(data)}",
        xlabel="Predicted probability",
        ylabel="Observed share, with 95% limits",
    )
    return figure


@styled()
def residual_plots(data: Dataset, predicted: Floats) -> Figure:
    """On the scale that the model fits."""
    figure = new_figure(9.5, 4.4)
    against_truth, against_misses = figure.subplots(1, 2)
    fitted, scale, shown = predicted[:, 0], fitted_scale(data.schema.target), _thinned(len(data))
    misses = data.y - fitted
    for axes, values in (against_truth, data.y), (against_misses, misses):
        opacity = float(np.clip(300 / len(shown), 0.2, 0.8))
        axes.scatter(fitted[shown], values[shown], s=9, alpha=opacity, linewidths=0, rasterized=True)
        axes.set_xlabel(f"Predicted {scale}")
        axes.locator_params(axis="x", nbins=5)
        axes.xaxis.set_major_formatter(plain_numbers())
        axes.yaxis.set_major_formatter(plain_numbers())
    ends = [fitted.min(), fitted.max()]
    against_truth.plot(ends, ends, color=GREY, linestyle=":")
    sample = f" ({len(shown):,} of {len(data):,} rows)" if len(shown) < len(data) else ""
    against_truth.set(title=f"Actual against predicted{sample}", ylabel=f"Actual {scale}")
    against_misses.axhline(0, color=GREY, linestyle=":")
    centres, means, _ = _binned_means(fitted, misses, data.weight)
    against_misses.plot(centres, means, color=COLOURS[1], marker="o", markersize=3, label="mean")
    against_misses.set(title="Residuals", ylabel="Actual − predicted")
    against_misses.legend()
    return figure
