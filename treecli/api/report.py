"""`report`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import treecli
from treecli.api.destination import Out
from treecli.api.importance import rows_to_judge_by
from treecli.api.pdp import TOP
from treecli.api.run import ModelSource, Run, open_run
from treecli.config.keywords import READING, with_keywords
from treecli.config.resolve import resolve_config
from treecli.data.dataset import Dataset
from treecli.inspection.dependence.effect import Effect
from treecli.inspection.dependence.estimate import Population
from treecli.inspection.dependence.grid import DatePart
from treecli.inspection.dependence.study import EffectOptions, Subject, leading_parts, study_each
from treecli.inspection.importance import Ranking
from treecli.inspection.ranking import predictions_and_ranking
from treecli.io.load import Source
from treecli.model.assessment import error_costs
from treecli.model.predictions import Basis
from treecli.model.tables import schema_table
from treecli.output.report.findings import Findings, Origin
from treecli.output.report.page import Report, compose
from treecli.output.run_folder import REPORT_FILE
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option
from treecli.runtime.parallel import use_threads
from treecli.runtime.progress import task
from treecli.runtime.random import generator
from treecli.validation.comparison import compare_with_baseline
from treecli.validation.evaluation_rows import EvaluationRows

WORST = 10
MOST_EFFECTS, MOST_WORST = 50, 1000
AVERAGED_ROWS = 5000


def _effects(run: Run, rows: Dataset, ranking: Ranking, top: int) -> list[Effect]:
    seed = run.model.config.seed
    sample = rows.take(np.sort(generator(seed, "dependence").permutation(len(rows))[:AVERAGED_ROWS]))
    ranked = np.argsort(-ranking.values, kind="stable")
    leading = [int(at) for at in ranked if ranking.values[at] > 0 and np.isfinite(sample.x[at]).any()]
    subjects = [
        Subject(run.name, run.model.predictor, sample, Population(run.model.predictor, sample, seed, few_rows=0))
    ]
    drawn: list[int | DatePart] = []
    for position in leading[:top]:
        drawn += [position, *leading_parts(run.model.predictor, position)]
    return study_each(subjects, [[each] for each in drawn], EffectOptions(), seed)


def _file_name(source: Source | None) -> str | None:
    return Path(source).name if isinstance(source, str | Path) and source != "-" else None


def _origin(run: Run, data: Source | None, rows: EvaluationRows, basis: Basis) -> Origin:
    counts = [each.rows for each in run.model.assessments if each.part == "train"]
    if basis == "valid":
        data = run.config.data.valid
    elif rows.is_training and run.training_path and Path(run.training_path).is_file():
        data = run.training_path  # whose order the rows are in, even if `data` holds them too
    fitted_to = len(rows.training) if rows.training else next(iter(counts), None)
    return Origin(_file_name(run.training_path), fitted_to, _file_name(data))


@with_keywords(READING)
def report(
    model: ModelSource,
    data: Source | None = None,
    *,
    top: int = TOP,
    worst: int = WORST,
    out: Out = None,
    threads: int | None = None,
    **reading: Any,
) -> Report:
    """One offline HTML page on a model: `.html`, `.verdict` and `.save(path)`. A notebook shows it.

    `data` is labelled rows, by default the run's training file. The page has the effects of the `top` columns,
    and lists the `worst` rows. `out=True` saves it in the run folder, and `.path` then says where.
    """
    for name, count, most in (("top", top, MOST_EFFECTS), ("worst", worst, MOST_WORST)):
        if not 0 <= count <= most:
            raise UserError(f"{option(name)} must be from 0 to {most:,}, not {count}.")
    run = open_run(model)
    fitted, folder = run.model, run.results_folder(out, [REPORT_FILE], data)
    config = resolve_config(fitted.settings, {"metric": fitted.task.robust_metric.name})
    with use_threads(threads):
        rows = rows_to_judge_by(run, data, reading)
        held_out, ranking = predictions_and_ranking(rows, config)
        effects = _effects(run, held_out.data if held_out.basis == "data" else rows.rows, ranking, top)
    costs = error_costs(fitted.schema.target, config.cv.costs)
    findings = Findings(
        model=fitted,
        held_out=held_out,
        comparison=compare_with_baseline(held_out, fitted.predictor.link, fitted.cutoff, costs),
        ranking=ranking,
        effects=effects,
        worst=worst,
        columns=schema_table(fitted.schema).drop(columns="levels"),
        origin=_origin(run, data, rows, held_out.basis),
        selection=run.selection,
        trials=run.trials,
    )
    with task("Drawing"):
        page = compose(findings, treecli.__version__)
    if folder is None:
        return page
    with folder.writing() as scratch:
        page.save(scratch / REPORT_FILE)
    return replace(page, path=folder.path / REPORT_FILE)
