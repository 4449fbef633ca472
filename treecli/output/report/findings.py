"""What a report is made from."""

from pathlib import Path
from typing import Literal, NamedTuple

from treecli.explain.dependence.effect import Effect
from treecli.explain.importance import Ranking
from treecli.models.model import Model
from treecli.validation.baseline import Standing
from treecli.validation.calibration import Predicted

Basis = Literal["data", "holdout", "valid", "sealed", "oob", "inner", "folds"]


class Evidence(NamedTuple):
    """Predictions of rows by a model that did not see them."""

    basis: Basis
    judged: Predicted
    ranking: Ranking


class Findings(NamedTuple):
    model: Model
    evidence: Evidence
    standing: Standing
    effects: list[Effect]
    worst: int  # how many of the worst rows to list
    training_file: str | None  # files' names, without their folders
    judged_file: str | None
    folder: Path | None  # the run folder, which may hold a selection or a search
