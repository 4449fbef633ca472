"""From votes to probabilities.

In theory the softmax of SAMME's votes is the probability. In practice votes keep growing long after the
classes are learnt, so they are divided by one number, chosen on held-out rows. No predicted class changes.
"""

from typing import NamedTuple

import numpy as np

from treecli.config.families.adaboost import Adaboost
from treecli.data.dataset import Dataset
from treecli.data.splits import Split, make_folds, most_folds
from treecli.models.adaboost.rounds import boost
from treecli.models.base import HeldOut
from treecli.models.links import Link, apply_link
from treecli.runtime.arrays import Floats
from treecli.runtime.executor import checkpoint
from treecli.runtime.jobs import run_jobs
from treecli.runtime.random import derive_seed
from treecli.trees.predict import predict

FOLDS = 5
ENOUGH_ROWS = 1000  # held out; once there are these, no further fold is fitted
LOG_LIMITS = (-3.0, 12.0)
BISECTIONS = 30


class Inputs(NamedTuple):
    data: Dataset
    parameters: Adaboost
    seed: int


def _votes_of_fold(inputs: Inputs, split: Split) -> Floats:
    boosted = boost(inputs.data.take(split.train), inputs.parameters, inputs.seed, lambda _: checkpoint())
    return predict(boosted.trees, inputs.data.x.take(split.test, axis=1))


def _folds(data: Dataset, seed: int) -> list[Split]:
    count = min(FOLDS, most_folds(data))
    chosen: list[Split] = []
    for split in reversed(make_folds(data, count, derive_seed(seed, "temperature")) if count > 1 else []):
        if len(split.test) and sum(len(each.test) for each in chosen) < ENOUGH_ROWS:
            chosen.append(split)
    return chosen


def best_temperature(link: Link, votes: Floats, y: Floats, weight: Floats) -> float:
    """That of least log loss. Labels are softened by one row's worth, so that it exists even with no errors."""
    by_class = np.hstack([np.zeros_like(votes), votes]) if link == "logit" else votes
    doubt = 1 / (len(y) + 1)
    observed = (1 - doubt) * by_class[np.arange(len(y)), y.astype(np.int64)] + doubt * by_class.mean(axis=1)
    low, high = LOG_LIMITS
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        expected = (apply_link(link, votes / np.exp(middle)) * by_class).sum(axis=1)
        low, high = (middle, high) if np.average(expected - observed, weights=weight) > 0 else (low, middle)
    return float(np.exp(high))


def cross_validate_temperature(inputs: Inputs, link: Link) -> tuple[float, HeldOut | None]:
    data = inputs.data
    if not (splits := _folds(data, inputs.seed)):
        return 1.0, None
    votes = np.concatenate(run_jobs(_votes_of_fold, inputs, splits, "Calibrating"))
    rows = np.concatenate([split.test for split in splits])
    temperature = best_temperature(link, votes, data.y[rows], data.weight[rows])
    predicted = np.full((len(data), data.schema.class_count), np.nan)
    predicted[rows] = apply_link(link, votes / temperature)
    return temperature, HeldOut("valid", predicted)
