"""What a family is given, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from treecli.data.dataset import Dataset
from treecli.data.splits import Split
from treecli.model.abilities import Predictor
from treecli.model.curves import Curves
from treecli.model.predictions import Basis, HeldOutBySubtree, Predictions
from treecli.runtime.arrays import Floats


class Training(NamedTuple):
    """What a family is given."""

    data: Dataset
    seed: int
    valid: Dataset | None = None  # the eval set: it is scored for the curves, and must not steer the fit…
    may_stop_on_valid: bool = False  # …unless this is set and the user asked for early stopping
    measures_itself: bool = True  # if not, only the predictor and the eval set's curves are wanted


class Refits(NamedTuple):
    """How a model is to be measured if no part of it can do that honestly: by refits on these splits."""

    splits: Sequence[Split]
    basis: Basis = "inner"
    with_curves: bool = False  # then the refits have all the model's rounds; otherwise they are of low effort


@dataclass(frozen=True, eq=False)
class Fit:
    """What a family returns."""

    predictor: Predictor
    curves: Curves = field(default_factory=Curves)
    fitted: Floats | None = None  # predictions of the training rows, if they are worth a training error
    held_out: Predictions | None = None  # of training rows, by parts of the model that did not see them
    refits: Refits | None = None  # if it has no such parts
    by_subtree: HeldOutBySubtree | None = None
    remark: str = ""  # for the user, if this fit becomes the model
