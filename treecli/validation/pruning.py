"""Cutting a fitted tree back, and measuring what is left."""

from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd

from treecli.config.resolve import as_document, resolve_config
from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.families.single_tree import single_fit
from treecli.model.assessment import Assessment
from treecli.model.model import Model
from treecli.model.outline import Prunable, row_by_rule
from treecli.model.pipeline import with_learner
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option
from treecli.runtime.progress import muted
from treecli.validation.cross_predict import complete
from treecli.validation.fitting import finish_model, fit_model, plan_training


def leaves_wanted(table: pd.DataFrame, cp: float | None, leaves: int | None, rule: str | None) -> int:
    if sum(choice is not None for choice in (cp, leaves, rule)) != 1:
        raise UserError(f"Say how far to prune with one of {option('cp')}, {option('leaves')} and {option('rule')}.")
    sizes = table["nsplit"].to_numpy() + 1
    if leaves is not None:
        if leaves < 1:
            raise UserError(f"{option('leaves')} must be at least 1, not {leaves}.")
        return int(sizes[sizes <= leaves][-1])
    if cp is not None:
        if not cp >= 0:
            raise UserError(f"{option('cp')} must be at least 0, not {cp}.")
        return int(sizes[np.count_nonzero(table["cp"][:-1] > cp)])
    if rule not in ("min", "1se"):
        raise UserError(f"{option('rule')} is min or 1se, not {rule!r}.")
    return int(sizes[row_by_rule(table["xerror"].to_numpy(), table["xstd"].to_numpy(), rule)])


def pruned_alone(model: Model, leaves: int, rule: str | None) -> Model:
    """With only the metrics that follow from the tree itself. Its settings name the `rule`, if one chose its size."""
    assert isinstance(model.learner, Prunable)
    learner = model.learner.pruned(leaves)
    assert isinstance(learner, Prunable)
    most = int(model.learner.cp_table()["nsplit"].iloc[-1]) + 1 if rule else leaves
    config = resolve_config(model.settings, {"max_leaves": most})
    settings = as_document(msgspec.structs.replace(config, model=msgspec.structs.replace(config.model, rule=rule)))
    rows = model.assessments[-1].rows if model.assessments else 0
    prefix = f"{model.schema.target.transform}_" if model.schema.target.transform else ""
    assessments = tuple(
        Assessment(part, rows, {prefix + name: value for name, value in metrics.items()})
        for part, metrics in learner.errors(model.task).items()
    )
    predictor = with_learner(model.predictor, learner)
    return Model(model.schema, predictor, settings, model.fingerprint, assessments, sketch=model.sketch)


def measure_pruned(pruned: Model, whole: Model, table: Dataset, valid: Dataset | None, rule: str | None) -> Model:
    """With every metric: from the whole tree's kept predictions or, if it has only its file, from a refit."""
    config: Config = pruned.config
    assert isinstance(pruned.learner, Prunable) and isinstance(whole.learner, Prunable)
    if whole.held_out and whole.held_out.belongs_to(table, whole.settings):
        training, by_subtree = plan_training(table, config, valid), whole.held_out.by_subtree
        largest = len((whole.learner if rule else pruned.learner).cp_table()) - 1
        held_out = by_subtree.at(largest, training.data, rule) if by_subtree else None
        fit = replace(single_fit(training, pruned.predictor), held_out=held_out, by_subtree=by_subtree)
        with muted():
            return finish_model(complete(fit, training.data, config), training, config, table)
    with muted():
        refitted = fit_model(table, config, valid)
    expected, found = (each.predictor.tables(pruned.schema)["nodes"] for each in (pruned, refitted))
    if table.fingerprint() != whole.fingerprint or not expected.equals(found):
        raise UserError("These rows, with their weights, are not the ones that the tree was grown on.")
    return refitted
