"""Weighing members by how well their blend predicts held-out rows."""

from functools import cache, cached_property
from itertools import permutations

import numpy as np

from treecli.data.dataset import Dataset
from treecli.families.gbm.bagging import others
from treecli.families.gbm.losses import GRADIENT_SQUARES, HESSIAN_SIZE, LOSS, MEASURES
from treecli.families.gbm.members import Member
from treecli.families.gbm.objective import Objective
from treecli.runtime.arrays import Bools, Floats

LEAST_SHARES = 12  # weights are whole shares: finer ones would fit noise
PRIOR = 10
BLOCK = 2048


class Blending:
    """Parts of the held-out rows, and the members that predict them."""

    def __init__(self, parts: list[Dataset], members: list[Member], objective: Objective) -> None:
        self.members, self.objective = members, objective
        self.each = max(LEAST_SHARES // len(members), 3)  # a member's shares at first
        self.rows = [objective.rows(part) for part in parts]
        self._known_losses = cache(self._losses)

    def _scores(self, part: int, weights: Floats) -> Floats:
        steps = sum(weight * member.held_out_steps[part] for weight, member in zip(weights, self.members, strict=True))
        return np.ascontiguousarray(self.rows[part].scores + steps)

    def _losses(self, shares: tuple[int, ...]) -> Floats:
        """[part]"""
        weights = np.array(shares) / sum(shares)
        blended = (rows._replace(scores=self._scores(part, weights)) for part, rows in enumerate(self.rows))
        return np.array([self.objective.refresh(rows, BLOCK)[:, LOSS].sum() for rows in blended])

    @cached_property
    def _prior(self) -> float:
        """What uneven weights cost, in the loss's own units: on few rows, the best ones are mostly luck."""
        even = np.full(len(self.members), 1 / len(self.members))
        blended = (rows._replace(scores=self._scores(part, even)) for part, rows in enumerate(self.rows))
        sums = np.vstack([self.objective.refresh(rows, BLOCK) for rows in blended]).sum(axis=0)
        dispersion = sums[MEASURES + GRADIENT_SQUARES] / (sums[MEASURES + HESSIAN_SIZE] or 1)
        return PRIOR * min(dispersion, 2 * abs(sums[LOSS]) / sum(rows.weight.sum() for rows in self.rows))

    def weights(self, voters: Bools | slice = slice(None)) -> Floats:
        """[member]. From equal weights, move one share at a time while that lowers the loss of these parts."""

        def loss(shares: np.ndarray) -> float:
            unevenness = np.var(shares / shares.sum()) * len(shares)
            return float(self._known_losses(tuple(shares))[voters].sum() + self._prior * unevenness)

        shares, moves = np.full(len(self.members), self.each), np.eye(len(self.members), dtype=int)
        while True:
            nearby = [shares - away + to for away, to in permutations(moves, 2) if (shares >= away).all()]
            if not nearby or not loss(best := min(nearby, key=loss)) < loss(shares):
                return shares / shares.sum()
            shares = best

    def honest_scores(self) -> list[Floats]:
        """For each part, [output, row]: under the weights that the other parts choose."""
        return [self._scores(part, self.weights(voters)) for part, voters in enumerate(others(len(self.rows)))]
