"""How a family declares its parameters: once, for checking, help, docs and tuning alike."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec
from msgspec import Meta

from treecli.config.losses import Loss, TaskName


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
Effort = Literal["low", "normal", "high"]


class Parameters(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The base of each family's parameters. A default of None means that the family chooses from the data.

    Subclasses refuse combinations that make no sense by raising UserError in `__post_init__`.
    """

    family: ClassVar[str]  # its name on the command line
    module: ClassVar[str] = ""  # in treecli.families, if its `fit` is not in <family>/fit.py
    takes_offset: ClassVar[bool] = False
    logs_draws: ClassVar[bool] = False  # its log follows a sampler, so no round is the best
    has_out_of_bag: ClassVar[bool] = False  # one fit measures itself on the rows that its trees left out
    averages_rounds: ClassVar[bool] = False  # more rounds only steady it, so a best round would be noise
    takes_many_classes: ClassVar[bool] = True
    nests_trees: ClassVar[bool] = False  # round n of its log is the model with `trees` = n
    blends: ClassVar[dict[str, Any]] = {}  # parameters that it blends if they are unset, and a trial's one value

    @classmethod
    def has_best_round(cls) -> bool:
        return not (cls.logs_draws or cls.averages_rounds)

    def one_task_settings(self) -> dict[str, TaskName]:
        """The parameters that are set and suit only one task, as a Poisson loss suits regression."""
        return {}

    def implied_task(self) -> TaskName | None:
        return next(iter(self.one_task_settings().values()), None)

    @property
    def fits_lines(self) -> bool:
        """Whether the effect of a number is a straight line."""
        return False

    def chosen_loss(self) -> Loss | None:
        """The loss that the user has named, with its shape."""
        return None

    def without_columns(self, is_dropped: Callable[[str], bool]) -> Self:
        """These parameters for a table that has lost some of the columns that they may name."""
        return self

    def effort_settings(self, effort: Effort, rows: int) -> dict[str, Any]:
        """What a low or a high effort sets, on a table of so many rows."""
        return {}

    def at_effort(self, effort: Effort, rows: int) -> Self:
        """A lighter or heavier form of this model, whatever its own `effort`. Trials and screenings use `low`."""
        settings = {} if effort == "normal" else self.effort_settings(effort, rows)
        if hasattr(self, "effort"):
            settings["effort"] = "normal"  # it is spelled out now
        return msgspec.structs.replace(self, **settings)

    def spelled_out(self, rows: int) -> Self:
        """With what its own `effort` stands for. Parameters that the user has set stay as they are."""
        effort: Effort = getattr(self, "effort", "normal")
        if effort == "normal":
            return self
        own, defaults = msgspec.structs.asdict(self), msgspec.structs.asdict(type(self)())
        given = {name: value for name, value in own.items() if value != defaults[name] and name != "effort"}
        return msgspec.structs.replace(self.at_effort(effort, rows), **given)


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
