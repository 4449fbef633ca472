"""The linear baseline's parameters."""

from typing import Annotated

from treecli.config.families.xval import QUICK_FOLDS, QuickXval, check_xval
from treecli.config.parameters import NonNegative, Parameters, Range, about


class Linear(Parameters, frozen=True):
    """Ridge, logistic or multinomial regression: the baseline that trees have to beat."""

    family = "linear"
    takes_offset = True

    l2: Annotated[
        NonNegative,
        about(
            "Ridge penalty on the coefficients of levels and of standardised numbers.",
            tune=Range(0.001, 10_000, log=True),
        ),
    ] = 1.0
    xval: QuickXval = QUICK_FOLDS

    def __post_init__(self) -> None:
        check_xval(self.xval)

    @property
    def fits_lines(self) -> bool:
        return True
