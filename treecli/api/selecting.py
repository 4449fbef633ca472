"""Selecting a model's columns."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from msgspec import structs

from treecli.api.ranking import REPEATS, Options, settled_config, split_options
from treecli.api.runs import ModelSource, ReadingOptions, Run, open_run
from treecli.api.unseen import Rows, training_parts, with_validation_file
from treecli.config.resolve import with_data
from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.inspection.importance import own_ranking, permute_on_folds
from treecli.inspection.refits import on_folds, quicker
from treecli.inspection.selection import (
    DRAWS,
    FOLDS,
    Screening,
    Selection,
    conclude,
    screen_against_copies,
    screen_against_probes,
    screen_by_elimination,
    with_probes,
)
from treecli.io.load import Source
from treecli.runtime.cluster import use_cluster
from treecli.runtime.errors import UserError, suggestion
from treecli.runtime.parallel import use_threads
from treecli.runtime.progress import note
from treecli.validation.fitting import refit

RULES = ("random", "drop")


def _check(run: Run, rule: str, probes: int | None, options: Options) -> None:
    if rule not in RULES:
        raise UserError(f"There is no selection rule {rule!r}. {suggestion(rule, RULES)}")
    if probes is not None and (rule != "random" or probes < 1):
        raise UserError("--probes takes a number of random columns, 1 or more, and goes with --select random.")
    if options.repeats is not None and rule == "drop":
        raise UserError("--repeats has no effect with --select drop.")
    known = ["permutation", *(["own", *run.model.predictor.importances()] if probes else [])]
    if options.method not in (None, *known):
        raise UserError(f"This selection cannot rank by {options.method!r}. {suggestion(options.method or '', known)}")


def _against_probes(run: Run, config: Config, data: Dataset, probes: int, options: Options) -> Screening:
    widened = with_probes(data, probes, config.seed)
    if options.method == "permutation" or not run.model.predictor.importances():
        ranking = permute_on_folds(on_folds(config, widened), options.repeats or REPEATS)
    else:
        measure = None if options.method == "own" else options.method
        ranking = own_ranking(refit(config, widened).predictor, widened.schema, measure)
    return screen_against_probes(ranking, probes)


def _rows(run: Run, data: Source | None, reading: ReadingOptions) -> Rows:
    """A model's holdout has no part in selecting, so that it can still judge the smaller model."""
    rows = run.rows(data, reading)
    if run.is_training(rows):
        return with_validation_file(run, training_parts(run, rows))
    note("DATA is not the training table. The model is refitted on folds of DATA to select its columns.")
    return Rows(rows, None)


def _runnable(selected: Config, run: Run, data: Source | None, reading: ReadingOptions) -> Config:
    """The model's own config with the selected columns. It names the training file, or failing that, DATA."""
    config = structs.replace(run.model.config, model=selected.model)
    valid = run.saved_config.data.valid if run.saved_config else None
    config = with_data(config, features=selected.data.features, drop=(), path=run.training_path, valid=valid)
    is_usable = run.training_path is not None and Path(run.training_path).is_file()
    if is_usable or not isinstance(data, str | Path):
        return config
    spelling = structs.asdict(run.reading(data, reading)) if reading else {}
    return with_data(config, path=str(data), **spelling)


def select(
    model: ModelSource,
    data: Source | None = None,
    *,
    rule: str = "random",
    probes: int | None = None,
    threads: int | None = None,
    cluster: str | None = None,
    **options: Any,
) -> Selection:
    """Find the columns worth keeping, by refitting the model on `data` or else on its training file.

    `rule="random"` keeps those that beat shuffled copies of the columns, or `probes` columns of random numbers.
    `rule="drop"` is backward elimination. `options` are as for `importance`.
    """
    run, (how, reading) = open_run(model), split_options(options)
    _check(run, rule, probes, how)
    config = settled_config([run], run, how)
    with use_threads(threads), use_cluster(cluster):
        rows, held_out = _rows(run, data, reading)
        assert rows is not None
        rows = rows if config.cv.fold_column else replace(rows, fold=None)
        if probes:
            screening = _against_probes(run, config, rows, probes, how)
        elif rule == "drop":
            screening = screen_by_elimination(on_folds(quicker(config), rows))
        else:
            screening = screen_against_copies(quicker(config), rows, how.repeats or DRAWS, how.folds or FOLDS)
        selection = conclude(screening, config, rows, held_out)
    return replace(selection, config=_runnable(selection.config, run, data, reading))
