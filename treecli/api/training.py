"""Fitting and cross-validating."""

from pathlib import Path
from typing import Any

import pandas as pd

from treecli.config.resolve import ConfigSource, resolve_config, resolve_configs
from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.data.sketch import stored_sketch
from treecli.io.load import Source, load_labelled, load_training
from treecli.model.model import Model
from treecli.runtime.cluster import use_cluster
from treecli.runtime.errors import UserError
from treecli.runtime.parallel import use_threads
from treecli.runtime.progress import warn
from treecli.validation.cross_validation import CrossValidation, cross_validate
from treecli.validation.fitting import fit_model


def training_rows(data: Source | None, config: Config) -> Dataset:
    """The rows of `data`, or else of the file that the config names."""
    source = config.data.path if data is None else data
    if source is None:
        raise UserError("Name the training file: give DATA, or `path:` under `data:` in the config.")
    if config.data.target is None:
        raise UserError("Name the column to predict: give --target, or `target:` under `data:` in the config.")
    return load_training(source, config)


def validation_rows(valid: Source | None, train: Dataset, config: Config) -> Dataset | None:
    source = config.data.valid if valid is None else valid
    if source is not None and config.data.holdout is not None:
        raise UserError("Give valid or holdout, not both.")
    if source is None:
        return None
    rows = load_labelled(source, train.schema, config.data)
    if stored_sketch(train).overlap(rows).is_found:
        warn("Some of the validation rows are among the training rows, so their errors are optimistic.")
    return rows


def fit(
    data: pd.DataFrame | str | Path | None = None,
    target: str | None = None,
    *,
    config: ConfigSource | None = None,
    valid: pd.DataFrame | str | Path | None = None,
    threads: int | None = None,
    cluster: str | None = None,
    **settings: Any,
) -> Model:
    """Train one model.

    `settings` override `config` and are named as in a config file: `model="forest"`, `transform="log"`,
    `holdout=0.2`, `seed=7`, and the family's parameters, such as `trees=200`.
    """
    resolved = resolve_config(config, {"target": target, **settings})
    with use_threads(threads), use_cluster(cluster):
        train = training_rows(data, resolved)
        return fit_model(train, resolved, validation_rows(valid, train, resolved))


def cv(
    data: pd.DataFrame | str | Path | None = None,
    target: str | None = None,
    *,
    config: ConfigSource | list[Config] | None = None,
    threads: int | None = None,
    cluster: str | None = None,
    **settings: Any,
) -> CrossValidation:
    """Cross-validate one family, or several on the same folds: `model=["cart", "gbm"]` or `model="all"`."""
    sources: list[Any] = config if isinstance(config, list) else [config]
    configs = [each for source in sources for each in resolve_configs(source, {"target": target, **settings})]
    # A family whose loss settles the task and the metric settles them for all.
    leading = max(configs, key=lambda each: (bool(each.model.yardstick()), bool(each.model.implied_task())))
    with use_threads(threads), use_cluster(cluster):
        return cross_validate(training_rows(data, leading), configs)
