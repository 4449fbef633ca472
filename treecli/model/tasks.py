"""Kinds of target. A task knows its outputs, links, metrics and result columns, so other code need not ask which it is.

Predictions are arrays [row, output] on the scale that the model fits.
"""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from treecli.config.losses import LOSSES, Link, Loss
from treecli.data.dataset import Dataset
from treecli.data.schema import Schema, Target
from treecli.model import metrics
from treecli.model.metrics import Metric, choose_class
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError, suggestion


class Task(ABC):
    curve_measures: ClassVar[tuple[str, ...]]  # of a learning curve; the first is the loss
    has_residuals: ClassVar[bool] = False  # from which prediction intervals can be made

    def __init__(self, target: Target) -> None:
        self.target = target

    @property
    def name(self) -> str:
        return self.target.task

    @property
    def outputs(self) -> int:
        return len(self.output_names)

    @property
    def telling_outputs(self) -> list[int]:
        """Those that do not follow from the others."""
        return list(range(self.outputs))

    @property
    def has_cutoff(self) -> bool:
        return False

    def metric(self, name: str | None = None) -> Metric:
        """The metric of this name, or the one to rank by unless the user chooses."""
        known = {metric.name: metric for metric in self.metrics}
        if name is not None and name not in known:
            raise UserError(f"There is no metric {name!r} for {self.name}. {suggestion(name, known)}")
        return known[name or next(iter(known))]

    @property
    def robust_metric(self) -> Metric:
        """One that a single confident mistake cannot rule."""
        return self.metric()

    @property
    def curve_metric(self) -> Metric:
        """The one that learning curves follow."""
        return next(metric for metric in self.metrics if metric.curve == self.curve_measures[0])

    def score(self, y: Floats, predicted: Floats, weight: Floats) -> dict[str, float]:
        return {metric.name: metric.compute(y, predicted, weight) for metric in self.metrics}

    def confusion(self, y: Floats, predicted: Floats, weight: Floats, cutoff: Floats | float | None) -> Floats | None:
        return None

    @property
    @abstractmethod
    def output_names(self) -> list[str]:
        """As columns of results."""

    @property
    @abstractmethod
    def default_loss(self) -> Loss: ...

    @property
    @abstractmethod
    def metrics(self) -> list[Metric]: ...

    @property
    @abstractmethod
    def plain_metric(self) -> Metric:
        """The one that is easiest to explain."""

    @property
    @abstractmethod
    def prediction_words(self) -> str:
        """What the outputs are, for titles."""

    @abstractmethod
    def score_count(self, link: Link) -> int:
        """How many scores a row has under this link; 0 if the link does not suit the task."""

    @abstractmethod
    def score_words(self, link: Link) -> str:
        """What the scores measure under this link."""

    @abstractmethod
    def curve_values(self, y: Floats, predicted: Floats, weight: Floats) -> list[float]:
        """One round's `curve_measures`."""

    @abstractmethod
    def as_outputs(self, y: Floats) -> Floats:
        """The predictions that would be exactly right."""

    @abstractmethod
    def in_own_units(self, predicted: Floats) -> Floats: ...

    @abstractmethod
    def actual_values(self, y: Floats) -> np.ndarray:
        """Encoded targets as the user wrote them."""

    @abstractmethod
    def result_columns(self, predicted: Floats, cutoff: float | None = None) -> dict[str, Any]:
        """What `predict` prints."""

    def result_row(self, predicted: Floats, cutoff: float | None = None) -> dict[str, Any]:
        """The `result_columns` of one row, as plain values."""
        return {name: values.item() for name, values in self.result_columns(predicted, cutoff).items()}

    @abstractmethod
    def baselines(self, data: Dataset, link: Link) -> list[Floats]:
        """Predictions that use no column. For each metric, one of them is the best such on these rows."""


class Regression(Task):
    curve_measures = ("rmse",)
    has_residuals = True

    @property
    def output_names(self) -> list[str]:
        return ["prediction"]

    @property
    def default_loss(self) -> Loss:
        return LOSSES["squared"]

    @property
    def metrics(self) -> list[Metric]:
        """Under a transform `rmse` is in the target's own units, and `log_rmse`, which comes first, is not."""
        plain = [Metric("rmse", metrics.rmse, curve="rmse"), Metric("mae", metrics.mae), Metric("r2", metrics.r2, True)]
        if self.target.loss_metric:
            first = metrics.loss_metric(*self.target.loss_metric)
            plain = [first, *(metric for metric in plain if metric.name != first.name)]
        if not self.target.transform:
            return plain
        fitted = [metric._replace(name=f"{self.target.transform}_{metric.name}") for metric in plain]
        return fitted + [self._untransformed(metric) for metric in plain]

    def _untransformed(self, metric: Metric) -> Metric:
        def compute(y: Floats, predicted: Floats, weight: Floats) -> float:
            return metric.compute(self.in_own_units(y), self.in_own_units(predicted), weight)

        return metric._replace(compute=compute, curve=None)

    @property
    def plain_metric(self) -> Metric:
        return self.metric("mae")

    @property
    def prediction_words(self) -> str:
        unit = f" ({self.target.unit})" if self.target.unit else ""
        return f"predicted {self.target.name}{unit}"

    def score_count(self, link: Link) -> int:
        return int(link in ("identity", "log"))

    def score_words(self, link: Link) -> str:
        target = self.target
        name = f"{target.transform}({target.name})" if target.transform else target.name
        return f"log(mean {name})" if link == "log" else name

    def curve_values(self, y: Floats, predicted: Floats, weight: Floats) -> list[float]:
        return [metrics.rmse(y, predicted, weight)]

    def as_outputs(self, y: Floats) -> Floats:
        return y[:, None]

    def in_own_units(self, predicted: Floats) -> Floats:
        return self.target.untransform(predicted)

    def actual_values(self, y: Floats) -> np.ndarray:
        return self.in_own_units(y)

    def result_columns(self, predicted: Floats, cutoff: float | None = None) -> dict[str, Any]:
        return {"prediction": self.in_own_units(predicted[:, 0])}

    def baselines(self, data: Dataset, link: Link) -> list[Floats]:
        y, weight, aim = data.y, data.weight, self.target.loss_metric
        levels = [0.5, aim.shape] if aim and aim.name == "pinball" else [0.5]
        constants = [np.average(y, weights=weight), *np.quantile(y, levels, weights=weight, method="inverted_cdf")]
        if self.target.transform:
            constants.append(np.log(np.average(self.in_own_units(y), weights=weight)))
        guesses = [np.full(len(y), constant) for constant in constants]
        if data.offset is not None and link == "identity":
            guesses.append(data.offset + np.average(y - data.offset, weights=weight))
        elif data.offset is not None:
            exposure = np.exp(data.offset - data.offset.max())
            guesses.append(exposure * (weight @ y) / (weight @ exposure))
        return [guess[:, None] for guess in guesses]


class Classification(Task):
    """An output is a class's probability. Of two classes, the second is the positive one."""

    curve_measures = ("logloss", "error")

    @property
    def is_binary(self) -> bool:
        return len(self.target.classes) == 2

    @property
    def output_names(self) -> list[str]:
        return [f"p_{name}" for name in self.target.classes]

    @property
    def telling_outputs(self) -> list[int]:
        return [1] if self.is_binary else super().telling_outputs

    @property
    def has_cutoff(self) -> bool:
        return self.is_binary

    @property
    def default_loss(self) -> Loss:
        return LOSSES["logistic" if self.is_binary else "softmax"]

    @property
    def metrics(self) -> list[Metric]:
        return [
            Metric("logloss", metrics.logloss, curve="logloss"),
            Metric("accuracy", metrics.accuracy, higher_is_better=True, curve="error"),
            Metric("auc", metrics.auc, higher_is_better=True),
            Metric("brier", metrics.brier),
        ]

    @property
    def robust_metric(self) -> Metric:
        return self.metric("brier")

    @property
    def plain_metric(self) -> Metric:
        return self.metric("accuracy")

    @property
    def prediction_words(self) -> str:
        return f"probability of each {self.target.name}"

    def score_count(self, link: Link) -> int:
        if link in ("logit", "probit"):
            return int(self.is_binary)
        return 0 if link == "log" else self.outputs

    def score_words(self, link: Link) -> str:
        name, classes = self.target.name, self.target.classes
        words = {"identity": "probability", "logit": "log-odds", "probit": "probit score"}
        if self.is_binary:
            return f"{words.get(link, 'log-odds')} of {name} = {classes[1]}"
        return f"{words.get(link, 'softmax score')} of each {name}"

    def curve_values(self, y: Floats, predicted: Floats, weight: Floats) -> list[float]:
        return [metrics.logloss(y, predicted, weight), 1 - metrics.accuracy(y, predicted, weight)]

    def confusion(self, y: Floats, predicted: Floats, weight: Floats, cutoff: Floats | float | None) -> Floats:
        return metrics.confusion(y, choose_class(predicted, cutoff), weight, self.outputs)

    def as_outputs(self, y: Floats) -> Floats:
        return (y[:, None] == np.arange(self.outputs)).astype(np.float64)

    def in_own_units(self, predicted: Floats) -> Floats:
        return predicted.clip(0, 1)  # sums may leave a probability a rounding error out of range

    def actual_values(self, y: Floats) -> np.ndarray:
        return self.target.labels[y.astype(np.int64)]

    def result_columns(self, predicted: Floats, cutoff: float | None = None) -> dict[str, Any]:
        labels = pd.Index(self.target.labels).array.take(choose_class(predicted, cutoff))
        return {"prediction": labels} | dict(zip(self.output_names, predicted.T, strict=True))

    def result_row(self, predicted: Floats, cutoff: float | None = None) -> dict[str, Any]:
        label = self.target.labels.item(choose_class(predicted, cutoff).item())
        return {"prediction": label} | dict(zip(self.output_names, predicted[0].tolist(), strict=True))

    def baselines(self, data: Dataset, link: Link) -> list[Floats]:
        return [np.broadcast_to(data.class_shares(), (len(data), self.outputs))]


TASKS: dict[str, type[Task]] = {"regression": Regression, "classification": Classification}


def task_of(subject: Dataset | Schema | Target) -> Task:
    schema = subject.schema if isinstance(subject, Dataset) else subject
    target = schema.target if isinstance(schema, Schema) else schema
    return TASKS[target.task](target)
