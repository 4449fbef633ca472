"""What a search has learnt so far, in a form that can be saved and taken up again."""

from typing import Any, Literal

from msgspec import Struct


class Trial(Struct, frozen=True):
    """Losses are the metric, signed so that lower is better."""

    number: int
    values: dict[str, Any]  # as proposed
    state: Literal["complete", "stopped", "failed"]
    losses: list[float] = []  # on each fold that it ran
    loss: float | None = None  # pooled; if stopped, what that was heading for
    seconds: float = 0.0  # in all
    trees: int | None = None  # the best count, where one fit scored them all
    by_trees: dict[int, list[float]] = {}  # under `grid`, the losses of every count listed
    problem: str = ""

    @property
    def chosen(self) -> dict[str, Any]:
        return self.values if self.trees is None else self.values | {"trees": self.trees}


class Progress(Struct, frozen=True):
    digest: str  # of the rows and of every setting that bears on the trials
    folds: int  # how many score a trial
    trials: list[Trial]


def ranked(trials: list[Trial]) -> list[Trial]:
    """The complete trials, the best first."""
    return sorted((trial for trial in trials if trial.state == "complete"), key=lambda trial: trial.loss or 0.0)
