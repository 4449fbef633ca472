"""Backward elimination by cross-validation."""

from typing import NamedTuple

import numpy as np

from treecli.explain.importance import worsening
from treecli.explain.probes import SHUFFLES, Screening, verdict_table
from treecli.explain.refits import Bench, every_column, judge_all
from treecli.runtime.arrays import Floats
from treecli.runtime.progress import task

SHARE_PER_STEP = 0.15  # rounded down, and at least one column


class Step(NamedTuple):
    losses: Floats  # [fold]
    removed: list[int]  # after it, the weakest first


def _eliminate(bench: Bench) -> tuple[list[Step], float]:
    """The steps from all columns down to one, and the loss with that one shuffled, which stands for none."""
    columns, steps = every_column(bench.data), []
    with task("Removing columns", len(columns)) as advance:
        while columns:
            (outcomes,) = judge_all(bench, [columns], SHUFFLES)
            importances = np.mean([outcome.increases for outcome in outcomes], axis=(0, 1))
            weakest = np.argsort(importances, kind="stable")[: max(int(SHARE_PER_STEP * len(columns)), 1)]
            steps.append(Step(np.array([outcome.loss for outcome in outcomes]), [columns[at] for at in weakest]))
            columns = [column for column in columns if column not in steps[-1].removed]
            advance(len(weakest))
    return steps, float(steps[-1].losses.mean() + importances[0])


def _tolerance(excess: Floats) -> float:
    """The typical standard error of `excess[step, fold]`. Folds differ far more from one another than two sets
    of columns do on one fold, so the error of the loss itself would pass real losses off as noise."""
    errors = excess.std(axis=1, ddof=min(excess.shape[1] - 1, 1)) / np.sqrt(excess.shape[1])
    return float(np.median(errors[errors > 0])) if errors.any() else 0.0


def screen_by_elimination(bench: Bench) -> Screening:
    steps, loss_of_none = _eliminate(bench)
    losses = np.array([step.losses for step in steps])
    means = losses.mean(axis=1)
    best = int(means.argmin())
    least_after = np.minimum.accumulate(np.append(means[1:], loss_of_none)[::-1])[::-1]
    costs, tolerance = np.maximum(least_after - means[best], 0), _tolerance(losses - losses[best])
    sizes = np.array([len(step.removed) for step in steps])
    step_of = np.repeat(np.arange(len(steps)), sizes)[::-1]
    names = [bench.data.schema.names[column] for step in steps for column in step.removed][::-1]
    metric = bench.metric
    table = verdict_table(names, costs[step_of], tolerance, np.where(costs[step_of] > tolerance, "keep", "drop"))
    table["columns"] = np.cumsum(sizes[::-1])[::-1][step_of]
    table[f"cv_{metric.name}"] = means[step_of] * (-1 if metric.higher_is_better else 1)
    method = (
        f"The model was cross-validated on {bench.size} folds, the columns with the least held-out permutation "
        f"importance were removed, and this was repeated down to one column, in {len(steps)} steps. A column's "
        f"importance is the least {worsening(metric)}, against the best step, of any step that goes without it. The "
        "threshold is the typical standard error of such a difference, so the columns kept are the fewest that do as "
        f"well as the best step. `columns` and `cv_{metric.name}` describe the last step that had the column."
    )
    return Screening(table, f"{worsening(metric)} without it and all weaker columns", "one standard error", method)
