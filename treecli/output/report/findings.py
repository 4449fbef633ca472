"""What a report is made from."""

from typing import NamedTuple

import pandas as pd

from treecli.inspection.dependence.effect import Effect
from treecli.inspection.importance import Ranking
from treecli.model.model import Model
from treecli.model.predictions import Predictions
from treecli.validation.comparison import BaselineComparison


class Origin(NamedTuple):
    """Where the rows are. Files are named without their folders, as a report is passed around."""

    training_file: str | None
    training_rows: int | None
    held_out_file: str | None


class Findings(NamedTuple):
    model: Model
    held_out: Predictions
    comparison: BaselineComparison
    ranking: Ranking
    effects: list[Effect]
    worst: int  # how many of the worst rows to list
    columns: pd.DataFrame  # how each was read
    origin: Origin
    selection: pd.DataFrame | None  # the verdicts of an earlier selection
    trials: pd.DataFrame | None  # of the search that found the model
