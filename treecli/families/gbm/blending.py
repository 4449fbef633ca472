"""Weighing kinds of tree by how well their blend predicts held-out rows."""

from functools import cache, cached_property
from itertools import permutations

import numpy as np

from treecli.data.dataset import Dataset
from treecli.families.gbm.bagging import others
from treecli.families.gbm.losses import LOSS
from treecli.families.gbm.objective import Objective
from treecli.runtime.arrays import Bools, Floats
from treecli.trees.ensemble import Ensemble
from treecli.trees.predict import predict

SHARES = 12  # weights are whole shares: finer ones would fit noise
BLOCK = 2048


class Blending:
    """Parts of the held-out rows, and what each kind's `trees[kind][part]` add to their scores."""

    def __init__(self, parts: list[Dataset], trees: list[list[Ensemble]], objective: Objective) -> None:
        self.parts, self.trees, self.objective, self.kinds = parts, trees, objective, len(trees)
        self.rows = [objective.rows(part) for part in parts]
        self._known_losses = cache(self._losses)

    @cached_property
    def steps(self) -> list[list[Floats]]:
        """[part][kind]. The weight of a lone kind needs none."""
        return [[predict(kind[at], part.x).T for kind in self.trees] for at, part in enumerate(self.parts)]

    def _scores(self, part: int, weights: Floats) -> Floats:
        steps = sum(weight * step for weight, step in zip(weights, self.steps[part], strict=True))
        return np.ascontiguousarray(self.rows[part].scores + steps)

    def _losses(self, shares: tuple[int, ...]) -> Floats:
        """[part]"""
        weights = np.array(shares) / SHARES
        blended = (rows._replace(scores=self._scores(part, weights)) for part, rows in enumerate(self.rows))
        return np.array([self.objective.refresh(rows, BLOCK)[:, LOSS].sum() for rows in blended])

    def weights(self, voters: Bools | slice = slice(None)) -> Floats:
        """[kind]. From equal weights, move one share at a time while that lowers the loss of these parts."""

        def loss(shares: np.ndarray) -> float:
            return float(self._known_losses(tuple(shares))[voters].sum())

        shares, moves = np.full(self.kinds, SHARES // self.kinds), np.eye(self.kinds, dtype=int)
        while True:
            nearby = [shares - away + to for away, to in permutations(moves, 2) if (shares >= away).all()]
            if not nearby or not loss(best := min(nearby, key=loss)) < loss(shares):
                return shares / shares.sum()
            shares = best

    def honest_scores(self) -> list[Floats]:
        """For each part, [output, row]: under the weights that the other parts choose."""
        return [self._scores(part, self.weights(voters)) for part, voters in enumerate(others(len(self.rows)))]
