"""AdaBoost's parameters."""

from typing import Annotated, Literal

from msgspec import Meta

from treecli.config.families.bagging import Bins
from treecli.config.families.xval import QUICK_FOLDS, QuickXval, check_xval
from treecli.config.losses import TaskName
from treecli.config.parameters import Count, Parameters, Range, TreeCount, about

Loss = Literal["linear", "square", "exponential"]
Rate = Annotated[float, Meta(ge=1e-6, le=100)]
Temperature = Annotated[float, Meta(ge=1e-6, le=1e6)]


class Adaboost(Parameters, frozen=True):
    """Small trees in turn, each heeding the rows that the others got wrong: SAMME for classes, R2 for numbers."""

    family = "adaboost"
    module = "forest.adaboost"
    nests_trees = True

    trees: Annotated[TreeCount, about("The number of trees, unless one is perfect or useless.")] = 200
    learning_rate: Annotated[Rate, about("Multiplies each tree's vote.", tune=Range(0.03, 1.0, log=True))] = 1.0
    max_depth: Annotated[
        Count | None,
        about(
            "Most splits from root to leaf: 2⌈log₂ classes⌉, or 6 for numbers, unless max_leaves is set.",
            tune=Range(1, 12),
        ),
    ] = None
    max_leaves: Annotated[Count | None, about("Most leaves in a tree; the best splits are made first.")] = None
    min_split: Annotated[Count, about("Fewest rows in a node that may be split.")] = 2
    min_leaf: Annotated[Count, about("Fewest rows in a leaf.", tune=Range(1, 30, log=True))] = 1
    resample: Annotated[bool, about("Grow each tree on rows drawn by their weights, not on weighted rows.")] = False
    loss: Annotated[Loss | None, about("For numbers, how an error raises a row's weight; linear by default.")] = None
    temperature: Annotated[
        Temperature | None, about("For classes, divides the votes to give probabilities; by default cross-validated.")
    ] = None
    max_bins: Bins = None
    xval: QuickXval = QUICK_FOLDS

    def __post_init__(self) -> None:
        check_xval(self.xval)

    def one_task_settings(self) -> dict[str, TaskName]:
        tasks: dict[str, TaskName] = {"loss": "regression", "temperature": "classification"}
        return {name: task for name, task in tasks.items() if getattr(self, name)}
