"""Penalised likelihood by Newton's method. Steps come from conjugate gradients, so that the Hessian, which
has millions of cells with many levels or columns, is never formed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treecli.config.losses import Link
from treecli.families.linear.design import Design
from treecli.runtime.arrays import Floats
from treecli.runtime.parallel import checkpoint
from treecli.runtime.progress import task

MOST_STEPS = 60
MOST_INNER_STEPS = 200
MOST_HALVINGS = 40
TOLERANCE = 1e-13  # of the loss that a step promises to remove, relative to the first loss
BLOCK = 256  # dense columns that the preconditioner decorrelates together
MOST_WRITTEN, MOST_WRITTEN_CELLS = 512, 1 << 23  # positions, and positions × rows, of a design that is written out
DAMPING = 1e-9  # relative to the rows' weight; keeps steps finite where nothing else bounds them

Operator = Callable[[Floats], Floats]


class PenalisedLikelihood(NamedTuple):
    design: Design
    link: Link
    targets: Floats  # [output, row]
    weight: Floats
    offset: Floats
    penalty: Floats  # [position]


def _evaluate(problem: PenalisedLikelihood, coefficients: Floats) -> tuple[float, Floats]:
    """The penalised loss, and the means [output, row]."""
    scores = problem.design.times(coefficients) + problem.offset
    if problem.link == "identity":
        losses, means = (scores - problem.targets)[0] ** 2 / 2, scores
    else:
        peak = scores.max(axis=0) if problem.link == "softmax" else np.maximum(scores[0], 0)
        odds = np.exp(scores - peak)
        total = odds.sum(axis=0) + (np.exp(-peak) if problem.link == "logit" else 0)
        losses, means = np.log(total) + peak - (scores * problem.targets).sum(axis=0), odds / total
    return (losses * problem.weight).sum() + (problem.penalty * coefficients**2).sum() / 2, means


def _hessian(problem: PenalisedLikelihood, means: Floats, ridge: Floats) -> Operator:
    def times(direction: Floats) -> Floats:
        change = problem.design.times(direction)
        if problem.link != "identity":
            change = means * (change - (means * change).sum(axis=0))
        return problem.design.transposed_times(change * problem.weight) + ridge * direction

    return times


def _decompose(problem: PenalisedLikelihood) -> list[tuple[slice, Floats, Floats]]:
    """The eigenvalues and eigenvectors of the cross products of each block of dense columns."""
    design, blocks = problem.design, []
    dense, width = design.dense, BLOCK
    is_small = design.size <= MOST_WRITTEN and design.size * len(problem.weight) <= MOST_WRITTEN_CELLS
    if problem.link == "identity" and is_small:  # one block then undoes the categories' overlaps too
        dense, width = design.written_out(), design.size
    for start in range(1, len(dense), width):
        checkpoint()
        span = slice(start, min(start + width, len(dense)))
        scaled = dense[span] * np.sqrt(problem.weight)
        values, vectors = np.linalg.eigh(scaled @ scaled.T)
        blocks.append((span, np.maximum(values, 0), vectors))
    return blocks


def _preconditioner(
    problem: PenalisedLikelihood, means: Floats, ridge: Floats, blocks: list[tuple[slice, Floats, Floats]]
) -> Operator:
    """A cheap inverse of the Hessian: by blocks for numbers, diagonal for the intercept and levels."""
    curvature = problem.weight * (np.ones_like(means) if problem.link == "identity" else means * (1 - means))
    typical = curvature.sum(axis=1, keepdims=True) / problem.weight.sum()
    diagonal = np.abs(problem.design.transposed_times(curvature)) + ridge

    def solve(residual: Floats) -> Floats:
        solved = residual / diagonal
        for span, values, vectors in blocks:
            solved[:, span] = (residual[:, span] @ vectors / (typical * values + ridge[span])) @ vectors.T
        return solved

    return solve


def _conjugate_gradients(hessian: Operator, precondition: Operator, goal: Floats, reduction: float) -> Floats:
    step, residual = np.zeros_like(goal), goal.copy()
    direction = precondition(residual)
    size = first_size = (residual * direction).sum()
    for _ in range(MOST_INNER_STEPS):
        if size <= reduction * first_size:
            break
        checkpoint()
        bent = hessian(direction)
        length = size / (direction * bent).sum()
        step += length * direction
        residual -= length * bent
        solved = precondition(residual)
        size, previous = (residual * solved).sum(), size
        direction = solved + size / previous * direction
    return step


def solve(problem: PenalisedLikelihood) -> Floats:
    """[output, position]: the coefficients of least penalised loss."""
    coefficients = np.zeros((len(problem.targets), problem.design.size))
    ridge = problem.penalty + DAMPING * problem.weight.sum()
    blocks = _decompose(problem)
    loss, means = _evaluate(problem, coefficients)
    enough, reduction = TOLERANCE * loss, 1e-12 if problem.link == "identity" else 1e-3
    with task("Solving") as advance:
        for _ in range(MOST_STEPS):
            residuals = (problem.targets - means) * problem.weight
            downhill = problem.design.transposed_times(residuals) - problem.penalty * coefficients
            precondition = _preconditioner(problem, means, ridge, blocks)
            step = _conjugate_gradients(_hessian(problem, means, ridge), precondition, downhill, reduction)
            if (step * downhill).sum() <= enough:
                return coefficients + step
            for _ in range(MOST_HALVINGS):
                new_loss, means = _evaluate(problem, coefficients + step)
                if new_loss < loss:
                    break
                step /= 2
            else:
                break
            coefficients, loss = coefficients + step, new_loss
            advance(1)
    return coefficients
