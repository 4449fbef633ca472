"""From a model's additive scores to means and probabilities."""

import math

import numpy as np

from treecli.config.losses import Link
from treecli.runtime.arrays import Floats
from treecli.runtime.jit import kernel

LARGEST_EXPONENT = 700.0


@kernel
def _normal_tails(scores: Floats, probabilities: Floats) -> None:
    for row in range(len(scores)):
        tail, likelier = math.erfc(abs(scores[row, 0]) / math.sqrt(2)) / 2, int(scores[row, 0] > 0)
        probabilities[row, likelier], probabilities[row, 1 - likelier] = 1 - tail, tail


def apply_link(link: Link, scores: Floats) -> Floats:
    """`scores[row, output]` as a prediction: one column for regression, one a class otherwise."""
    if link == "identity":  # a sum of many trees' class shares can round to just over 1
        return np.minimum(scores, 1.0) if scores.shape[1] > 1 else scores
    if link == "log":
        return np.exp(np.minimum(scores, LARGEST_EXPONENT))
    if link == "logit":
        return 1 / (1 + np.exp(np.minimum(np.hstack([scores, -scores]), LARGEST_EXPONENT)))
    if link == "probit":
        probabilities = np.empty((len(scores), 2))
        _normal_tails(np.ascontiguousarray(scores), probabilities)
        return probabilities
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
