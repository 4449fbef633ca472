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
from treecli.model.abilities import Fit, Training
from treecli.runtime.arrays import Floats
from treecli.runtime.errors import UserError
from treecli.runtime.jobs import run_jobs
from treecli.runtime.limits import require_memory
from treecli.runtime.parallel import thread_count
from treecli.runtime.progress import warn
from treecli.runtime.random import generator

PREDICTOR = BartPredictor

PROBED_ROWS = 64
UNSETTLED_R_HAT = 1.5  # beyond this, most of a prediction's spread lies between the halves of chains
BYTES_PER_KEPT_TREE = 400  # at the peak, while the chains' draws are merged
BYTES_PER_SWEEP = 100


def _refuse_unfit(data: Dataset, parameters: Bart) -> None:
    target = data.schema.target
    if data.schema.class_count > 2:
        raise UserError(
            f"bart handles numbers and two classes, and {target.name!r} has {data.schema.class_count} classes. "
            "Use -m gbm, -m forest or -m ebm."
        )
    for name in ("sigma_df", "sigma_quantile"):
        if target.classes and getattr(parameters, name) is not None:
            raise UserError(f"{name} has no effect on classes, whose noise is fixed. Leave it out.")
    schedule = parameters.schedule(len(data))
    kept = schedule.draws * parameters.trees * BYTES_PER_KEPT_TREE + schedule.sweeps * BYTES_PER_SWEEP
    live = parameters.trees * (MASKS_PER_TREE * len(data) / 8 + 2 * parameters.max_leaves * LIVE_NODE.itemsize)
    size = parameters.chains * kept + min(parameters.chains, thread_count()) * live
    require_memory(size, "These chains", "Use fewer trees, draws, sweeps or chains.")


def _log(logs: Floats, training: Training, unit: float) -> dict[str, Floats]:
    """Each sweep's figures, averaged over the chains."""
    sigma, *errors = np.ascontiguousarray(logs.mean(axis=0).T)
    parts = zip(["train"] if training.valid is None else ["train", "valid"], (errors[:2], errors[2:]), strict=False)
    if not training.data.schema.class_count:
        return {f"{part}_rmse": loss * unit for part, (loss, _) in parts} | {"sigma": sigma * unit}
    return {
        f"{part}_{name}": curve for part, pair in parts for name, curve in zip(("logloss", "error"), pair, strict=True)
    }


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
    _refuse_unfit(training.data, parameters)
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
    return Fit(predictor, _log(logs, training, scale.unit), fitted=predictor.predict(training.data.x))
