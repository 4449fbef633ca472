"""What a report is made from."""

from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

from treecli.inspection.dependence.effect import Effect
from treecli.inspection.importance import Ranking
from treecli.model.model import Model
from treecli.validation.baseline import Standing
from treecli.validation.calibration import Predicted

Basis = Literal["data", "holdout", "valid", "sealed", "oob", "inner", "folds"]


class Evidence(NamedTuple):
    """Predictions of rows by a model that did not see them."""

    basis: Basis
    judged: Predicted
    ranking: Ranking


class Origin(NamedTuple):
    """Where the rows and the run are. Files are named without their folders, as a report is passed around."""

    training_file: str | None
    training_rows: int | None
    judged_file: str | None
    folder: Path | None  # the run folder, which may hold a selection or a search


class Findings(NamedTuple):
    model: Model
    evidence: Evidence
    standing: Standing
    effects: list[Effect]
    worst: int  # how many of the worst rows to list
    columns: pd.DataFrame  # how each was read
    origin: Origin
