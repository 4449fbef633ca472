"""A fitted function of encoded rows, and its abilities. Other code asks for an ability, never for a family."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol, runtime_checkable

from treecli.config.losses import Link
from treecli.data.dataset import Dataset
from treecli.data.schema import Schema
from treecli.data.texts import Texts
from treecli.model.links import apply_link
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Bytes, Floats
from treecli.runtime.records import require
from treecli.trees.checks import check_ensemble
from treecli.trees.ensemble import Ensemble
from treecli.trees.predict import predict

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Predictor(ABC):
    """A fitted function of encoded rows. Its fields are arrays (typed as in runtime.arrays), plain values,
    and records of those. `@stored` gives it its place in the model file."""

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

    def reading(self, texts: Texts | None) -> "Predictor":
        """This predictor, for rows with these texts."""
        return self

    def features(self, x: Floats) -> Floats:
        """[feature, row]: what its learner reads."""
        return x

    def predict_rows(self, rows: Dataset) -> Floats:
        return self.reading(rows.texts).predict(rows.x, rows.offset)

    @property
    def predicts_from_scores(self) -> bool:
        """Whether a prediction is the link of the scores, so that changing a part of those changes it alike."""
        return True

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
        require(len(self.trees.base) == task_of(schema).score_count(self.link) > 0, "the outputs")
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

    def out_of_bag(self, data: Dataset) -> Bytes | None:
        """[tree, row], packed eight rows to a byte from the lowest bit: whether the tree left the row out. None unless
        `data` holds exactly the training rows, in their order (without any holdout), and some were left out."""

    def predict_out_of_bag(self, data: Dataset) -> Floats | None:
        """[row, output], by the trees that left each row out; NaN if none did."""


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
