"""Bayesian additive regression trees."""

from dataclasses import replace

import numpy as np

from treecli.config.families.bart import Bart
from treecli.data.dataset import Dataset
from treecli.families.bart.chain import MASKS_PER_TREE, run_chain
from treecli.families.bart.diagnostics import effective_size, is_falling, r_hat
from treecli.families.bart.draws import pool_draws
from treecli.families.bart.model import BartPredictor
from treecli.families.bart.priors import make_chain_inputs
from treecli.families.bart.state import LIVE_NODE
from treecli.families.base import quick_refits
from treecli.families.training import Fit, Training
from treecli.model.curves import Curve, Curves
from treecli.model.tasks import task_of
from treecli.runtime.arrays import Floats
from treecli.runtime.jobs import run_jobs
from treecli.runtime.limits import require_memory
from treecli.runtime.parallel import thread_count
from treecli.runtime.progress import warn
from treecli.runtime.random import generator

PROBED_ROWS = 64
UNSETTLED_R_HAT = 1.5  # beyond this, most of a prediction's spread lies between the halves of chains
BYTES_PER_KEPT_TREE = 400  # at the peak, while the chains' draws are merged
BYTES_PER_SWEEP = 100


def _require_room(data: Dataset, parameters: Bart) -> None:
    schedule = parameters.schedule(len(data))
    kept = schedule.draws * parameters.trees * BYTES_PER_KEPT_TREE + schedule.sweeps * BYTES_PER_SWEEP
    live = parameters.trees * (MASKS_PER_TREE * len(data) / 8 + 2 * parameters.max_leaves * LIVE_NODE.itemsize)
    size = parameters.chains * kept + min(parameters.chains, thread_count()) * live
    require_memory(size, "These chains", "Use fewer trees, draws, sweeps or chains.")


def _curves(logs: Floats, training: Training, unit: float, is_probit: bool) -> Curves:
    """Each sweep's figures, averaged over the chains."""
    sigma, train_loss, train_error, valid_loss, valid_error = np.ascontiguousarray(logs.mean(axis=0).T)
    task = task_of(training.data)
    curves = Curves.of("train", task, train_loss * unit, train_error)
    if training.valid is not None:
        curves += Curves.of("valid", task, valid_loss * unit, valid_error)
    return curves if is_probit else curves + Curves((Curve("", "sigma", sigma * unit),))


def _with_mixing(predictor: BartPredictor, training: Training) -> BartPredictor:
    data, trace = training.data, predictor.kept_trace
    probed = generator(training.seed, "probes").choice(len(data), min(len(data), PROBED_ROWS), replace=False)
    traces = np.concatenate([[trace], predictor.score_draws(data.x[:, probed]).reshape(-1, *trace.shape)])
    return replace(predictor, mixing=np.column_stack([r_hat(traces), effective_size(traces)]))


def _warn_if_unsettled(predictor: BartPredictor) -> None:
    """σ's own R-hat is no ground: on large tables it stays high while the chains' σ agree to a percent or two."""
    typical = float(np.median(predictor.mixing[1:, 0]))
    if is_falling(predictor.kept_trace):
        warn("The fit was still improving after burn-in, so early draws blur the predictions. Raise burn.")
    elif typical > UNSETTLED_R_HAT:
        warn(
            f"The draws have not settled (R-hat of predictions {typical:.2f}), so credible intervals are rough. "
            "Raise thin, burn or chains."
        )


def fit(training: Training, parameters: Bart) -> Fit:
    _require_room(training.data, parameters)
    inputs, coding, scale = make_chain_inputs(training, parameters)
    samples = run_jobs(run_chain, (inputs, parameters), range(parameters.chains), "Chains")
    logs, probit = np.array([sample.log for sample in samples]), inputs.prior.probit
    schedule = parameters.schedule(len(training.data))
    predictor = BartPredictor(
        link="probit" if probit else "identity",
        kept=pool_draws([sample.draws for sample in samples]),
        coding=coding,
        scale=scale,
        burn=schedule.burn,
        thin=schedule.thin,
        trace=logs[:, :, int(probit)] * scale.unit,
        mixing=np.empty((0, 2)),
    )
    predictor = _with_mixing(predictor, training)
    _warn_if_unsettled(predictor)
    fitted = predictor.predict(training.data.x) if training.measures_itself else None
    return Fit(
        predictor, _curves(logs, training, scale.unit, probit), fitted, refits=quick_refits(training, parameters.xval)
    )
