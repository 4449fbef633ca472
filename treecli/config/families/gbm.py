"""Gradient boosting's parameters."""

from collections.abc import Callable
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from treecli.config.parameters import (
    BinCount,
    Count,
    CountOrZero,
    Direction,
    Finite,
    LossMetric,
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
Loss = Literal["squared", "absolute", "huber", "quantile", "poisson", "gamma", "tweedie", "logistic", "softmax"]

MOST_LEAVES = 32_768
MOST_INTERACTION_GROUPS = 64
LOSS_OF_SHAPE = {"quantile": "quantile", "huber_delta": "huber", "tweedie_power": "tweedie"}
TREES_ONLY = (
    *("growth", "max_depth", "max_leaves", "max_bins", "max_levels", "min_leaf", "min_child_weight", "min_gain"),
    *("subsample", "colsample", "colsample_node", "split_noise", "monotone", "interactions", "early_stopping", "bags"),
)
SMALL_TABLE = 5000  # rows


def fewest_bags(rows: int) -> int:
    """The bags of a default fit. A large table gets more if its rounds are cheap."""
    return 10 if rows < 500 else 6 if rows < SMALL_TABLE else 2


class Gbm(Parameters, frozen=True):
    """Gradient boosting on histograms. What is left unset is chosen from the table, unless `trees` is given."""

    family = "gbm"
    takes_offset = True
    nests_trees = True
    blends = ("growth",)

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
    loss: Annotated[Loss | None, about("By default squared, logistic or softmax, as the target asks.")] = None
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
        for name, loss in LOSS_OF_SHAPE.items():
            if getattr(self, name) is not None and self.loss != loss:
                raise UserError(f"{name} has no effect unless loss={loss}.")
        if self.booster == "linear":
            for name in TREES_ONLY:
                if getattr(self, name) != getattr(DEFAULTS, name):
                    raise UserError(f"{name} has no effect with booster=linear.")
        if self.loss in ("absolute", "quantile") and (self.monotone or self.booster == "linear"):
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

    def implied_task(self) -> str | None:
        if self.loss in ("logistic", "softmax") or self.class_weight:
            return "classification"
        return None if self.loss is None else "regression"

    def for_spare_time(self, fits: float, rows: int) -> "Gbm":
        """More bags, if there is time for over twice as many."""
        fewest = fewest_bags(rows)
        bags = int(min(0.9 * fits * fewest, max(12, 2.5 * fewest)))
        is_settled = self.trees or self.bags or self.booster == "linear"
        return self if is_settled or bags <= 2 * fewest else replace(self, bags=bags)

    def for_trial(self) -> "Gbm":
        """One booster of one kind, in long steps."""
        if self.trees or self.booster == "linear":
            return self
        growth = "leafwise" if self.max_leaves else "oblivious"
        quick = {"bags": 1, "growth": growth, "learning_rate": 0.15, "early_stopping": 20}
        return replace(self, **{name: getattr(self, name) or value for name, value in quick.items()})

    def for_screening(self) -> "Gbm":
        """The blend of kinds stays: one kind alone overlooks more weak columns."""
        return replace(self.for_trial(), growth=self.growth)

    def yardstick(self) -> LossMetric | None:
        return {
            "absolute": LossMetric("mae"),
            "huber": LossMetric("mae"),
            "quantile": LossMetric("pinball", self.quantile or 0.5),
            "poisson": LossMetric("deviance", 1.0),
            "gamma": LossMetric("deviance", 2.0),
            "tweedie": LossMetric("deviance", self.tweedie_power or 1.5),
        }.get(self.loss or "")


DEFAULTS = Gbm()
