"""The explainable boosting machine's parameters."""

from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from treecli.config.families.xval import QUICK_FOLDS, QuickXval, check_xval
from treecli.config.parameters import (
    BinCount,
    Count,
    CountOrZero,
    Direction,
    Effort,
    NonNegative,
    Parameters,
    Range,
    Share,
    TreeCount,
    about,
)
from treecli.runtime.errors import UserError

BAGS = 14


class Ebm(Parameters, frozen=True):
    """An explainable boosting machine: a sum of one curve for each column and a few tables for pairs."""

    family = "ebm"
    takes_offset = True

    interactions: Annotated[
        CountOrZero | tuple[str | tuple[str, str], ...] | None,
        about(
            "How many pairs of columns to find, or the pairs themselves, as in `a & b, a & c` or [[a, b], [a, c]]. "
            "By default, those that stand out from noise; none with `trees`.",
            tune=[1, 5, 20, 60],
        ),
    ] = None
    monotone: Annotated[
        dict[str, Direction] | None,
        about("Columns whose effect may only rise (1) or only fall (-1), as in `area:1, age:-1`."),
    ] = None
    bags: Annotated[
        Annotated[int, Meta(ge=1, le=1000)] | None,
        about("Models to average, each on 6/7 of the rows. 14 by default; 7 with many classes; 1 with `trees`."),
    ] = None
    trees: Annotated[
        TreeCount | None, about("Plain round-robin boosting for this many rounds, of one tree a term each.")
    ] = None
    early_stopping: Annotated[
        CountOrZero | None,
        about("Rounds without a lower held-out loss after which a bag stops. 10 by default; off with `trees`."),
    ] = None
    learning_rate: Annotated[
        Share, about("Share of each tree's step that is taken.", tune=Range(0.01, 0.3, log=True))
    ] = 0.08
    smoothing: Annotated[
        Annotated[int, Meta(ge=0, le=1_000_000)] | None,
        about(
            "First rounds, in which a term takes the mean of all its one-cut trees. 30 by default; 0 with `trees`.",
            tune=Range(0, 100),
        ),
    ] = None
    min_leaf: Annotated[Count, about("Fewest rows in a leaf.", tune=Range(2, 50, log=True))] = 4
    l2: Annotated[NonNegative, about("Damps the steps of small leaves.", tune=Range(0.01, 100, log=True))] = 3.0
    max_bins: Annotated[
        BinCount | None,
        about("Most bins for a numeric column. 1,024 by default; 256 with many classes.", tune=[32, 256, 1024]),
    ] = None
    pair_bins: Annotated[
        Annotated[int, Meta(ge=2, le=255)] | None,
        about(
            "Most bins for a column in a pair. From 8 to 64 by default, growing with the rows.", tune=[8, 16, 32, 64]
        ),
    ] = None
    effort: Annotated[Effort, about("`low` averages 2 bags, and `high` 28.")] = "normal"
    xval: QuickXval = QUICK_FOLDS

    def without_columns(self, is_dropped: Callable[[str], bool]) -> "Ebm":
        def is_broken(pair: str | tuple[str, str]) -> bool:  # a name may hold `&` itself
            if not isinstance(pair, str):
                return any(map(is_dropped, pair))
            joints = (at for at, letter in enumerate(pair) if letter == "&")
            return any(is_dropped(pair[:at]) or is_dropped(pair[at + 1 :]) for at in joints)

        monotone = {name: sign for name, sign in (self.monotone or {}).items() if not is_dropped(name)} or None
        if not isinstance(self.interactions, tuple):
            return replace(self, monotone=monotone)
        whole = tuple(pair for pair in self.interactions if not is_broken(pair))
        return replace(self, monotone=monotone, interactions=whole or 0, pair_bins=self.pair_bins if whole else None)

    @property
    def has_pairs(self) -> bool:
        return self.trees is None if self.interactions is None else bool(self.interactions)

    def __post_init__(self) -> None:
        check_xval(self.xval)
        if self.pair_bins is not None and not self.has_pairs:
            raise UserError("pair_bins has no effect without pairs. Set interactions too.")
        if self.trees and self.effort != "normal":
            raise UserError("effort has no effect with `trees`, which is the plain algorithm.")
        if self.early_stopping == 0 and self.trees is None:
            raise UserError("early_stopping=0 needs `trees`, the number of rounds.")
        if self.trees is not None and (self.smoothing or 0) > self.trees:
            raise UserError("The `smoothing` rounds are among the `trees` rounds, so there cannot be more of them.")

    def effort_settings(self, effort: Effort, rows: int) -> dict[str, Any]:
        if self.trees:
            return {}
        return {"bags": min(self.bags or 2, 2) if effort == "low" else 2 * BAGS}
