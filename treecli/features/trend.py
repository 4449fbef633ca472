"""Time in a few long periods.

A tree that may cut anywhere sets the last few days apart, and then predicts all the future as those days, with their
weather and their luck. From periods, the future gets the level of the last one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treecli.data.expressions import AMOUNTS
from treecli.data.schema import Column
from treecli.data.texts import Texts
from treecli.features.stage import Transformer
from treecli.runtime.arrays import Floats
from treecli.runtime.records import require, require_finite, stored

PERIODS = 4
STRAY_SHARE = 0.01  # of the rows, at either end, do not stretch the periods


@stored("trend", "inputs credits cuts middles")
@dataclass(frozen=True, eq=False)
class Trend(Transformer):
    """The middle of a moment's period. So a threshold between two periods reads as the moment that parts them."""

    kind = "trend"

    cuts: Floats  # [period - 1]: where the next one begins
    middles: Floats  # [period]

    def columns(self, inputs: Sequence[Column]) -> list[Column]:
        return [Column(f"trend({inputs[0].name})", inputs[0].kind, missing=inputs[0].missing)]

    def transform(self, inputs: Sequence[Floats], texts: Texts | None) -> Floats:
        (moments,) = inputs
        return np.where(np.isnan(moments), np.nan, self.middles[self.cuts.searchsorted(moments, side="right")])[None]

    def check(self, inputs: Sequence[Column]) -> None:
        require(len(inputs) == 1 and inputs[0].kind in AMOUNTS, "the trend's column")
        require_finite(self.middles, (len(self.cuts) + 1,), "the trend's periods")
        require_finite(self.cuts, (len(self.middles) - 1,), "the trend's periods")
        require((np.diff(self.cuts) >= 0).all(), "the trend's periods")


def fit_trend(column: int, moments: Floats) -> Trend:
    """Periods of one length, in whole units (days, for dates) if they are long."""
    first, last = np.quantile(moments[np.isfinite(moments)], [STRAY_SHARE, 1 - STRAY_SHARE], method="nearest")
    length = last / PERIODS - first / PERIODS
    if length > 2 * PERIODS:
        length, last = np.round(length), np.ceil(last)
    starts = last - length * np.arange(PERIODS, 0, -1)
    return Trend((column,), (1.0,), starts[1:], starts + length / 2)
