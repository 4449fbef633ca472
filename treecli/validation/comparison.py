"""Is A better than B? Always by the paired difference of their losses: over folds, or over blocks of rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treecli.config.losses import Link
from treecli.data.splits import blocks, units
from treecli.model.assessment import Assessment, Costs, assess
from treecli.model.metrics import Metric, choose_class
from treecli.model.predictions import Predictions
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats, Ints
from treecli.runtime.parallel import checkpoint
from treecli.validation.calibration import with_own_cutoffs

MOST_BLOCKS = 50
FEWEST_UNITS = 10  # rows or groups; fewer cannot tell skill from chance


class Difference(NamedTuple):
    mean: float
    standard_error: float  # NaN from a single pair
    pairs: int

    @property
    def limits(self) -> tuple[float, float]:
        """95% limits. The factor is within 1% of Student's t from eight pairs up."""
        reach = (1.96 + 2.4 / max(self.pairs - 2, 0.25)) * self.standard_error
        return self.mean - reach, self.mean + reach


def paired_difference(first: Floats, second: Floats | float, overlap: float = 0.0) -> Difference:
    """Of `first` less `second`, passing over pairs with a NaN.

    Folds share training rows, so they vary less than fresh samples would. With their `overlap`, Nadeau and
    Bengio's term (2003) makes up for that, and keeps repeats from faking precision.
    """
    differences = np.asarray(first - second, dtype=np.float64)
    differences = differences[~np.isnan(differences)]
    if len(differences) < 2:
        return Difference(float(differences.sum()) if len(differences) else math.nan, math.nan, len(differences))
    unit = float(np.abs(differences).max()) or 1.0  # squares of huge or tiny losses leave the range of a double
    with np.errstate(invalid="ignore"):  # an infinite loss has no spread
        spread = unit * float((differences / unit).std(ddof=1))
    return Difference(float(differences.mean()), spread * math.sqrt(1 / len(differences) + overlap), len(differences))


def _jackknife(metric: Metric, predictions: Predictions, predicted: Floats, block: Ints) -> tuple[float, Floats]:
    """The loss, and its pseudo-values over the rows' blocks. They vary as the blocks' own losses would, and exist
    even where a block is too small for the metric."""
    y, _, weight = predictions.arrays
    whole, without, count = metric.loss(y, predicted, weight), [], int(block.max()) + 1
    for left_out in range(count if count > 1 else 0):
        checkpoint()
        rest = block != left_out
        without.append(metric.loss(y[rest], predicted[rest], weight[rest]))
    return whole, count * whole - (count - 1) * np.array(without)


def loss_difference(metric: Metric, predictions: Predictions, rival: Floats | None = None) -> Difference:
    """By how much the loss of the predictions exceeds that of a `rival`'s for the same rows; or else exceeds 0."""
    block = blocks(predictions.data, MOST_BLOCKS)
    loss, pseudo_values = _jackknife(metric, predictions, predictions.values, block)
    other, other_values = (0.0, 0.0) if rival is None else _jackknife(metric, predictions, rival, block)
    return paired_difference(pseudo_values, other_values)._replace(mean=loss - other)


class PooledFolds(NamedTuple):
    predictions: Predictions
    fold: Ints  # [row], from 0


def pooled_difference(
    metric: Metric, first: Sequence[PooledFolds], second: Sequence[PooledFolds], overlap: float = 0.0
) -> Difference:
    """By how much the loss of `first` exceeds that of `second`. Each has an entry for each repeat of the same folds."""
    if first is second:
        return Difference(0.0, 0.0, 0)
    (loss, pseudo_values), (other, other_values) = (
        zip(*(_jackknife(metric, each, each.values, fold) for each, fold in repeats), strict=True)
        for repeats in (first, second)
    )
    difference = paired_difference(np.concatenate(pseudo_values), np.concatenate(other_values), overlap)
    return difference._replace(mean=float(np.mean(loss) - np.mean(other)))


class BaselineComparison(NamedTuple):
    """What predictions are worth beside a guess that ignores every column."""

    assessment: Assessment
    baseline: dict[str, float]  # by metric: the score of the guess that does best by it
    limits: tuple[float, float] | None  # 95% limits of the task's `plain_metric`
    advantage: tuple[float, float] | None  # 95% limits of the share of the guess's loss that the model saves


def _plain_limits(predictions: Predictions, cutoff: float | None) -> tuple[float, float]:
    task = task_of(predictions.table)
    if cutoff is not None:
        answers = task.as_outputs(choose_class(predictions.values, predictions.cutoff_or(cutoff)).astype(np.float64))
        predictions = Predictions(predictions.basis, predictions.table, answers, predictions.rows)
    low, high = loss_difference(task.plain_metric, predictions).limits
    return (max(-high, 0.0), min(-low, 1.0)) if task.plain_metric.higher_is_better else (max(low, 0.0), high)


def compare_with_baseline(
    predictions: Predictions, link: Link, cutoff: float | None, costs: Costs | None
) -> BaselineComparison:
    """The guesses come from these very rows, so no other constant does better."""
    predictions = with_own_cutoffs(predictions, costs)
    data, task = predictions.data, task_of(predictions.table)
    guesses = task.baselines(data, link)

    def best_guess(metric: Metric) -> Floats:
        return min(guesses, key=lambda guess: metric.loss(data.y, guess, data.weight))

    baseline = {metric.name: metric.compute(data.y, best_guess(metric), data.weight) for metric in task.metrics}
    if costs:
        baseline["cost"] = float(min(guesses[0][0] * costs))
    assessment, metric = assess(predictions, cutoff, costs), task.robust_metric
    if units(data).max() + 1 < FEWEST_UNITS or not np.ptp(data.y):
        return BaselineComparison(assessment, baseline, None, None)
    low, high = loss_difference(metric, predictions, best_guess(metric)).limits
    scale = baseline[metric.name] or math.nan
    return BaselineComparison(assessment, baseline, _plain_limits(predictions, cutoff), (-high / scale, -low / scale))
