"""How a family declares its parameters: once, for checking, help, docs and tuning alike."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import msgspec
from msgspec import Meta


class Range(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An interval for `tune` to search."""

    low: float
    high: float
    log: bool = False


def about(description: str, *, tune: Range | list[Any] | None = None) -> Meta:
    """A setting's help, and the values that `tune` tries by default."""
    return Meta(description=description, extra={"tune": tune} if tune else None)


LARGEST_COUNT = 1_000_000_000

Count = Annotated[int, Meta(ge=1, le=LARGEST_COUNT)]
CountOrZero = Annotated[int, Meta(ge=0, le=LARGEST_COUNT)]
TreeCount = Annotated[int, Meta(ge=1, le=1_000_000)]
BinCount = Annotated[int, Meta(ge=2, le=65_535)]
Positive = Annotated[float, Meta(gt=0, le=1e300)]
NonNegative = Annotated[float, Meta(ge=0, le=1e300)]
Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]
Share = Annotated[float, Meta(gt=0, le=1)]
Direction = Annotated[int, Meta(ge=-1, le=1)]
Probability = Annotated[float, Meta(gt=0, lt=1)]


class LossMetric(NamedTuple):
    """A metric that judges a loss fairly, where RMSE would not."""

    name: Literal["mae", "pinball", "deviance"]
    shape: float = 0.0  # the quantile, or the variance power


class Parameters(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of each family's parameters. A default of None means that the family chooses from the data.

    Subclasses refuse combinations that make no sense by raising UserError in `__post_init__`.
    """

    family: ClassVar[str]  # its name on the command line
    module: ClassVar[str] = ""  # in treecli.families, if its `fit` is not in <family>/fit.py
    takes_offset: ClassVar[bool] = False
    logs_draws: ClassVar[bool] = False  # its log follows a sampler, so no round is the best
    averages_rounds: ClassVar[bool] = False  # more rounds only steady it, so a best round would be noise
    takes_many_classes: ClassVar[bool] = True
    nests_trees: ClassVar[bool] = False  # round n of its log is the model with `trees` = n
    blends: ClassVar[tuple[str, ...]] = ()  # parameters of which it blends several values if they are unset
    takes_fold_column: ClassVar[bool] = False  # under `fit`, as the folds of its own cross-validation

    @classmethod
    def has_best_round(cls) -> bool:
        return not (cls.logs_draws or cls.averages_rounds)

    def implied_task(self) -> str | None:
        """The task that these parameters settle, as a Poisson loss settles regression."""
        return None

    def without_columns(self, is_dropped: Callable[[str], bool]) -> "Parameters":
        """These parameters for a table that has lost some of the columns that they may name."""
        return self

    def for_spare_time(self, fits: float, rows: int) -> "Parameters":
        """A model that is better for plain extra work, in about the time of so many `fits` of this one."""
        return self

    def for_trial(self) -> "Parameters":
        """A quicker model that ranks settings as this one would; `tune` fits only the best at full strength."""
        return self

    def for_screening(self) -> "Parameters":
        """A quicker model that finds the columns that this one would, for refits whose results are averaged."""
        return self.for_trial()

    def yardstick(self) -> LossMetric | None:
        """What to judge a regression by, if these parameters aim at something other than the squared error."""
        return None


# Peers' names for the very same ideas.
ALIASES = {
    "ntree": "trees",
    "nrounds": "trees",
    "n_estimators": "trees",
    "eta": "learning_rate",
    "gamma": "min_gain",
    "lambda": "l2",
    "alpha": "l1",
    "colsample_bytree": "colsample",
    "minsplit": "min_split",
    "minbucket": "min_leaf",
    "maxdepth": "max_depth",
    "maxnodes": "max_leaves",
}
