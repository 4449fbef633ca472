"""A single CART tree's parameters."""

from typing import Annotated, Literal

from msgspec import Meta

from treecli.config.families.xval import FoldCount, check_xval
from treecli.config.losses import TaskName
from treecli.config.parameters import Count, Parameters, Range, about
from treecli.runtime.errors import UserError

Depth = Annotated[int, Meta(ge=1, le=60)]  # a node's number doubles at each level
Few = Annotated[int, Meta(ge=0, le=1000)]
PruningRule = Literal["min", "1se"]


def task_of_criterion(criterion: str | None) -> TaskName:
    return "regression" if criterion == "squared" else "classification"


class Cart(Parameters, frozen=True):
    """One binary tree with cost-complexity pruning, as in R's rpart."""

    family = "cart"

    cp: Annotated[
        Annotated[float, Meta(ge=0, le=1)],
        about("Share of the root's risk that a branch must save per split.", tune=Range(1e-5, 0.05, log=True)),
    ] = 0.01
    min_split: Annotated[Count | None, about("Fewest rows in a node that is split; 20, or 3 × min_leaf.")] = None
    min_leaf: Annotated[
        Count | None, about("Fewest rows in a leaf; a third of min_split.", tune=Range(1, 100, log=True))
    ] = None
    max_depth: Annotated[Depth, about("Most splits from the root to a leaf.", tune=Range(2, 30, log=True))] = 30
    max_leaves: Annotated[Count | None, about("Prune to the largest subtree with at most this many leaves.")] = None
    criterion: Annotated[
        Literal["squared", "gini", "entropy", "misclassification"] | None,
        about("The impurity that splits lower; squared for numbers and gini for classes."),
    ] = None
    risk: Annotated[
        Literal["misclassification", "brier"] | None,
        about("For classes, the loss that pruning weighs; misclassification, or brier to keep good probabilities."),
    ] = None
    xval: Annotated[FoldCount, about("Folds for the CP table's cross-validated error; 0 for none.")] = 10
    rule: Annotated[
        PruningRule | None, about("Prune to the least cross-validated error, or to within one standard error of it.")
    ] = None
    surrogates: Annotated[Few, about("Stand-in splits kept at each node, for missing values.")] = 5
    competitors: Annotated[Few, about("Runner-up splits kept at each node, for `show --table splits`.")] = 4

    def __post_init__(self) -> None:
        check_xval(self.xval)
        if self.rule and not self.xval:
            raise UserError(f"rule={self.rule} needs cross-validated errors. Set xval to 2 or more.")
        if self.risk and self.criterion == "squared":
            raise UserError("risk applies to classes, and criterion=squared to numbers. Leave one out.")

    def one_task_settings(self) -> dict[str, TaskName]:
        tasks: dict[str, TaskName] = {"criterion": task_of_criterion(self.criterion), "risk": "classification"}
        return {name: task for name, task in tasks.items() if getattr(self, name)}

    @property
    def least_split(self) -> int:
        return self.min_split or (3 * self.min_leaf if self.min_leaf else 20)

    @property
    def least_leaf(self) -> int:
        return self.min_leaf or max(round(self.least_split / 3), 1)
