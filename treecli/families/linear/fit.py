"""Ridge, logistic and multinomial regression."""

import numpy as np

from treecli.config.families.linear import Linear
from treecli.config.losses import Link
from treecli.data.dataset import Dataset
from treecli.families.base import quick_refits
from treecli.families.linear.design import Design, describe, level_codes
from treecli.families.linear.model import LinearPredictor
from treecli.families.linear.solver import PenalisedLikelihood, solve
from treecli.families.training import Fit, Training
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats, starts_of
from treecli.runtime.limits import require_memory

WORKING_COPIES = 10  # of the scores and of the coefficients, in the solver


def _coefficients(data: Dataset, design: Design, link: Link, weight: Floats, l2: float) -> Floats:
    penalty = np.where(np.arange(design.size) > 0, l2, 0.0)
    offset = data.offset_or_zeros()
    if link != "identity":
        classes = np.array(task_of(data).telling_outputs)
        return solve(PenalisedLikelihood(design, link, (data.y == classes[:, None]) * 1.0, weight, offset, penalty))
    # Ridge regression does not depend on the target's origin or unit, but rounding does.
    centre, spread, *_ = describe(data.y - offset, weight)
    targets = (data.y - offset - centre) / spread
    coefficients = spread * solve(
        PenalisedLikelihood(design, link, targets[None], weight, np.zeros(len(data)), penalty)
    )
    coefficients[:, 0] += centre
    return coefficients


def as_predictor(data: Dataset, design: Design, link: Link, coefficients: Floats) -> LinearPredictor:
    counts, by_position = data.schema.level_counts, coefficients.T
    starts = starts_of(np.maximum(counts, 1) + 1)
    slopes, effects = np.zeros((len(counts), len(coefficients))), np.zeros((starts[-1], len(coefficients)))
    slopes[design.numbers] = by_position[1 : 1 + len(design.numbers)]
    effects[starts[design.gappy] + 1] = by_position[1 + len(design.numbers) : len(design.dense)]
    for column, (span, _) in design.categories.items():
        effects[starts[column] : starts[column + 1]] = by_position[span]
    sizes = np.zeros(len(counts))
    return LinearPredictor(link, by_position[0].copy(), design.scaling, slopes, effects, starts, counts, sizes)


def centre_terms(predictor: LinearPredictor, data: Dataset) -> None:
    """Move each term's mean into the intercept. What training never saw gets 0, the average effect."""
    shares = data.weight / data.weight.sum()
    for column, values in enumerate(data.x):
        term, effects = predictor.term(values, column), predictor.effects_of(column)
        mean = shares @ term
        codes = level_codes(values, len(effects) - 1) if predictor.level_counts[column] else np.isnan(values)
        effects[np.bincount(codes, minlength=len(effects)) > 0] -= mean
        predictor.intercept[:] += mean
        predictor.mean_sizes[column] = (shares @ np.abs(term - mean)).mean()


def fit(training: Training, parameters: Linear) -> Fit:
    data, task = training.data, task_of(training.data)
    cells = task.outputs * (len(data) + data.schema.level_counts.sum() + len(data.x))
    require_memory(8.0 * WORKING_COPIES * cells, "A linear model of so many classes", "Merge rare classes.")
    link = task.default_loss.link
    weight = data.weight / data.weight.mean()
    design = Design(data, weight)
    predictor = as_predictor(data, design, link, _coefficients(data, design, link, weight, parameters.l2))
    centre_terms(predictor, data)
    return Fit(predictor, fitted=predictor.predict(data.x, data.offset), refits=quick_refits(training, parameters.xval))
