"""A random forest's parameters."""

from typing import Annotated

from treecli.config.families.bagging import Bagging
from treecli.config.parameters import Count, Range, Share, about
from treecli.runtime.errors import UserError


class Forest(Bagging, frozen=True):
    """Bagging in which each split chooses among a few random columns."""

    family = "forest"

    mtry: Annotated[
        Count | None, about("Columns tried at each split: of p, √p for classes and p/3 for numbers, rounded down.")
    ] = None
    mtry_share: Annotated[Share | None, about("mtry as a share of the columns.", tune=Range(0.1, 0.9))] = None

    def __post_init__(self) -> None:
        if self.mtry is not None and self.mtry_share is not None:
            raise UserError("Give mtry or mtry_share, not both.")
