"""Learning curves."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from treecli.config.families import parameters_of
from treecli.data.schema import Target
from treecli.output.plots.canvas import COLOURS, GREY, fitted_scale, label, new_figure, plain_numbers, styled

PARTS = {"train": "training", "valid": "held out", "test": "held-out folds", "oob": "out of bag"}


def error_label(target: Target) -> str:
    return "Log loss" if target.classes else f"RMSE of {fitted_scale(target)}"


@styled()
def learning_curve(log: pd.DataFrame, target: Target, family: str) -> Figure:
    """The curves of a `log.csv`, from `fit` or from `cv`, whose spreads become bands."""
    figure = new_figure()
    axes = figure.subplots()
    metric = "logloss" if target.classes else "rmse"
    of_draws = parameters_of(family).logs_draws
    for (part, meaning), colour in zip(PARTS.items(), (GREY, COLOURS[0], COLOURS[0], COLOURS[1]), strict=True):
        curve = log.get(f"{part}_{metric}", log.get(f"{part}_{metric}_mean"))
        if curve is None or curve.isna().all():
            continue
        axes.plot(log["round"], curve, color=colour, label=meaning, marker="o" if len(log) == 1 else "")
        if (spread := log.get(f"{part}_{metric}_std")) is not None:
            axes.fill_between(log["round"], curve - spread, curve + spread, color=colour, alpha=0.15, lw=0)
        if part != "train" and len(log) > 1 and parameters_of(family).has_best_round():
            best = int(np.nanargmin(curve))
            least = f"least: {plain_numbers()(curve.iloc[best])} at {log['round'].iloc[best]}"
            axes.plot(log["round"].iloc[best], curve.iloc[best], "o", color=colour, label=least)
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
