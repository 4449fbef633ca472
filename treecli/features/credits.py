"""Sharing a feature's worth among its inputs, so that one that it merely includes gets none."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treecli.features.arithmetic import Rotation
from treecli.features.cell_gains import Residuals, cell_gains, quantile_cells
from treecli.features.crosses import Cross, combination_keys
from treecli.features.stage import FeatureStage, Transformer
from treecli.runtime.arrays import Floats, Ints, Ints32
from treecli.runtime.parallel import run_parallel


def _cells(transformer: Transformer, inputs: Sequence[Floats], donors: Ints) -> Ints32:
    """[1 + input, row]: the feature's cells; then those with each input in turn made uninformative."""
    if isinstance(transformer, Cross):  # shuffling would also thin out the cells, so the input is left out
        places = range(len(inputs))
        kept = [[at for at in places if at != out] for out in (None, *places)]
        keys = [combination_keys([inputs[at] for at in own], [transformer.known[at] for at in own]) for own in kept]
        return np.array([np.unique(own, return_inverse=True)[1] for own in keys], dtype=np.int32)
    whole = transformer.transform(inputs, None)
    if isinstance(transformer, Rotation):
        terms = [transformer.term(at, own) for at, own in enumerate(inputs)]
        return quantile_cells(np.vstack([whole, whole - terms]))
    shuffled = [[*inputs[:at], own[donors], *inputs[at + 1 :]] for at, own in enumerate(inputs)]
    return quantile_cells(np.vstack([whole, *(transformer.transform(each, None) for each in shuffled)]))


def with_credits(stage: FeatureStage, x: Floats, residuals: Residuals, donors: Ints) -> FeatureStage:
    """An input's credit is what the feature's cells explain of the `residuals` of the rows `x` with it, and not
    without it. Where no input makes a difference, the credits stay equal."""
    values = stage.values(x, None)

    def credited(transformer: Transformer) -> Transformer:
        if len(transformer.inputs) == 1:
            return transformer
        gains = cell_gains(_cells(transformer, [values[at] for at in transformer.inputs], donors), residuals)[:, -1]
        losses = np.maximum(gains[0] - gains[1:], 0)
        if not 0 < losses.sum() < np.inf:
            return transformer
        return replace(transformer, credits=tuple((losses / losses.sum()).tolist()))

    return replace(stage, transformers=tuple(run_parallel(credited, stage.transformers)))
