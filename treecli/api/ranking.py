"""Ranking a model's columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from treecli.api.keywords import Versus, open_rivals, split_keywords
from treecli.api.runs import ModelSource, ReadingOptions, Run
from treecli.api.unseen import Rows, sort_rows, training_file
from treecli.config.resolve import resolve_config
from treecli.config.schema import Config
from treecli.inspection import importance as measures
from treecli.inspection.importance import Ranking
from treecli.inspection.refits import Bench, on_folds, quicker
from treecli.io.load import Source
from treecli.model.abilities import OutOfBag
from treecli.model.metrics import find_metric
from treecli.model.terms import Tabulated
from treecli.runtime.cluster import use_cluster
from treecli.runtime.errors import UserError, suggestion
from treecli.runtime.parallel import use_threads
from treecli.runtime.progress import note

REPEATS = 5
MOST_REPEATS = 1000


class Options(NamedTuple):
    """How to measure. None leaves a choice to the model and the method."""

    method: str | None = None
    metric: str | None = None
    repeats: int | None = None
    folds: int | None = None
    seed: int | None = None


def settled_config(runs: Sequence[Run], run: Run, options: Options) -> Config:
    """A model's config under the options, with the one metric that all the models are measured by."""
    if options.repeats is not None and not 1 <= options.repeats <= MOST_REPEATS:
        raise UserError(f"repeats must be from 1 to {MOST_REPEATS:,}, not {options.repeats}.")
    target, metric = runs[0].model.schema.target, options.metric or runs[0].model.config.cv.metric
    # Shares of a leaf can be exactly 0, and a few such rows would swamp the log loss.
    if metric is None and target.classes and any(each.model.predictor.link == "identity" for each in runs):
        metric = "brier"
    settings = {"metric": find_metric(target, metric).name, "folds": options.folds, "seed": options.seed}
    return resolve_config(run.model.settings, settings)


def refitting_folds(config: Config, rows: Rows) -> Bench:
    """Folds by the fold column, unless --folds has taken that out of the config."""
    data = rows.seen or rows.unseen
    assert data is not None
    return on_folds(config, data if config.cv.fold_column else replace(data, fold=None))


def _by_permutation(run: Run, rows: Rows, config: Config, repeats: int) -> Ranking:
    predictor = run.model.predictor
    how = (find_metric(run.model.schema.target, config.cv.metric), repeats, config.seed)
    if rows.unseen is not None:
        return measures.permute_held_out(predictor, rows.unseen, *how)
    assert rows.seen is not None
    out_of_bag = measures.permute_out_of_bag(predictor, rows.seen, *how)
    return out_of_bag or measures.permute_on_folds(refitting_folds(config, rows), repeats)


def _by_dropping(run: Run, rows: Rows, config: Config) -> Ranking:
    if rows.seen is None and (training := training_file(run)) is not None:
        rows = rows._replace(seen=run.split(training)[0])
    config = quicker(config)
    if rows.seen is None or rows.unseen is None:
        bench = refitting_folds(config, rows)
    else:
        bench = Bench(config, rows.seen, [], rows.unseen)
    note(f"Refitting {(len(bench.data.x) + 1) * bench.size:,} times.")
    return measures.drop_columns(bench)


def _by_own_measure(run: Run, measure: str | None, config: Config, repeats: int) -> Ranking:
    """With the out-of-bag permutation importance beside it, where the model and the training file give one."""
    predictor, schema = run.model.predictor, run.model.schema
    ranking = measures.own_ranking(predictor, schema, measure)
    if not isinstance(predictor, OutOfBag) or (training := training_file(run)) is None:
        return ranking
    metric = find_metric(schema.target, config.cv.metric)
    shuffled = measures.permute_out_of_bag(predictor, run.split(training)[0], metric, repeats, config.seed)
    if shuffled is None:
        return ranking
    note(f"oob_permutation is the {shuffled.meaning}, on {shuffled.basis}.")
    extras = {"oob_permutation": shuffled.values, "oob_std": shuffled.extras["std"]}
    return replace(ranking, extras=predictor.importances() | extras)


def _check_method(run: Run, method: str) -> None:
    predictor = run.model.predictor
    known = [
        "own",
        "permutation",
        "shap",
        "drop",
        *predictor.importances(),
        *["terms"] * isinstance(predictor, Tabulated),
    ]
    if method not in known:
        raise UserError(f"There is no method {method!r} for a {run.model.family} model. {suggestion(method, known)}")


def _rank_one(runs: list[Run], run: Run, data: Source | None, options: Options, reading: ReadingOptions) -> Ranking:
    method, config, predictor = options.method, settled_config(runs, run, options), run.model.predictor
    repeats = options.repeats or REPEATS
    if method == "permutation":
        return _by_permutation(run, sort_rows(run, data, reading), config, repeats)
    if method == "drop":
        return _by_dropping(run, sort_rows(run, data, reading), config)
    if method == "shap":
        return measures.shap_ranking(predictor, run.model.schema, run.features(data, reading)[0], config.seed)
    if method == "terms" and isinstance(predictor, Tabulated):
        return measures.term_ranking(predictor, run.model.schema)
    measure = None if method == "own" else method
    if data is not None:
        note("A model's own measures come from its training rows, so DATA is not used.")
    if len(runs) > 1:
        return measures.as_shares(measures.own_ranking(predictor, run.model.schema, measure))
    return _by_own_measure(run, measure, config, repeats)


def rank(
    rivals: dict[str, Run], data: Source | None, options: Options, reading: ReadingOptions = None
) -> dict[str, Ranking]:
    """Each model's ranking, by the model's name."""
    runs = list(rivals.values())
    has_own = all(run.model.predictor.importances() for run in runs)
    method = options.method or ("own" if data is None and has_own else "permutation")
    for run in runs:
        _check_method(run, method)
        target, wanted = run.model.schema.target, runs[0].model.schema.target
        if (target.name, target.task, target.transform) != (wanted.name, wanted.task, wanted.transform):
            raise UserError(
                f"{run.name} does not predict {wanted.name!r} as {runs[0].name} does, so they cannot be compared."
            )
    options = options._replace(method=method)
    rankings = [_rank_one(runs, run, data, options, reading) for run in runs]
    if len({ranking.meaning for ranking in rankings}) > 1:  # such as log-odds beside probabilities
        rankings = [measures.as_shares(ranking) for ranking in rankings]
    return dict(zip(rivals, rankings, strict=True))


def ranking_table(rankings: dict[str, Ranking]) -> pd.DataFrame:
    return measures.side_by_side(rankings) if len(rankings) > 1 else next(iter(rankings.values())).table


def split_options(given: dict[str, Any]) -> tuple[Options, dict[str, Any]]:
    """Keywords as those of `Options`, and the rest, which say how to read the data."""
    own, reading = split_keywords(given, Options._fields)
    return Options(**own), reading


def importance(
    model: ModelSource,
    data: Source | None = None,
    *,
    versus: Versus = (),
    threads: int | None = None,
    cluster: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """`feature, importance, …`, the most important first: the model's own measures, or with `data`, by permutation.

    `options` are `method` ("own", "permutation", "shap", "drop", or one of the model's own measures), `metric`,
    `repeats`, `folds`, `seed`, and how to read a file. `versus` puts other models beside this one.
    """
    with use_threads(threads), use_cluster(cluster):
        return ranking_table(rank(open_rivals(model, versus, data), data, *split_options(options)))
