"""A loss on some rows: whether it suits them, and the score that boosting starts from."""

import numpy as np

from treecli.config.losses import Loss
from treecli.config.parameters import Parameters
from treecli.data.dataset import Dataset
from treecli.model.links import apply_link
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option

LEAST_SHARE = 1e-6  # of a class that the rows happen not to hold
FAR_OUT = 100  # times the span of the middle 98% of targets
NEWTON_STEPS = 25


def loss_of(data: Dataset, parameters: Parameters) -> Loss:
    return parameters.chosen_loss() or task_of(data).default_loss


def check_loss(loss: Loss, data: Dataset) -> None:
    """Refuse a loss of the right task that these rows do not allow."""
    target = data.schema.target
    if not task_of(data).score_count(loss.link):
        classes = len(target.classes)
        raise UserError(f"loss={loss.name} needs two classes, and {target.name!r} has {classes}. Use loss=softmax.")
    if loss.link == "softmax" and data.offset is not None:
        raise UserError(f"An offset has no effect on the softmax of several classes. Leave out {option('offset')}.")
    if loss.targets != "any":
        least = data.y.min()
        if least < 0 or (least == 0 and loss.targets == "above 0"):
            raise UserError(f"loss={loss.name} needs {target.name!r} to be {loss.targets}, but it reaches {least:g}.")


def weighted_quantile(values: Floats, weight: Floats, share: float) -> float:
    return float(np.quantile(values, share, weights=weight, method="inverted_cdf"))


def _steady_mean(values: Floats, weight: Floats) -> float:
    """The mean, except that a wild value is first pulled in: all other rows would start far off because of it."""
    low, high = np.quantile(values[:: len(values) // 50_000 + 1], [0.01, 0.99], method="nearest")
    if high > low:
        values = np.clip(values, low - FAR_OUT * (high - low), high + FAR_OUT * (high - low))
    return float(values[0] + np.average(values - values[0], weights=weight))


def _with_offsets(log_odds: Floats, y: Floats, weight: Floats, offset: Floats) -> Floats:
    """The constant that fits best beside the offsets, by Newton's method."""
    start = log_odds - offset.mean()
    for _ in range(NEWTON_STEPS):
        chance = apply_link("logit", start + offset[:, None])[:, 1]
        step = (weight * (y - chance)).sum() / max((weight * chance * (1 - chance)).sum(), 1e-300)
        start += np.clip(step, -1, 1)
    return start


def starting_score(
    loss: Loss, y: Floats, weight: Floats, offset: Floats, outputs: int, pseudo_count: float = 0.0
) -> Floats:
    """[score]: the constant of least loss. Each class counts as if it had `pseudo_count` more weight."""
    if loss.link == "identity":
        if loss.centre == "mean":
            return np.array([_steady_mean(y - offset, weight)])
        return np.array([weighted_quantile(y - offset, weight, loss.shape if loss.centre == "quantile" else 0.5)])
    if loss.link == "log":
        exposure = apply_link("log", np.outer([1 - loss.shape, 2 - loss.shape], offset)) * weight
        return np.log([max((exposure[0] * y).sum() / exposure[1].sum(), 1e-30)])
    totals = np.bincount(y.astype(np.int64), weight, max(outputs, 2)) + pseudo_count
    logs = np.log(np.maximum(totals / weight.sum(), LEAST_SHARE))
    if loss.link == "softmax":
        return logs - logs.mean()
    log_odds = logs[1:] - logs[0]
    return _with_offsets(log_odds, y, weight, offset) if offset.any() else log_odds
