"""Early stopping on a held-out loss."""

import math
from collections.abc import Callable


class EarlyStopping:
    """Looks at the losses one by one, so that where batches of rounds happen to end makes no difference.

    `to_beat(loss)` is what a later loss must fall below to count as progress from that one, and renew the patience.
    """

    def __init__(self, patience: int, to_beat: Callable[[float], float] = float) -> None:
        self.patience, self._threshold_after = patience, to_beat
        self.rounds = self.best_round = self._renewed = 0
        self._best = self._to_beat = math.inf

    @property
    def rounds_left(self) -> int:
        return self._renewed + self.patience - self.rounds

    def observe(self, loss: float) -> bool:
        """Take in the next round's loss, and say whether it is the best so far."""
        self.rounds += 1
        if loss < self._to_beat:
            self._to_beat, self._renewed = self._threshold_after(loss), self.rounds
        is_best = loss < self._best or self.rounds == 1
        if is_best:
            self._best, self.best_round = loss, self.rounds
        return is_best
