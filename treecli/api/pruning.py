"""Cutting a fitted tree back."""

from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from treecli.api.keywords import split_keywords
from treecli.api.runs import ModelSource, ReadingOptions, Run, open_run
from treecli.api.training import validation_rows
from treecli.config.resolve import as_document, resolve_config, with_data
from treecli.config.schema import Config
from treecli.io.load import Source
from treecli.model.abilities import Predictor
from treecli.model.model import Assessment, Model
from treecli.model.outline import Prunable, row_by_rule
from treecli.runtime.errors import UserError
from treecli.runtime.parallel import use_threads
from treecli.runtime.progress import muted, note, warn
from treecli.validation.fitting import fit_model


def _leaves_wanted(table: pd.DataFrame, cp: float | None, leaves: int | None, rule: str | None) -> int:
    if sum(choice is not None for choice in (cp, leaves, rule)) != 1:
        raise UserError("Say how far to prune with one of --cp X, --leaves N and --rule min|1se.")
    sizes = table["nsplit"].to_numpy() + 1
    if leaves is not None:
        if leaves < 1:
            raise UserError(f"--leaves must be at least 1, not {leaves}.")
        return int(sizes[sizes <= leaves][-1])
    if cp is not None:
        if not cp >= 0:
            raise UserError(f"--cp must be at least 0, not {cp}.")
        return int(sizes[np.count_nonzero(table["cp"][:-1] > cp)])
    if rule not in ("min", "1se"):
        raise UserError(f"--rule is min or 1se, not {rule!r}.")
    return int(sizes[row_by_rule(table["xerror"].to_numpy(), table["xstd"].to_numpy(), rule)])


def with_paths(model: Model, run: Run) -> Config:
    """The model's config, naming the files that the run was fitted to."""
    saved = run.saved_config
    return with_data(model.config, path=saved.data.path, valid=saved.data.valid) if saved else model.config


def _remeasured(run: Run, pruned: Model, data: Source | None, reading: ReadingOptions) -> Model:
    """The same tree fitted afresh, which yields every metric, and all else that depends on the rows."""
    rows, config = run.rows(data, reading), with_paths(pruned, run)
    with muted():
        model = fit_model(rows, config, validation_rows(None, rows, config))
    tables = (each.predictor.tables(pruned.schema) for each in (model, pruned))
    if not (run.is_training(rows) and next(tables)["nodes"].equals(next(tables)["nodes"])):
        raise UserError("These rows, with their weights, are not the ones that the tree was grown on.")
    return model


def _from_tree_alone(model: Model, predictor: Predictor, leaves: int) -> Model:
    assert isinstance(predictor, Prunable)
    config = resolve_config(model.settings, {"max_leaves": leaves})
    settings = as_document(replace(config, model=replace(config.model, rule=None)))
    rows = model.assessments[-1].rows if model.assessments else 0
    prefix = f"{model.schema.target.transform}_" if model.schema.target.transform else ""
    assessments = tuple(
        Assessment(part, rows, {prefix + name: value for name, value in metrics.items()})
        for part, metrics in predictor.errors().items()
    )
    return Model(model.schema, predictor, settings, model.fingerprint, assessments, sketch=model.sketch)


def prune(
    model: ModelSource,
    data: Source | None = None,
    *,
    cp: float | None = None,
    leaves: int | None = None,
    rule: str | None = None,
    threads: int | None = None,
    **reading: Any,
) -> Model:
    """A tree cut back: at a `cp`, to at most so many `leaves`, or by the `rule` "min" or "1se".

    Its metrics are measured on the training rows: `data`, or else the run's training file. Without those it has
    only the metrics that follow from the tree itself.
    """
    run, (_, reading) = open_run(model), split_keywords(reading, ())
    if not isinstance(tree := run.model.predictor, Prunable):
        raise UserError(f"A {run.model.family} model cannot be pruned. Fit one with -m cart.")
    table = tree.cp_table()
    before, after = int(table["nsplit"].iloc[-1]) + 1, _leaves_wanted(table, cp, leaves, rule)
    pruned = _from_tree_alone(run.model, tree.pruned(after), after)
    try:
        with use_threads(threads):
            pruned = _remeasured(run, pruned, data, reading)
    except UserError as error:
        if data is not None:
            raise
        warn(f"The pruned tree has only the metrics that its CP table gives; for all of them it needs rows. {error}")
    if leaves is not None and after < min(leaves, before):
        warn(f"The CP table has no subtree of {leaves:,} leaves; the next smaller one has {after:,}.")
    note(f"Pruned from {before:,} leaves to {after:,}." if after < before else "There was nothing to cut.")
    return pruned
