"""CHAID's parameters."""

from typing import Annotated

from msgspec import Meta

from treecli.config.families.cart import Depth
from treecli.config.families.xval import FoldCount, check_xval
from treecli.config.parameters import Count, Parameters, Range, Share, about


class Chaid(Parameters, frozen=True):
    """One tree of multiway splits, chosen by significance tests."""

    family = "chaid"

    alpha_merge: Annotated[
        Share, about("Levels merge while their test's p-value is above this.", tune=Range(0.001, 0.5, log=True))
    ] = 0.05
    alpha_split: Annotated[
        Share, about("A node splits if the adjusted p-value is at most this.", tune=Range(0.001, 1.0, log=True))
    ] = 0.05
    max_depth: Annotated[Depth, about("Most splits from the root to a leaf.", tune=Range(2, 10))] = 5
    min_split: Annotated[Count, about("Fewest rows in a node that is split.")] = 20
    min_leaf: Annotated[Count, about("Fewest rows in a leaf; smaller groups merge.", tune=Range(3, 100, log=True))] = 7
    max_bins: Annotated[
        Annotated[int, Meta(ge=2, le=100)], about("Most intervals that a number is cut into.", tune=[5, 10, 20, 40])
    ] = 10
    frequency_weights: Annotated[bool, about("A row of weight w counts as w observations in tests and sizes.")] = False
    xval: Annotated[FoldCount, about("Folds for the cross-validated error; 0 for none.")] = 10

    def __post_init__(self) -> None:
        check_xval(self.xval)
