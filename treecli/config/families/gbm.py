"""Gradient boosting's parameters."""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta
from msgspec.structs import replace

from treecli.config.losses import LOSSES, Loss, TaskName
from treecli.config.parameters import (
    BinCount,
    Count,
    CountOrZero,
    Direction,
    Effort,
    Finite,
    NonNegative,
    Parameters,
    Positive,
    Probability,
    Range,
    Share,
    TreeCount,
    about,
)
from treecli.runtime.errors import UserError

Growth = Literal["depthwise", "leafwise", "oblivious"]

LossName: Any = Literal[tuple(LOSSES)]

MOST_LEAVES = 32_768
MOST_INTERACTION_GROUPS = 64
TREES_ONLY = (
    *("growth", "max_depth", "max_leaves", "max_bins", "max_levels", "min_leaf", "min_child_weight", "min_gain"),
    *("subsample", "colsample", "colsample_node", "split_noise", "monotone", "interactions", "early_stopping", "bags"),
)
SMALL_TABLE = 5000  # rows


class Gbm(Parameters, frozen=True):
    """Gradient boosting on histograms. What is left unset is chosen from the table, unless `trees` is given."""

    family = "gbm"
    takes_offset = True
    nests_trees = True
    blends: ClassVar[dict[str, Any]] = {"growth": "oblivious"}

    effort: Annotated[
        Effort,
        about("How much time a fit without `trees` spends: it sets the bags, the members and the rate."),
    ] = "normal"
    auto_features: Annotated[
        bool, about("Whether a fit without `trees` blends in members on crosses, arithmetic and rotations.")
    ] = True
    trees: Annotated[TreeCount | None, about("Rounds of boosting. Unset, held-out rows decide.")] = None
    learning_rate: Annotated[
        Annotated[float, Meta(gt=0, le=2)] | None,
        about("The share of each tree's step that is taken; 0.1 with `trees`."),
    ] = None
    early_stopping: Annotated[
        CountOrZero | None, about("Stop after this many rounds without a better held-out loss; 0 never stops.")
    ] = None
    bags: Annotated[
        Annotated[int, Meta(ge=1, le=100)] | None,
        about("Models to average, each holding out a fold of its own; 1 with `trees`."),
    ] = None
    growth: Annotated[
        Growth | None,
        about("Split every node, the best leaf first, or a whole level alike.", tune=["leafwise", "oblivious"]),
    ] = None
    max_depth: Annotated[
        Annotated[int, Meta(ge=1, le=64)] | None,
        about("The most splits above a leaf; 6 with `trees`, but no limit if leafwise.", tune=Range(3, 10)),
    ] = None
    max_leaves: Annotated[
        Annotated[int, Meta(ge=2, le=MOST_LEAVES)] | None, about("The most leaves in a tree; 31 if leafwise.")
    ] = None
    min_leaf: Annotated[Count | None, about("The fewest rows in a leaf; 1 with `trees`.")] = None
    min_child_weight: Annotated[NonNegative | None, about("The least hessian in a leaf; 1 with `trees`.")] = None
    min_gain: Annotated[NonNegative, about("The gain that a split must reach.")] = 0.0
    l1: Annotated[NonNegative, about("The penalty on the leaves' absolute values.")] = 0.0
    l2: Annotated[
        NonNegative | None,
        about("The penalty on the leaves' squares; 1 with `trees`.", tune=Range(0.3, 100, log=True)),
    ] = None
    subsample: Annotated[Share | None, about("The share of rows for each tree.", tune=Range(0.6, 1))] = None
    colsample: Annotated[Share | None, about("The share of columns for each tree.")] = None
    colsample_node: Annotated[
        Share | None, about("The share of the tree's columns for each split.", tune=Range(0.25, 1))
    ] = None
    split_noise: Annotated[
        NonNegative | None,
        about(
            "Noise in split scores, in units of a useless split's gain; 0 with `trees`.", tune=Range(0.5, 20, log=True)
        ),
    ] = None
    max_bins: Annotated[BinCount | None, about("The most bins for a numeric column; 255 with `trees`.")] = None
    max_levels: Annotated[
        Annotated[int, Meta(ge=2, le=32_000)] | None,
        about("Categories with more levels are split by ordered target statistics; 255 with `trees`."),
    ] = None
    loss: Annotated[LossName | None, about("By default squared, logistic or softmax, as the target asks.")] = None
    quantile: Annotated[Probability | None, about("The quantile that `loss=quantile` fits; 0.5.")] = None
    huber_delta: Annotated[
        Positive | None, about("Where `loss=huber` turns linear; 1.345 robust deviations of the target.")
    ] = None
    tweedie_power: Annotated[
        Annotated[float, Meta(gt=1, lt=2)] | None, about("The variance power of `loss=tweedie`; 1.5.")
    ] = None
    base_score: Annotated[
        Finite | None, about("The first prediction, a mean or a probability; by default the best constant.")
    ] = None
    class_weight: Annotated[
        Literal["balanced"] | dict[str, Positive] | None, about("A weight for each class named, or `balanced`.")
    ] = None
    monotone: Annotated[
        dict[str, Direction] | None, about("Columns whose effect only rises (1) or only falls (-1).")
    ] = None
    interactions: Annotated[
        Literal[0] | tuple[tuple[str, ...], ...] | None,
        about("Groups of columns that may share a branch, as [[a, b], [c, d]]; others act alone. 0: all do."),
    ] = None
    booster: Annotated[Literal["tree", "linear"], about("The base learner.")] = "tree"

    def __post_init__(self) -> None:
        for loss in LOSSES.values():
            if loss.shape_parameter and getattr(self, loss.shape_parameter) is not None and self.loss != loss.name:
                raise UserError(f"{loss.shape_parameter} has no effect unless loss={loss.name}.")
        if self.effort != "normal" and (self.trees or self.booster == "linear"):
            raise UserError("effort has no effect with `trees` or booster=linear, which are the plain algorithms.")
        if not self.auto_features and (self.trees or self.booster == "linear"):
            raise UserError("auto_features has no effect with `trees` or booster=linear, which make no such features.")
        if self.booster == "linear":
            for name in TREES_ONLY:
                if getattr(self, name) != getattr(DEFAULTS, name):
                    raise UserError(f"{name} has no effect with booster=linear.")
        if self.loss and LOSSES[self.loss].derivatives == "quantile" and (self.monotone or self.booster == "linear"):
            raise UserError(f"loss={self.loss} cannot be monotone or linear. Try loss=huber.")
        if self.growth == "oblivious" and self.max_leaves is not None:
            raise UserError("max_leaves has no effect with growth=oblivious. Set max_depth.")
        if self.early_stopping == 0 and self.trees is None:
            raise UserError("early_stopping=0 needs `trees`, the number of rounds.")
        if self.interactions and len(self.interactions) > MOST_INTERACTION_GROUPS:
            raise UserError(f"interactions takes at most {MOST_INTERACTION_GROUPS} groups.")

    def without_columns(self, is_dropped: Callable[[str], bool]) -> "Gbm":
        monotone = {name: sign for name, sign in (self.monotone or {}).items() if not is_dropped(name)} or None
        if not self.interactions:
            return replace(self, monotone=monotone)
        groups = (tuple(name for name in group if not is_dropped(name)) for group in self.interactions)
        return replace(self, monotone=monotone, interactions=tuple(filter(None, groups)) or 0)

    def one_task_settings(self) -> dict[str, TaskName]:
        tasks: dict[str, TaskName] = {"class_weight": "classification"} if self.class_weight else {}
        return tasks | {"loss": LOSSES[self.loss].task} if self.loss else tasks

    @property
    def fits_lines(self) -> bool:
        return self.booster == "linear"

    def chosen_loss(self) -> Loss | None:
        if self.loss is None:
            return None
        loss = LOSSES[self.loss]
        shape = getattr(self, loss.shape_parameter) if loss.shape_parameter else None
        return loss._replace(shape=shape or loss.shape)

    def effort_settings(self, effort: Effort, rows: int) -> dict[str, Any]:
        """Refits that only rank or measure take long steps in one bag, on the columns alone."""
        if self.trees or self.booster == "linear" or effort != "low":
            return {}
        quick = {"bags": 1, "learning_rate": 0.15, "early_stopping": 20}
        return {name: getattr(self, name) or value for name, value in quick.items()} | {"auto_features": False}

    def spelled_out(self, rows: int) -> "Gbm":
        """What its own `effort` stands for depends on the whole table, so its `fit` decides."""
        return self


DEFAULTS = Gbm()
