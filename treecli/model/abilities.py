"""What a family is: a module with `fit(training, parameters) -> Fit` and `PREDICTOR`, the class it fits.

Everything else asks a predictor for an ability, never for its family.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from treecli.config.families import parameters_of
from treecli.data.dataset import Dataset
from treecli.data.schema import Schema
from treecli.model.links import Link, apply_link, score_count
from treecli.runtime.arrays import Floats, Ints
from treecli.trees.checks import check_ensemble, require
from treecli.trees.ensemble import Ensemble
from treecli.trees.predict import predict

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Predictor(ABC):
    """A fitted function of encoded rows. Its fields are arrays (typed as in runtime.arrays), plain values,
    and dataclasses or named tuples of those; the model file stores them without further help."""

    link: Link

    @abstractmethod
    def scores(self, x: Floats) -> Floats:
        """[row, output]: the values for `x[column, row]` on the model's additive scale."""

    @abstractmethod
    def check(self, schema: Schema) -> None:
        """Raise ValueError unless every method can safely run: the fields may come from an edited file."""

    def predict(self, x: Floats, offset: Floats | None = None) -> Floats:
        """[row, output]: the mean on the fitted scale, or each class's probability."""
        scores = self.scores(x)
        return apply_link(self.link, scores if offset is None else scores + offset[:, None])

    def importances(self) -> dict[str, Floats]:
        """The family's own measures, each with a value a column; the first is the one to rank by."""
        return {}

    def summary(self, schema: Schema) -> dict[str, str | int | float]:
        """A few labelled facts for `show` and the report."""
        return {}

    def tables(self, schema: Schema) -> dict[str, "pd.DataFrame"]:
        """What `show --table NAME` can print."""
        return {}


@dataclass(frozen=True, eq=False)
class TreePredictor(Predictor):
    """A predictor whose scores are one ensemble's."""

    trees: Ensemble

    def scores(self, x: Floats) -> Floats:
        return predict(self.trees, x)

    def check(self, schema: Schema) -> None:
        require(len(self.trees.base) == score_count(self.link, schema.class_count) > 0, "the outputs")
        check_ensemble(self.trees, schema.level_counts)


@runtime_checkable
class Additive(Protocol):
    """The ability of a predictor whose scores are an intercept plus named terms."""

    @property
    def intercept(self) -> Floats:
        """[output]"""

    def term_columns(self) -> list[tuple[int, ...]]:
        """The columns that each term reads."""

    def term_scores(self, x: Floats) -> Floats:
        """[row, term, output]"""


@runtime_checkable
class Posterior(Protocol):
    """The ability of a predictor that keeps posterior draws."""

    def draws(self, x: Floats) -> Floats:
        """[row, draw]: the mean on the fitted scale, or the positive class's probability."""

    def score_draws(self, x: Floats) -> Floats:
        """[row, draw], on the additive scale."""

    def part_reading(self, columns: list[int]) -> "Posterior":
        """A quicker model, whose scores differ from this one's by what does not depend on these columns."""

    def scores(self, x: Floats) -> Floats:
        """[row, 1]: the mean of `score_draws`."""

    def interval(self, x: Floats, level: float, predictive: bool) -> Floats:
        """[row, 2]: limits for a new observation if `predictive`, else for what `draws` gives."""


@runtime_checkable
class OutOfBag(Protocol):
    """The ability of a tree predictor whose trees each saw a sample of the rows. Its prediction is the mean
    of the trees' leaves (each tree's weight is 1 / trees), and `trees.base` is zero."""

    def out_of_bag(self, data: Dataset) -> Callable[[int], Ints] | None:
        """A function from a tree's number to the rising positions of the rows that it did not see, drawn
        again from the seed. None unless `data` holds exactly the training rows, in their order (without any
        holdout), and the trees left some out."""


class Trace(NamedTuple):
    """A quantity at every sweep of some Markov chains: σ, or for classes the training rows' log loss."""

    values: Floats  # [chain, sweep]
    burn: int  # the sweeps discarded at the start
    r_hat: float
    effective_size: float


@runtime_checkable
class Traced(Protocol):
    """The ability of a predictor that was drawn by Markov chains."""

    def chain_trace(self) -> Trace: ...


class Training(NamedTuple):
    """What a family is given."""

    data: Dataset
    seed: int
    valid: Dataset | None = None  # scored for the log; it must not steer the fit…
    may_stop_on_valid: bool = False  # …unless this is set and the user asked for early stopping
    is_inner: bool = False  # a fold or trial: work that changes no prediction may be left out


class HeldOut(NamedTuple):
    """Predictions of training rows by parts of the model that did not see them."""

    name: str  # "oob", or "valid" for inner folds
    predicted: Floats  # [row, output]; NaN for a row that was never held out


@dataclass(frozen=True, eq=False)
class Fit:
    """What a family returns."""

    predictor: Predictor
    log: dict[str, Floats] = field(default_factory=dict)  # a value a round, named as by metrics.log_entries
    fitted: Floats | None = None  # predictions of the training rows, if they are worth a training error
    held_out: HeldOut | None = None
    remark: str = ""  # for the user, if this fit becomes the model


def family_module(family: str) -> ModuleType:
    """Imported on demand, so that a run loads only the kernels of its own family."""
    return import_module(f"treecli.families.{parameters_of(family).module or family + '.fit'}")
