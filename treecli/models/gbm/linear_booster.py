"""Boosting with a linear base learner: each round takes a damped Newton step on one coefficient after another."""

import numpy as np

from treecli.config.families.gbm import Gbm
from treecli.data.dataset import Dataset
from treecli.models.base import Fit, Training
from treecli.models.gbm.losses import LOSS, MEASURES, Rows
from treecli.models.gbm.problem import Problem
from treecli.models.linear import as_predictor, centre_terms
from treecli.models.linear.design import Design
from treecli.models.linear.predictor import LinearPredictor
from treecli.runtime.arrays import Floats
from treecli.runtime.progress import task

MOST_ROUNDS = 1000
DEFAULT_RATE = 0.5
CONVERGED = 1e-7  # the relative change in the loss that ends a run without `trees`


class _Stepper:
    """The elastic net's step, for numbers in standard deviations and for levels."""

    def __init__(self, parameters: Gbm, problem: Problem) -> None:
        self.rate = parameters.learning_rate or DEFAULT_RATE
        self.l1, self.l2 = parameters.l1 / problem.unit, 1.0 if parameters.l2 is None else parameters.l2
        self.largest = problem.loss.largest_step

    def __call__(self, now: Floats, gradient: Floats, hessian: Floats, is_penalised: bool) -> Floats:
        pull = hessian * now - gradient
        shrunk = np.sign(pull) * np.maximum(np.abs(pull) - self.l1 * is_penalised, 0)
        goal = shrunk / np.maximum(hessian + self.l2 * is_penalised, 1e-300)
        return np.where(goal == 0, -now, self.rate * np.clip(goal - now, -self.largest, self.largest))


def _sweep(design: Design, rows: Rows, output: int, coefficients: Floats, step_of: _Stepper) -> None:
    scores, gradients, hessians = rows.scores[output], rows.gradients[output], rows.hessians[output]
    for position, values in enumerate(design.dense):
        curvature = hessians * values
        step = step_of(coefficients[position], (gradients * values).sum(), (curvature * values).sum(), position > 0)
        coefficients[position] += step
        scores += step * values
        gradients += step * curvature
    for span, codes in design.categories.values():
        sums: list[np.ndarray] = [
            np.bincount(codes, amounts, span.stop - span.start) for amounts in (gradients, hessians)
        ]
        steps = step_of(coefficients[span], sums[0], sums[1], True)
        coefficients[span] += steps
        scores += steps[codes]
        gradients += hessians * steps[codes]


def _measure(problem: Problem, rows: Rows) -> Floats:
    return problem.refresh(rows, len(rows.y))[0, :MEASURES] / rows.weight.sum()


def _measure_on(data: Dataset, predictor: LinearPredictor, problem: Problem) -> Floats:
    rows = problem.rows(data)
    rows.scores[:] += (predictor.scores(data.x) - problem.base).T / problem.unit
    return _measure(problem, rows)


def fit_linear(training: Training, problem: Problem, parameters: Gbm) -> Fit:
    data = training.data
    design, rows, step_of = Design(data, data.weight), problem.rows(data), _Stepper(parameters, problem)
    coefficients = np.zeros((len(problem.base), design.size))

    def so_far() -> LinearPredictor:
        in_own_units = coefficients * problem.unit
        in_own_units[:, 0] += problem.base
        return as_predictor(data, design, problem.loss.link, in_own_units)

    train, valid = [_measure(problem, rows)], []
    with task("Boosting, linear", parameters.trees) as advance:
        for _ in range(parameters.trees or MOST_ROUNDS):
            for output, own in enumerate(coefficients):
                _sweep(design, rows, output, own, step_of)
            train.append(_measure(problem, rows))
            if training.valid:
                valid.append(_measure_on(training.valid, so_far(), problem))
            advance(1)
            if not parameters.trees and abs(train[-2][LOSS] - train[-1][LOSS]) <= CONVERGED * abs(train[-1][LOSS]):
                break
    centre_terms(predictor := so_far(), data)
    log = problem.curves("train", np.array(train[1:])) | (problem.curves("valid", np.array(valid)) if valid else {})
    return Fit(predictor, log, predictor.predict(data.x, data.offset))
