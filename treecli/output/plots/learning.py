"""Learning curves, and trace plots of Markov chains."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from treecli.config.families import parameters_of
from treecli.data.schema import Target
from treecli.model.abilities import Trace
from treecli.model.curves import Curves
from treecli.model.tasks import task_of
from treecli.output.plots.canvas import COLOURS, GREY, fitted_scale, label, new_figure, plain_numbers, styled

MOST_POINTS = 4000
HISTOGRAM_BINS = 30


def _draw_chains(course: Axes, spread: Axes, trace: Trace) -> None:
    sweeps, settled = np.arange(1, trace.values.shape[1] + 1), trace.values[:, trace.burn :]
    shown = slice(None, None, -(-len(sweeps) // MOST_POINTS))
    edges = np.histogram_bin_edges(settled, HISTOGRAM_BINS)
    for chain, values in enumerate(trace.values):
        colour = COLOURS[chain % len(COLOURS)]
        name = f"chain {chain + 1}" if len(trace.values) <= len(COLOURS) else None
        course.plot(sweeps[shown], values[shown], color=colour, lw=0.5, alpha=0.7)
        counts, _ = np.histogram(settled[chain], edges)
        spread.stairs(counts, edges, orientation="horizontal", color=colour, lw=1.3, label=name)
    # The first sweeps lie far above the rest, and would flatten it.
    height = edges[-1] - edges[0]
    course.set_ylim(edges[0] - 0.1 * height, edges[-1] + 0.6 * height)


@styled()
def trace_plot(trace: Trace, target: Target) -> Figure:
    """Each chain's course, and beside it the distribution after burn-in. Chains that agree overlap."""
    figure = new_figure(9, 4.4)
    course, spread = figure.subplots(1, 2, sharey=True, width_ratios=[4, 1])
    _draw_chains(course, spread, trace)
    if trace.burn:
        course.axvspan(0, trace.burn, color=GREY, alpha=0.15, lw=0, label="burn-in")
    title = f"Chains for {label(target.name)}"
    if np.isfinite(trace.r_hat):
        title += f": R-hat {trace.r_hat:.2f}, {trace.effective_size:,.0f} effective draws"
    quantity = "Log loss on the training rows" if target.classes else f"Noise σ of {fitted_scale(target)}"
    course.set(title=title, xlabel="Sweep", ylabel=quantity, xlim=(0, trace.values.shape[1]))
    course.xaxis.set_major_locator(MaxNLocator(integer=True))
    course.yaxis.set_major_formatter(plain_numbers())
    spread.set(xlabel="Sweeps after burn-in", xticks=[])
    if course.get_legend_handles_labels()[0] or spread.get_legend_handles_labels()[0]:
        figure.legend(loc="outside lower center", ncols=5)
    return figure


PARTS = {"train": "training", "valid": "held out", "test": "held-out folds", "oob": "out of bag"}


def error_label(target: Target) -> str:
    return "Log loss" if target.classes else f"RMSE of {fitted_scale(target)}"


@styled()
def learning_curve(curves: Curves, target: Target, family: str) -> Figure:
    """From `fit`, or from `cv`, whose spreads become bands."""
    figure = new_figure()
    axes = figure.subplots()
    rounds, of_draws = np.arange(1, curves.rounds + 1), parameters_of(family).logs_draws
    for (part, meaning), colour in zip(PARTS.items(), (GREY, COLOURS[0], COLOURS[0], COLOURS[1]), strict=True):
        curve = curves.get(part, task_of(target).curve_measures[0])
        if curve is None or np.isnan(curve.values).all():
            continue
        values, spread = curve.values, curve.spread
        axes.plot(rounds, values, color=colour, label=meaning, marker="o" if len(rounds) == 1 else "")
        if spread is not None:
            axes.fill_between(rounds, values - spread, values + spread, color=colour, alpha=0.15, lw=0)
        if part != "train" and len(rounds) > 1 and parameters_of(family).has_best_round():
            best = int(np.nanargmin(values))
            least = f"least: {plain_numbers()(values[best])} at {rounds[best]}"
            axes.plot(rounds[best], values[best], "o", color=colour, label=least)
    axes.set(
        title=f"Learning curve of {family} for {label(target.name)}",
        xlabel="Sweep (single draws, which err more than their mean)" if of_draws else "Round",
        ylabel=error_label(target),
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(plain_numbers())
    if axes.lines:
        axes.legend()
    return figure
