"""What predictions are worth: their scores beside those of a guess that ignores every column."""

from typing import NamedTuple

import numpy as np

from treecli.data.schema import Target
from treecli.data.splits import units
from treecli.model.assessment import Assessment, Costs, assess
from treecli.model.links import Link
from treecli.model.metrics import Metric, find_metric, metrics_for
from treecli.runtime.arrays import Floats
from treecli.runtime.parallel import checkpoint
from treecli.runtime.random import generator
from treecli.validation.calibration import Predicted

DRAWS = 200
TAILS = (0.025, 0.975)
FEWEST_UNITS = 10  # rows or groups; fewer cannot tell skill from luck


class Standing(NamedTuple):
    assessment: Assessment
    baseline: dict[str, float]  # by metric: the score of the guess that does best by it
    ranges: dict[str, tuple[float, float]]  # by metric: 95% limits, from resampling the rows
    advantage: tuple[float, float] | None  # 95% limits of the share of the guess's loss that the model saves


def deciding_metric(target: Target) -> Metric:
    """Unlike the log loss, the Brier score is not ruled by one confident mistake."""
    return find_metric(target, "brier" if target.classes else None)


def _guesses(judged: Predicted, link: Link) -> list[Floats]:
    """Each is [row, output]. They come from the judged rows themselves, so no other constant does better."""
    data, target = judged.data, judged.data.schema.target
    y, weight = data.y, data.weight
    if target.classes:
        shares = np.bincount(y.astype(np.int64), weight, len(target.classes)) / weight.sum()
        return [np.broadcast_to(shares, judged.values.shape)]
    levels = [0.5, *([target.yardstick[1]] if target.yardstick and target.yardstick[0] == "pinball" else [])]
    constants = [np.average(y, weights=weight), *np.quantile(y, levels, weights=weight, method="inverted_cdf")]
    if target.transform:
        constants.append(np.log(np.average(target.untransform(y), weights=weight)))
    guesses = [np.full(len(y), constant) for constant in constants]
    if data.offset is not None and link == "identity":
        guesses.append(data.offset + np.average(y - data.offset, weights=weight))
    elif data.offset is not None:
        exposure = np.exp(data.offset - data.offset.max())
        guesses.append(exposure * (weight @ y) / (weight @ exposure))
    return [guess[:, None] for guess in guesses]


def _best_guess(metric: Metric, judged: Predicted, guesses: list[Floats]) -> Floats:
    return min(guesses, key=lambda guess: metric.loss(judged.data.y, guess, judged.data.weight))


def _baseline(judged: Predicted, guesses: list[Floats], costs: Costs | None) -> dict[str, float]:
    y, weight = judged.data.y, judged.data.weight
    metrics = metrics_for(judged.data.schema.target)
    scores = {metric.name: metric.compute(y, _best_guess(metric, judged, guesses), weight) for metric in metrics}
    if costs:
        scores["cost"] = float(min(guesses[0][0] * costs))
    return scores


def _limits(draws: list[float]) -> tuple[float, float]:
    low, high = np.quantile(draws, TAILS)
    return float(low), float(high)


def weigh_up(judged: Predicted, link: Link, cutoff: float | None, costs: Costs | None) -> Standing:
    """The limits come from a Bayesian bootstrap, in which the rows of a group or a moment move together."""
    data, predicted = judged
    target, guesses, unit = data.schema.target, _guesses(judged, link), units(data)
    assessment, baseline = assess("test", data, predicted, cutoff, costs), _baseline(judged, guesses, costs)
    if unit.max() + 1 < FEWEST_UNITS or not np.ptp(data.y):
        return Standing(assessment, baseline, {}, None)
    deciding = deciding_metric(target)
    guess, random = _best_guess(deciding, judged, guesses), generator(0, "resampled rows")
    leading = find_metric(target, "accuracy" if target.classes else "mae")
    chosen = predicted if cutoff is None else np.eye(2)[(predicted[:, 1] >= cutoff).astype(np.int64)]
    scores, gains = [], []
    for _ in range(DRAWS):
        checkpoint()
        weight = data.weight * random.exponential(size=unit.max() + 1)[unit]
        scores.append(leading.compute(data.y, chosen, weight))
        gains.append(1 - deciding.loss(data.y, predicted, weight) / (deciding.loss(data.y, guess, weight) or np.nan))
    return Standing(assessment, baseline, {leading.name: _limits(scores)}, _limits(gains))
