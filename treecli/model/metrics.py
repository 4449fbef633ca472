"""Scores of predictions against the truth.

A prediction is an array [row, output]: one output for regression, and a probability a class otherwise.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from treecli.runtime.arrays import Floats, Ints

LEAST_PROBABILITY = 1e-15
LEAST_MEAN = 1e-9  # of the largest target; a rival model may predict what a deviance does not allow


def choose_class(probabilities: Floats, cutoff: Floats | float | None = None) -> Ints:
    """The likeliest class; or, given a cutoff, the positive one wherever its probability reaches that."""
    if cutoff is None:
        return probabilities.argmax(axis=1)
    return (probabilities[:, 1] >= cutoff).astype(np.int64)


def _mean(values: np.ndarray, weight: Floats) -> float:
    return float(np.average(values, weights=weight))


def _of_true_class(y: Floats, predicted: Floats) -> Floats:
    return predicted[np.arange(len(y)), y.astype(np.int64)]


def rmse(y: Floats, predicted: Floats, weight: Floats) -> float:
    errors = y - predicted[:, 0]
    unit = float(np.abs(errors).max()) or 1.0  # squares of huge or tiny errors leave the range of a double
    return unit * _mean((errors / unit) ** 2, weight) ** 0.5


def mae(y: Floats, predicted: Floats, weight: Floats) -> float:
    return _mean(np.abs(y - predicted[:, 0]), weight)


def r2(y: Floats, predicted: Floats, weight: Floats) -> float:
    if y.min() == y.max():
        return np.nan
    ratio = rmse(y, predicted, weight) / (rmse(y, np.array([[_mean(y, weight)]]), weight) or np.nan)
    return 1 - ratio * ratio


def pinball(y: Floats, predicted: Floats, weight: Floats, quantile: float) -> float:
    errors = y - predicted[:, 0]
    return _mean(errors * (quantile - (errors < 0)), weight)


@np.errstate(over="ignore", divide="ignore")  # a wild enough prediction is infinitely bad
def deviance(y: Floats, predicted: Floats, weight: Floats, power: float) -> float:
    """Tweedie's mean deviance: Poisson's at power 1, the gamma's at 2. NaN for targets that it cannot have."""
    if y.min() < 0 or (power == 2 and y.min() == 0):
        return np.nan
    mean = np.maximum(predicted[:, 0], LEAST_MEAN * (y.max() or 1.0))
    if power == 1:
        halves = y * np.log(np.where(y > 0, y / mean, 1)) - y + mean
    elif power == 2:
        halves = np.log(mean / y) + y / mean - 1
    else:
        low, high = 1 - power, 2 - power
        halves = y**high / (low * high) - y * mean**low / low + mean**high / high
    return 2 * _mean(halves, weight)


def logloss(y: Floats, predicted: Floats, weight: Floats) -> float:
    return _mean(-np.log(np.maximum(_of_true_class(y, predicted), LEAST_PROBABILITY)), weight)


def accuracy(y: Floats, predicted: Floats, weight: Floats) -> float:
    return _mean(choose_class(predicted) == y, weight)


def brier(y: Floats, predicted: Floats, weight: Floats) -> float:
    """The squared error of the positive class's probability; with more classes, summed over all."""
    if predicted.shape[1] == 2:
        return _mean((predicted[:, 1] - y) ** 2, weight)
    return _mean((predicted**2).sum(axis=1) - 2 * _of_true_class(y, predicted) + 1, weight)


def roc_steps(is_event: np.ndarray, score: Floats, weight: Floats) -> tuple[Floats, Floats, Floats]:
    """Each distinct score, falling, with the weight of the events and of the others at or above it."""
    order = np.argsort(-score)
    score, weight, is_event = score[order], weight[order], is_event[order]
    ends = np.append(np.flatnonzero(np.diff(score)), len(score) - 1)
    return score[ends], np.cumsum(weight * is_event)[ends], np.cumsum(weight * ~is_event)[ends]


def auc(y: Floats, predicted: Floats, weight: Floats) -> float:
    """The area under the ROC curve; with more than two classes, the mean of each against the rest."""
    areas = []
    for event in range(predicted.shape[1] == 2, predicted.shape[1]):
        if 0 < np.count_nonzero(y == event) < len(y):
            _, hits, false_alarms = roc_steps(y == event, predicted[:, event], weight)
            areas.append(np.trapezoid(np.append(0, hits / hits[-1]), np.append(0, false_alarms / false_alarms[-1])))
    return float(np.mean(areas)) if areas else np.nan


def confusion(y: Floats, chosen: Ints, weight: Floats, class_count: int) -> Floats:
    """[true class, predicted class]: the weight of the rows."""
    cells = y.astype(np.int64) * class_count + chosen
    return np.bincount(cells, weight, class_count**2).astype(np.float64).reshape(class_count, class_count)


class Metric(NamedTuple):
    name: str
    compute: Callable[[Floats, Floats, Floats], float]
    higher_is_better: bool = False
    curve: str | None = None  # the measure of a learning curve that it can be read from

    def loss(self, y: Floats, predicted: Floats, weight: Floats) -> float:
        """The metric, signed so that lower is better."""
        return self.compute(y, predicted, weight) * (-1 if self.higher_is_better else 1)

    def pooled(self, losses: Sequence[float]) -> float:
        """Of folds of about one size. An RMSE is the root of a mean, so its squares are what add up."""
        if self.name.endswith("rmse"):
            return math.hypot(*losses) / math.sqrt(len(losses))
        return float(np.mean(losses))


def loss_metric(name: str, shape: float) -> Metric:
    """The metric that an entry of the table of losses names."""
    computes = {"mae": mae, "pinball": partial(pinball, quantile=shape), "deviance": partial(deviance, power=shape)}
    return Metric(name, computes[name])  # type: ignore[arg-type]
