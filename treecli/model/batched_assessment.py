"""Assessing predictions of so many classes that they cannot all be held at once."""

from collections.abc import Callable, Iterator

import numpy as np

from treecli.data.dataset import Dataset
from treecli.model.assessment import Assessment
from treecli.model.predictions import PART_OF_BASIS
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats, starts_of

Batches = Callable[[], Iterator[tuple[slice, Floats]]]  # each call predicts the rows again, a stretch at a time


def _auc(rows: Dataset, own: Floats, batches: Batches) -> float:
    """`metrics.auc`, given each row's probability of its `own` class: every other row is placed among a class's own."""
    order = np.lexsort((own, rows.y))
    starts = starts_of(np.bincount(rows.y.astype(np.int64), minlength=rows.schema.class_count))
    members = {k: order[starts[k] : starts[k + 1]] for k in np.flatnonzero(np.diff(starts) % len(rows)).tolist()}
    scores = {k: own[each] for k, each in members.items()}
    shares_above = {
        k: 1 - np.append(0, rows.weight[each].cumsum()) / rows.weight[each].sum() for k, each in members.items()
    }
    areas, weights = np.zeros((2, rows.schema.class_count))
    for stretch, predicted in batches():
        for k, above in shares_above.items():
            others, theirs = rows.weight[stretch] * (rows.y[stretch] != k), predicted[:, k].copy()
            beaten = above[scores[k].searchsorted(theirs, "left")] + above[scores[k].searchsorted(theirs, "right")]
            areas[k] += (others * beaten).sum() / 2  # a tie counts half
            weights[k] += others.sum()
    return float(np.mean(areas[list(members)] / weights[list(members)])) if members else np.nan


def assess_in_batches(rows: Dataset, batches: Batches) -> Assessment:
    """`assess`, for more than two classes. Every metric but the AUC is a mean over rows."""
    task, own = task_of(rows), np.empty(len(rows))
    metrics, counts = {metric.name: 0.0 for metric in task.metrics}, np.zeros((task.outputs, task.outputs))
    means, whole = [metric for metric in task.metrics if metric.name != "auc"], float(rows.weight.sum())
    for stretch, predicted in batches():
        y, weight = rows.y[stretch], rows.weight[stretch]
        own[stretch] = predicted[np.arange(len(y)), y.astype(np.int64)]
        counts = np.add(counts, task.confusion(y, predicted, weight, None))  # type: ignore[arg-type]
        for metric in means:
            metrics[metric.name] += metric.compute(y, predicted, weight) * float(weight.sum()) / whole
    metrics |= {"accuracy": float(np.trace(counts) / counts.sum()), "auc": _auc(rows, own, batches)}
    return Assessment(PART_OF_BASIS["data"], len(rows), metrics, counts)
