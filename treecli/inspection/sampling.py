"""How many rows a mean needs. That depends on the model, the rows and the seed, and never on the clock."""

from collections.abc import Iterator

import numpy as np

from treecli.model.abilities import Predictor, TreePredictor
from treecli.model.pipeline import learner_of
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import counted

FEW_ROWS = 5000  # a table of no more is used whole
CHEAP_STEPS = 100_000_000  # and so is one that takes no more steps down trees: a second or two
FIRST_ROWS = 512  # enough to tell how much rows differ
GROWTH = 1.5
NODES_PER_STEP = 8  # as rows visit them a vector at a time


def steps_per_row(predictor: Predictor, every_path: bool = False) -> int:
    """What a prediction costs, or a visit to `every_path` as in TreeSHAP. Other learners are quick beside trees."""
    if not isinstance(learner := learner_of(predictor), TreePredictor):
        return 0
    return len(learner.trees.nodes) // NODES_PER_STEP if every_path else int(learner.trees.depths.sum())


def growing_samples(rows: int, first: int = FIRST_ROWS) -> Iterator[slice]:
    """Stretches of shuffled rows. After each, the caller may find that it has seen enough."""
    start, stop = 0, first
    while start < rows:
        stop = stop if stop * GROWTH < rows else rows
        yield slice(start, stop)
        start, stop = stop, int(stop * GROWTH)


def standard_error(deviations: Floats, shares: Floats, rows: int) -> Floats:
    """Of a mean with these `shares` of the weight, as an estimate of that over all the `rows`. `deviations[row, …]`
    are from the mean."""
    return np.sqrt(np.einsum("r,r...,r...->...", shares**2, deviations, deviations) * (1 - len(shares) / rows))


def some_of(used: int, rows: int, noun: str = "row") -> str:
    return f"a random {used:,} of " * (used < rows) + counted(rows, noun)
