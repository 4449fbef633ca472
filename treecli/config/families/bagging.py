"""Bagging's parameters, which a forest shares."""

from typing import Annotated, Literal

from treecli.config.families.cart import task_of_criterion
from treecli.config.losses import TaskName
from treecli.config.parameters import BinCount, Count, Parameters, Range, Share, TreeCount, about

Bins = Annotated[
    BinCount | None, about("Most ranges into which a column's numbers are grouped; by default 1,023 or more.")
]
Criterion = Annotated[
    Literal["squared", "gini", "entropy"] | None,
    about("The impurity that splits lower; squared for numbers and gini for classes."),
]


class Bagging(Parameters, frozen=True):
    """The mean of deep trees, each grown on a random sample of the rows."""

    family = "bagging"
    module = "forest.fit"
    nests_trees = True
    averages_rounds = True
    has_out_of_bag = True

    trees: Annotated[TreeCount, about("The number of trees.")] = 500
    criterion: Criterion = None
    min_split: Annotated[
        Count | None,
        about(
            "Fewest rows, repeats counted, in a node that may be split: 2 for classes, 6 for numbers.",
            tune=Range(2, 60, log=True),
        ),
    ] = None
    min_leaf: Annotated[Count, about("Fewest rows, repeats counted, in a leaf.", tune=Range(1, 20, log=True))] = 1
    max_depth: Annotated[Count | None, about("Most splits from root to leaf; no limit by default.")] = None
    max_leaves: Annotated[Count | None, about("Most leaves in a tree; the best splits are made first.")] = None
    subsample: Annotated[
        Share | None,
        about("Rows drawn for a tree, as a share: 1 with replacement, 0.632 without.", tune=Range(0.3, 0.95)),
    ] = None
    replace: Annotated[bool, about("Draw rows with replacement.", tune=[True, False])] = True
    balanced: Annotated[bool, about("Draw from every class as many rows as from the rarest.")] = False
    max_bins: Bins = None

    def one_task_settings(self) -> dict[str, TaskName]:
        tasks: dict[str, TaskName] = {"balanced": "classification", "criterion": task_of_criterion(self.criterion)}
        return {name: task for name, task in tasks.items() if getattr(self, name)}
