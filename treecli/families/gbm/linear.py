"""Boosting with a linear base learner: each round takes a damped Newton step on one coefficient after another."""

from collections.abc import Sequence

import numpy as np

from treecli.config.families.gbm import Gbm
from treecli.data.dataset import Dataset
from treecli.families.base import warn_of_cap
from treecli.families.gbm.losses import HUBER, LOSS, MEASURES, ScoredRows
from treecli.families.gbm.objective import Objective
from treecli.families.linear.design import Design
from treecli.families.linear.fit import as_predictor, centre_terms
from treecli.families.linear.model import LinearPredictor
from treecli.families.training import Fit, Training
from treecli.runtime.arrays import Floats
from treecli.runtime.progress import task

MOST_ROUNDS = 1000
DEFAULT_RATE = 0.5
CONVERGED = 1e-7  # the relative change in the loss that ends a run without `trees`


class _Stepper:
    """The elastic net's step, for numbers in standard deviations and for levels."""

    def __init__(self, parameters: Gbm, objective: Objective) -> None:
        self.rate = parameters.learning_rate or DEFAULT_RATE
        self.l1, self.l2 = parameters.l1 / objective.unit, 1.0 if parameters.l2 is None else parameters.l2
        self.largest = objective.loss.largest_step
        self.delta = objective.derivatives.shape if objective.derivatives.kind == HUBER else None

    def curvatures(self, rows: ScoredRows, output: int) -> Floats:
        """The hessians; for Huber's loss the weights of reweighted least squares, whose steps can exceed delta."""
        if self.delta is None:
            return rows.hessians[output]
        return rows.weight * (self.delta / np.maximum(np.abs(rows.scores[0] - rows.y), self.delta))

    def __call__(self, now: Floats, sums: Sequence[Floats], is_penalised: bool) -> Floats:
        """`sums` are of the gradients, the curvatures and, for Huber's loss, the hessians."""
        gradient, hessian = sums[0], sums[-1]
        if self.delta is not None:  # penalties weigh against all of the rows, or they would outweigh the distant ones
            gradient = gradient * (hessian / np.maximum(sums[1], 1e-300))
        pull = hessian * now - gradient
        shrunk = np.sign(pull) * np.maximum(np.abs(pull) - self.l1 * is_penalised, 0)
        goal = shrunk / np.maximum(hessian + self.l2 * is_penalised, 1e-300)
        return np.where(goal == 0, -now, self.rate * np.clip(goal - now, -self.largest, self.largest))


def _sweep(design: Design, rows: ScoredRows, output: int, coefficients: Floats, step_of: _Stepper) -> None:
    scores, gradients, curvatures = rows.scores[output], rows.gradients[output], step_of.curvatures(rows, output)
    hessians = [] if step_of.delta is None else [rows.hessians[output]]
    for position, values in enumerate(design.dense):
        curvature = curvatures * values
        terms = (gradients, curvature, *(each * values for each in hessians))
        step = step_of(coefficients[position], [(each * values).sum() for each in terms], position > 0)
        coefficients[position] += step
        scores += step * values
        gradients += step * curvature
    for span, codes in design.categories.values():
        sums: list[np.ndarray] = [
            np.bincount(codes, amounts, span.stop - span.start) for amounts in (gradients, curvatures, *hessians)
        ]
        steps = step_of(coefficients[span], sums, True)
        coefficients[span] += steps
        scores += steps[codes]
        gradients += curvatures * steps[codes]


def _measure(objective: Objective, rows: ScoredRows) -> Floats:
    return objective.refresh(rows, len(rows.y))[0, :MEASURES] / rows.weight.sum()


def _measure_on(data: Dataset, predictor: LinearPredictor, objective: Objective) -> Floats:
    rows = objective.rows(data)
    rows.scores[:] += (predictor.scores(data.x) - objective.base).T / objective.unit
    return _measure(objective, rows)


def fit_linear(training: Training, objective: Objective, parameters: Gbm) -> Fit:
    data = training.data
    design, rows, step_of = Design(data, data.weight), objective.rows(data), _Stepper(parameters, objective)
    coefficients = np.zeros((len(objective.base), design.size))

    def so_far() -> LinearPredictor:
        in_own_units = coefficients * objective.unit
        in_own_units[:, 0] += objective.base
        return as_predictor(data, design, objective.loss.link, in_own_units)

    train, valid = [_measure(objective, rows)], []
    with task("Boosting, linear", parameters.trees) as advance:
        for _ in range(parameters.trees or MOST_ROUNDS):
            for output, own in enumerate(coefficients):
                _sweep(design, rows, output, own, step_of)
            train.append(_measure(objective, rows))
            if training.valid:
                valid.append(_measure_on(training.valid, so_far(), objective))
            advance(1)
            if not parameters.trees and abs(train[-2][LOSS] - train[-1][LOSS]) <= CONVERGED * abs(train[-1][LOSS]):
                break
        else:
            if not parameters.trees:
                warn_of_cap(MOST_ROUNDS, "Set more `trees`.")
    centre_terms(predictor := so_far(), data)
    curves = objective.curves("train", np.array(train[1:]))
    if valid:
        curves += objective.curves("valid", np.array(valid))
    return Fit(predictor, curves, predictor.predict(data.x, data.offset))
