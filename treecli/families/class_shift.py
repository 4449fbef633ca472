"""Saying what favouring rare classes does to the probabilities."""

import numpy as np

from treecli.data.dataset import Dataset
from treecli.runtime.arrays import Floats
from treecli.runtime.progress import warn


def warn_of_shift(cause: str, data: Dataset, predicted: Floats) -> None:
    """Names the class that gained most. Rows without a prediction (NaN) are passed over."""
    known, rates = ~np.isnan(predicted[:, 0]), data.class_shares()
    means = np.average(predicted[known], axis=0, weights=data.weight[known])
    most = int(np.argmax(means - rates))
    warn(
        f"{cause} shifts the probabilities: the mean prediction for {data.schema.target.classes[most]!r} "
        f"is {means[most]:.3g}, and its base rate is {rates[most]:.3g}."
    )
