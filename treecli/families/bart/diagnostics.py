"""Whether chains agree, and how many independent draws they are worth, after Vehtari et al. (2021).

Traces are arrays [quantity, chain, draw]. Each chain is cut in two, so that one that drifts disagrees with itself.
"""

import numpy as np

from treecli.runtime.arrays import Floats

LEAST_DRAWS = 8
NOTABLE_FALL = 0.1


def _halves(traces: Floats) -> Floats:
    """Centred and scaled too, as squares of huge or tiny values leave the range of a double."""
    half = traces.shape[2] // 2
    halves = np.concatenate([traces[:, :, :half], traces[:, :, -half:]], axis=1)
    halves -= halves[:, :1, :1].copy()
    reach = np.abs(halves).max(axis=(1, 2), keepdims=True)
    return halves / np.where(reach > 0, reach, np.nan)


def _variances(halves: Floats) -> tuple[Floats, Floats]:
    """The variance within chains, and the estimate of the whole posterior's."""
    within, count = halves.var(axis=2, ddof=1).mean(axis=1), halves.shape[2]
    return within, within * (count - 1) / count + halves.mean(axis=2).var(axis=1, ddof=1)


def r_hat(traces: Floats) -> Floats:
    """[quantity]: near 1 when the chains agree; NaN for a constant, or for too few draws to tell."""
    if traces.shape[2] < LEAST_DRAWS:
        return np.full(len(traces), np.nan)
    within, overall = _variances(_halves(traces))
    with np.errstate(divide="ignore"):
        return np.sqrt(overall / within)


def effective_size(traces: Floats) -> Floats:
    """[quantity]: from autocorrelations, summed in pairs while those stay positive and fall (Geyer 1992)."""
    if traces.shape[2] < LEAST_DRAWS:
        return np.full(len(traces), np.nan)
    halves = _halves(traces)
    (within, overall), count = _variances(halves), halves.shape[2]
    power = np.abs(np.fft.rfft(halves - halves.mean(axis=2, keepdims=True), 2 * count)) ** 2
    covariances = np.fft.irfft(power.mean(axis=1))[:, : count // 2 * 2] / count
    correlations = 1 - (within[:, None] - covariances) / overall[:, None]
    correlations[:, 0] = 1
    pairs = np.minimum.accumulate(np.maximum(correlations[:, ::2] + correlations[:, 1::2], 0), axis=1)
    draws = halves.shape[1] * count
    return draws / np.maximum(2 * pairs.sum(axis=1) - 1, 1 / np.log10(draws))


def is_falling(errors: Floats) -> bool:
    """Whether `errors[chain, draw]` start both notably and clearly above where they end."""
    if errors.shape[1] < LEAST_DRAWS or not errors.any():
        return False
    errors = errors / errors.max()
    early, late = errors[:, : errors.shape[1] // LEAST_DRAWS], errors[:, errors.shape[1] // 2 :]
    return bool(early.mean() - late.mean() > max(NOTABLE_FALL * late.mean(), 3 * late.std(axis=1).mean()))
