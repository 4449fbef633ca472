"""Gradient boosting's parameters."""

from typing import Annotated

from treecli.config.parameters import Parameters, Positive, Range, TreeCount, about


class Gbm(Parameters, frozen=True):
    """Gradient boosting on histograms."""

    family = "gbm"
    takes_offset = True

    trees: Annotated[TreeCount | None, about("Rounds of boosting.")] = None
    learning_rate: Annotated[
        Positive | None, about("Share of each tree's step that is taken.", tune=Range(0.01, 0.3, log=True))
    ] = None
