"""`importance`, and the selection of columns."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from msgspec import structs

from treecli.api.destination import Out
from treecli.api.run import ModelSource, ReadingOptions, Run, Versus, open_rivals, open_run
from treecli.config.keywords import READING, with_keywords
from treecli.config.resolve import resolve_config, with_data
from treecli.config.schema import Config
from treecli.data.dataset import Dataset
from treecli.inspection import importance as measures
from treecli.inspection import selection as screening
from treecli.inspection.importance import Ranking
from treecli.inspection.ranking import REPEATS, beside_own_measures, by_own_measure, by_permutation
from treecli.inspection.selection import Selection
from treecli.io.load import Source
from treecli.model.abilities import OutOfBag
from treecli.model.terms import Tabulated
from treecli.output.results import write_csv
from treecli.output.run_folder import SELECTION_FILES
from treecli.output.selection import write_selection
from treecli.runtime.cluster import use_cluster
from treecli.runtime.errors import UserError, counted, suggestion
from treecli.runtime.naming import option
from treecli.runtime.parallel import use_threads
from treecli.runtime.progress import note, warn
from treecli.validation.cross_predict import at_low_effort
from treecli.validation.evaluation_rows import EvaluationRows
from treecli.validation.resampling import refit_folds

MOST_REPEATS = 1000
RULES = ("random", "drop")


class Measuring(NamedTuple):
    """None leaves a choice to the model and the method."""

    method: str | None = None
    metric: str | None = None
    repeats: int | None = None
    folds: int | None = None
    seed: int | None = None


def _config(runs: Sequence[Run], run: Run, how: Measuring) -> Config:
    """A model's config under the options, with the one metric that all the models are measured by."""
    if how.repeats is not None and not 1 <= how.repeats <= MOST_REPEATS:
        raise UserError(f"repeats must be from 1 to {MOST_REPEATS:,}, not {how.repeats}.")
    task, metric = runs[0].model.task, how.metric or runs[0].model.config.cv.metric
    # Shares of a leaf can be exactly 0, and a few such rows would swamp the log loss.
    if metric is None and any(each.model.predictor.link == "identity" for each in runs):
        metric = task.robust_metric.name
    return resolve_config(
        run.model.settings, {"metric": task.metric(metric).name, "folds": how.folds, "seed": how.seed}
    )


def rows_to_judge_by(run: Run, data: Source | None, reading: ReadingOptions) -> EvaluationRows:
    rows = run.evaluation_rows(data, reading)
    if data is not None and rows.unseen is None:
        note(f"{option('data')} holds training rows, so each is judged only by trees or refits that did not see it.")
    elif rows.unseen is not None and not rows.is_training and (seen := len(rows.rows) - len(rows.unseen)):
        warn(f"Left out {counted(seen, 'row')} that the model was fitted to.")
    return rows


def _rank_one(runs: list[Run], run: Run, data: Source | None, how: Measuring, reading: ReadingOptions) -> Ranking:
    config, model, repeats = _config(runs, run, how), run.model, how.repeats or REPEATS
    if how.method is None:
        return beside_own_measures(rows_to_judge_by(run, data, reading), config, repeats)
    if how.method == "permutation":
        return by_permutation(rows_to_judge_by(run, data, reading), config, repeats)
    if how.method == "drop":
        resampling = rows_to_judge_by(run, data, reading).resampling(config)
        return measures.drop_columns(at_low_effort(config, len(resampling.data)), resampling)
    if how.method == "shap":
        return measures.shap_ranking(model.predictor, model.schema, *run.cells(data, reading), config.seed)
    if how.method == "terms" and isinstance(model.learner, Tabulated):
        return measures.term_ranking(model.predictor, model.schema)
    measure = None if how.method == "own" else how.method
    if data is not None:
        note(f"A model's own measures come from its training rows, so {option('data')} is not used.")
    if len(runs) > 1:
        return measures.as_shares(measures.own_ranking(model.predictor, model.schema, measure))
    return by_own_measure(model, measure, run.evaluation_rows, config, repeats)


def _check_comparable(run: Run, first: Run, method: str) -> None:
    predictor, target, wanted = run.model.predictor, run.model.schema.target, first.model.schema.target
    known = ["own", "permutation", "shap", "drop", *predictor.importances()]
    if isinstance(run.model.learner, Tabulated):
        known.append("terms")
    if method not in known:
        raise UserError(f"There is no method {method!r} for a {run.model.family} model. {suggestion(method, known)}")
    if (target.name, target.task, target.transform) != (wanted.name, wanted.task, wanted.transform):
        raise UserError(
            f"{run.name} does not predict {wanted.name!r} as {first.name} does, so they cannot be compared."
        )


def _warn_of_idle_options(runs: list[Run], how: Measuring) -> None:
    if how.method in (None, "permutation"):
        return
    shuffles_too = how.method not in ("shap", "drop") and isinstance(runs[0].model.learner, OutOfBag)
    used = ("metric", "folds") if how.method == "drop" else ("metric", "repeats") if shuffles_too else ()
    for name in ("metric", "repeats", "folds"):
        if getattr(how, name) is not None and name not in used:
            warn(f"{option(name)} has no effect with {option('method', how.method)}.")


def _default_method(runs: list[Run], data: Source | None) -> str | None:
    """None stands for permutation, with the model's own measures beside it."""
    if data is not None or not all(run.model.predictor.importances() for run in runs):
        return "permutation"
    try:
        for run in runs:
            run.rows()
    except (UserError, OSError):
        note(f"The training rows are not at hand. Given {option('data')}, columns are ranked on held-out rows.")
        return "own"
    return None if len(runs) == 1 else "permutation"


def rank(rivals: dict[str, Run], data: Source | None, how: Measuring, reading: ReadingOptions) -> dict[str, Ranking]:
    """Each model's ranking, by the model's name."""
    runs = list(rivals.values())
    method = how.method or _default_method(runs, data)
    for run in runs:
        _check_comparable(run, runs[0], method or "permutation")
    _warn_of_idle_options(runs, how)
    rankings = [_rank_one(runs, run, data, how._replace(method=method), reading) for run in runs]
    if len({ranking.meaning for ranking in rankings}) > 1:  # such as log-odds beside probabilities
        rankings = [measures.as_shares(ranking) for ranking in rankings]
    for name, ranking in zip(rivals, rankings, strict=True):
        note(f"{name}: importance by {ranking.method}: the {ranking.meaning}, on {ranking.basis}.")
    return dict(zip(rivals, rankings, strict=True))


def _check_rule(run: Run, rule: str, probes: int | None, how: Measuring) -> None:
    if rule not in RULES:
        raise UserError(f"There is no selection rule {rule!r}. {suggestion(rule, RULES)}")
    if probes is not None and (rule != "random" or probes < 1):
        wanted = option("select", "random")
        raise UserError(f"{option('probes')} takes a number of random columns, 1 or more, and goes with {wanted}.")
    if how.repeats is not None and rule == "drop":
        raise UserError(f"{option('repeats')} has no effect with {option('select', 'drop')}.")
    known = ["permutation", *(["own", *run.model.predictor.importances()] if probes else [])]
    if how.method not in (None, *known):
        raise UserError(f"This selection cannot rank by {how.method!r}. {suggestion(how.method or '', known)}")


def _runnable(selected: Config, run: Run, data: Source | None, reading: ReadingOptions) -> Config:
    """The model's own config with the selected columns. It names the training file, or failing that, `data`."""
    config = structs.replace(run.config, model=selected.model)
    config = with_data(config, features=selected.data.features, drop=(), path=run.training_path)
    is_usable = run.training_path is not None and Path(run.training_path).is_file()
    if is_usable or not isinstance(data, str | Path):
        return config
    spelling = structs.asdict(run.reading(data, reading)) if reading else {}
    return with_data(config, path=str(data), **spelling)


def _select(
    run: Run, data: Source | None, rule: str, probes: int | None, how: Measuring, reading: ReadingOptions
) -> Selection:
    """A model's holdout has no part in selecting, so that it can still judge the smaller model."""
    config = _config([run], run, how)
    rows = run.evaluation_rows(data, reading)
    if not rows.is_training:
        note(f"{option('data')} is not the training table. The model is refitted on its folds to select its columns.")
    table, quick = rows.rows, at_low_effort(config, len(rows.rows))

    def screen(part: Dataset, repeats: int | None, folds: int | None) -> screening.Screening:
        if probes:
            measure = "permutation" if not run.model.predictor.importances() else how.method
            return screening.screen_against_probes(config, part, probes, measure, repeats or REPEATS, folds)
        if rule == "drop":
            return screening.screen_by_elimination(quick, refit_folds(part, config, folds))
        return screening.screen_against_copies(quick, part, repeats or screening.DRAWS, folds or screening.FOLDS)

    found, unseen = screen(table, how.repeats, how.folds), rows.unseen if rows.is_training else None
    rough = partial(screen, repeats=screening.ROUGH_DRAWS, folds=screening.ROUGH_FOLDS)
    selection = screening.conclude(found, rough, config, table, unseen)
    return replace(selection, config=_runnable(selection.config, run, data, reading))


@with_keywords(READING)
def select(
    model: ModelSource,
    data: Source | None = None,
    *,
    rule: str = "random",
    probes: int | None = None,
    method: str | None = None,
    metric: str | None = None,
    repeats: int | None = None,
    folds: int | None = None,
    seed: int | None = None,
    out: Out = None,
    plot: bool = False,
    threads: int | None = None,
    cluster: str | None = None,
    **reading: Any,
) -> Selection:
    """Find the columns worth keeping, by refitting the model on `data` or else on its training file.

    `rule="random"` keeps those that beat shuffled copies of the columns, or `probes` columns of random numbers.
    `rule="drop"` is backward elimination. The other keywords are as for `importance`.
    """
    run, how = open_run(model), Measuring(method, metric, repeats, folds, seed)
    _check_rule(run, rule, probes, how)
    folder = run.results_folder(out or plot, (*SELECTION_FILES, "selection.png") if plot else SELECTION_FILES, data)
    with use_threads(threads), use_cluster(cluster):
        selection = _select(run, data, rule, probes, how, reading)
    note(f"Kept {len(selection.features):,} of {len(selection.schema.columns):,} columns.")
    if folder:
        with folder.writing() as scratch:
            write_selection(scratch, selection, run.model.digest, plot)
        note(f"Saved in {folder}; see selection.md.")
    return selection


_select_columns = select  # `importance` has a keyword of that name


@with_keywords(READING)
def importance(
    model: ModelSource,
    data: Source | None = None,
    *,
    method: str | None = None,
    versus: Versus = (),
    select: str | None = None,
    probes: int | None = None,
    metric: str | None = None,
    repeats: int | None = None,
    folds: int | None = None,
    seed: int | None = None,
    out: Out = None,
    plot: bool = False,
    threads: int | None = None,
    cluster: str | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """`feature, importance, …`, the most important first: by permutation of held-out rows, which are those of
    `data` or of the run's training file. Without either, by the model's own measures.

    `method` is "own", "permutation", "shap", "drop", or one of the model's own measures. `versus` puts other models
    beside this one. `select` or `probes` gives the table of `treecli.select`. `out=True` saves in the run folder.
    """
    run, how = open_run(model), Measuring(method, metric, repeats, folds, seed)
    if select or probes is not None:
        if versus:
            raise UserError(f"Columns are selected for one model at a time. Leave out {option('versus')}.")
        rest: dict[str, Any] = (
            how._asdict() | {"out": out, "plot": plot, "threads": threads, "cluster": cluster} | reading
        )
        return _select_columns(run, data, rule=select or "random", probes=probes, **rest).table
    names = ("importance.csv", "importance.png") if plot else ("importance.csv",)
    folder = run.results_folder(out or plot, names, data, versus)
    with use_threads(threads), use_cluster(cluster):
        rankings = rank(open_rivals(run, versus, data), data, how, reading)
    table = measures.side_by_side(rankings) if len(rankings) > 1 else next(iter(rankings.values())).table
    if folder:
        with folder.writing() as scratch:
            write_csv(scratch / "importance.csv", table)
            if plot:
                from treecli.output.plots.canvas import save_figure
                from treecli.output.plots.importance import importance_chart

                save_figure(importance_chart(rankings, run.model.schema.target), scratch / "importance.png")
        note(f"Saved in {folder}")
    return table
