"""Telling an exposure from its logarithm, which is what an offset must be where the score is a logarithm."""

import numpy as np

from treecli.config.losses import Loss
from treecli.data.dataset import Dataset
from treecli.data.expressions import spell_name
from treecli.model.links import apply_link
from treecli.model.losses import starting_score
from treecli.model.metrics import deviance
from treecli.runtime.arrays import Floats, effective_rows
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option

LARGEST_LOG, WIDEST_LOG_SPAN = 50, 30  # no exposure is e⁵⁰, nor e³⁰ times another
CLEAR_LEAD = 15  # in deviance, over the dispersion


def _null_fit(loss: Loss, y: Floats, weight: Floats, offset: Floats) -> tuple[float, float]:
    """The mean deviance and Pearson's dispersion of the best constant beside this offset."""
    if loss.link != "log":  # `y` is a logarithm itself
        variance = float(np.cov(y - offset, aweights=weight, ddof=0))
        return variance, variance
    means = apply_link("log", starting_score(loss, y, weight, offset, 1) + offset[:, None])
    dispersion = np.average((y - means[:, 0]) ** 2 / means[:, 0] ** loss.shape, weights=weight)
    return deviance(y, means, weight, loss.shape), float(dispersion)


@np.errstate(all="ignore")  # a comparison with NaN refuses nothing
def _is_proportional(loss: Loss, y: Floats, weight: Floats, offset: Floats) -> bool:
    """Whether the target grows as the offset itself, and clearly not as its exponential."""
    logs = np.log(offset)
    proportional, dispersion = _null_fit(loss, y, weight, logs)
    as_given, unrelated, as_square = (_null_fit(loss, y, weight, each)[0] for each in (offset, 0 * logs, 2 * logs))
    rows = effective_rows(weight)
    return proportional < min(unrelated, as_square, as_given - CLEAR_LEAD * dispersion / rows)


def _looks_like_exposure(loss: Loss, data: Dataset, offset: Floats) -> bool:
    least, greatest = offset.min(), offset.max()
    if least < 0:
        return False
    if greatest > LARGEST_LOG or greatest - least > WIDEST_LOG_SPAN:
        return True
    if greatest == 1 and ((offset > 0) & (offset < 1)).any():  # shares of a year; a logarithm would not end at 1
        return True
    rows = offset > 0
    return least < greatest and _is_proportional(
        loss, data.y[rows], data.weight[rows] / data.weight.max(), offset[rows]
    )


def check_offset(loss: Loss, data: Dataset) -> None:
    """Refuse an exposure that is given in place of its logarithm."""
    offset, is_log = data.offset, loss.link == "log" or data.schema.target.transform == "log"
    if offset is not None and is_log and _looks_like_exposure(loss, data, offset):
        name = data.schema.offset or ""
        definition = repr(f"log_exposure=log({spell_name(name)})")
        raise UserError(
            f"{name!r} runs from {offset.min():g} to {offset.max():g} and looks like an exposure, but "
            f"an offset is added to the logarithm of the prediction. Give its logarithm: "
            f"{option('derive', quoted=definition)} with {option('offset', 'log_exposure')}."
        )
