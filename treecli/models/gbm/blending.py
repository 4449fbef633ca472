"""Weighing the recipes by how well their mixture predicts the held-out rows."""

from itertools import permutations

import numpy as np

from treecli.models.gbm.losses import LOSS, Rows
from treecli.models.gbm.problem import Problem
from treecli.runtime.arrays import Floats

PARTS = 12  # weights are whole parts: finer ones would fit noise
BLOCK = 2048


def blend_weights(held_out: list[Rows], steps: list[Floats], problem: Problem) -> Floats:
    """`steps[recipe][output, row]` add to the held-out rows' scores. From equal weights, move one part at a
    time from one recipe to another while that lowers the loss."""
    rows = Rows(*(np.hstack(arrays) for arrays in zip(*held_out, strict=True)))

    def loss(parts: np.ndarray) -> float:
        scores = rows.scores + sum(part / PARTS * step for part, step in zip(parts, steps, strict=True))
        return float(problem.refresh(rows._replace(scores=np.ascontiguousarray(scores)), BLOCK)[:, LOSS].sum())

    parts, moves = np.full(len(steps), PARTS // len(steps)), np.eye(len(steps), dtype=int)
    least = loss(parts)
    while True:
        nearby = [parts - away + to for away, to in permutations(moves, 2) if (parts >= away).all()]
        losses = list(map(loss, nearby))
        if not min(losses) < least:
            return parts / parts.sum()
        parts, least = nearby[np.argmin(losses)], min(losses)
