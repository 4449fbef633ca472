"""What a family is: a module with `fit(training, parameters) -> Fit`. And what is checked before any is called."""

from dataclasses import replace

import numpy as np

from treecli.config.families import family_module
from treecli.config.parameters import Parameters
from treecli.data.dataset import Dataset
from treecli.data.schema import Schema
from treecli.data.splits import measuring_splits
from treecli.families.features import choose_features
from treecli.families.offsets import check_offset
from treecli.families.training import Fit, Refits, Training
from treecli.features.stage import FeatureStage
from treecli.model.losses import check_loss, loss_of
from treecli.model.pipeline import after_stage
from treecli.model.predictions import Basis, Predictions
from treecli.runtime.arrays import Ints
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option
from treecli.runtime.progress import warn
from treecli.runtime.random import derive_seed


def quick_refits(training: Training, folds: int, basis: Basis = "inner") -> Refits | None:
    """On up to so many folds."""
    if not (folds and training.measures_itself):
        return None
    return Refits(measuring_splits(training.data, folds, derive_seed(training.seed, "xval")), basis)


def warn_of_cap(rounds: int, way_out: str) -> None:
    warn(f"The fit was still improving when it reached its limit of {rounds:,} rounds. {way_out}")


def can_take(parameters: Parameters, data: Dataset) -> bool:
    return data.schema.class_count <= 2 or parameters.takes_many_classes


def check_suits(parameters: Parameters, data: Dataset) -> None:
    """Refuse a family, a setting or a loss that these rows' target does not allow."""
    target = data.schema.target
    if not can_take(parameters, data):
        raise UserError(
            f"{parameters.family} handles numbers and two classes, and {target.name!r} has {len(target.classes)} "
            f"classes. Use {option('model', 'gbm')}, or forest or ebm."
        )
    for name, task in parameters.one_task_settings().items():
        if task != target.task:
            raise UserError(f"{name}={getattr(parameters, name)} does not suit {target.task}. Leave it out.")
    check_loss(loss_of(data, parameters), data)
    check_offset(loss_of(data, parameters), data)


def on_features(training: Training, stage: FeatureStage) -> Training:
    valid = None if training.valid is None else stage.apply(training.valid)
    return training._replace(data=stage.apply(training.data), valid=valid)


def on_columns(fit: Fit, stage: FeatureStage, data: Dataset) -> Fit:
    """A fit to the stage's features of `data`, as a fit to `data`."""
    held_out = replace(fit.held_out, table=data) if fit.held_out else None
    return replace(fit, predictor=after_stage(stage, fit.predictor), held_out=held_out)


def fit_family(training: Training, parameters: Parameters) -> Fit:
    check_suits(parameters, training.data)
    data, family = training.data, family_module(parameters.family)
    parameters = parameters.spelled_out(len(data))
    chosen = choose_features(data, parameters, training.seed)
    if chosen is None:
        return family.fit(training, parameters)
    staged = on_features(training, chosen.stage)
    fit = family.fit(staged._replace(data=chosen.for_learning(staged.data)), parameters)
    if chosen.out_of_fold and fit.fitted is not None:  # the model will never see those values again
        fit = replace(fit, fitted=fit.predictor.predict_rows(staged.data))
    return on_columns(fit, chosen.stage.with_background(data), data)


def monotone_directions(monotone: dict[str, int] | None, schema: Schema) -> Ints:
    """[column]: 1 where the prediction may only rise, -1 where it may only fall, else 0."""
    directions = np.zeros(len(schema.columns), dtype=np.int64)
    for name, direction in (monotone or {}).items():
        column = schema.find(name)
        if direction and schema.columns[column].levels:
            raise UserError(f"monotone: {name!r} is a category, whose levels have no order.")
        directions[column] = direction
    if directions.any() and schema.class_count > 2:
        raise UserError("monotone needs a numeric target or two classes: of more, no one class must rise.")
    return directions


def warn_of_shift(cause: str, predictions: Predictions) -> None:
    """Say what favouring rare classes does to the probabilities, by the class that gained most."""
    (_, predicted, weight), data = predictions.arrays, predictions.table
    means, rates = np.average(predicted, axis=0, weights=weight), data.class_shares()
    most = int(np.argmax(means - rates))
    warn(
        f"{cause} shifts the probabilities: the mean prediction for {data.schema.target.classes[most]!r} "
        f"is {means[most]:.3g}, and its base rate is {rates[most]:.3g}."
    )
