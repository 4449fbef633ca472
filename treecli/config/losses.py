"""The losses: what each suits, its link and the metric that judges it. A family that takes one has its derivatives."""

import math
from typing import Literal, NamedTuple

TaskName = Literal["regression", "classification"]
# identity: the scores are the mean, or the classes' probabilities. log: the mean's logarithm.
# logit, probit: one score, for the second of two classes. softmax: a score a class.
Link = Literal["identity", "log", "logit", "probit", "softmax"]
MetricName = Literal["mae", "pinball", "deviance"]


class Loss(NamedTuple):
    name: str
    task: TaskName
    link: Link
    derivatives: str  # those of this loss, or of the one that it is a special case of
    shape: float = 0.0  # the quantile, or the variance power
    shape_parameter: str | None = None  # with which users set that
    metric: MetricName | None = None  # where RMSE would judge it unfairly
    centre: Literal["mean", "median", "quantile"] = "mean"  # what its best constant is
    targets: Literal["any", "0 or more", "above 0"] = "any"
    largest_step: float = math.inf  # where the hessian can vanish, Newton's step must be held back


_LOSSES = (
    Loss("squared", "regression", "identity", "squared"),
    Loss("absolute", "regression", "identity", "quantile", 0.5, metric="mae", centre="median"),
    Loss("huber", "regression", "identity", "huber", 0.0, "huber_delta", "mae", centre="median"),
    Loss("quantile", "regression", "identity", "quantile", 0.5, "quantile", "pinball", centre="quantile"),
    Loss("poisson", "regression", "log", "tweedie", 1.0, metric="deviance", targets="0 or more", largest_step=2),
    Loss("gamma", "regression", "log", "tweedie", 2.0, metric="deviance", targets="above 0", largest_step=2),
    Loss("tweedie", "regression", "log", "tweedie", 1.5, "tweedie_power", "deviance", "mean", "0 or more", 2),
    Loss("logistic", "classification", "logit", "logistic", largest_step=30),
    Loss("softmax", "classification", "softmax", "softmax", largest_step=30),
)
LOSSES = {loss.name: loss for loss in _LOSSES}
