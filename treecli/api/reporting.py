"""The report."""

from pathlib import Path
from typing import Any

import numpy as np

import treecli
from treecli.api.effects import TOP
from treecli.api.judging import gather_evidence
from treecli.api.runs import ModelSource, Run, open_run
from treecli.api.showing import schema_table
from treecli.api.unseen import Rows, sort_rows, training_file
from treecli.data.dataset import Dataset
from treecli.inspection.dependence.effect import Effect
from treecli.inspection.dependence.study import EffectOptions, Subject, study
from treecli.inspection.importance import Ranking
from treecli.io.load import Source
from treecli.model.assessment import error_costs
from treecli.output.report.findings import Basis, Findings, Origin
from treecli.output.report.page import Report, compose
from treecli.runtime.errors import UserError
from treecli.runtime.parallel import use_threads
from treecli.runtime.random import generator
from treecli.validation.baseline import weigh_up

WORST = 10
MOST_EFFECTS, MOST_WORST = 50, 1000
AVERAGED_ROWS = 5000


def _effects(run: Run, rows: Dataset, ranking: Ranking, top: int) -> list[Effect]:
    seed = run.model.config.seed
    sample = rows.take(np.sort(generator(seed, "dependence").permutation(len(rows))[:AVERAGED_ROWS]))
    ranked = np.argsort(-ranking.values, kind="stable")
    leading = [int(at) for at in ranked if ranking.values[at] > 0 and np.isfinite(sample.x[at]).any()]
    subjects = [Subject(run.name, run.model.predictor, sample)]
    return [study(subjects, [position], EffectOptions(), seed) for position in leading[:top]]


def _file_name(source: Source | None) -> str | None:
    return Path(source).name if isinstance(source, str | Path) and source != "-" else None


def _origin(run: Run, data: Source | None, rows: Rows, basis: Basis) -> Origin:
    training, saved = training_file(run), run.saved_config
    counts = [each.rows for each in run.model.assessments if each.part == "train"]
    counts += [len(run.split(training)[0])] if training else []
    if basis == "valid" and saved:
        data = saved.data.valid
    elif training and rows.seen and (basis == "holdout" or run.is_training(rows.seen)):
        data = run.training_path  # whose order the rows are in, even if DATA holds them too
    folder = run.folder if saved else None
    return Origin(_file_name(run.training_path), next(iter(counts), None), _file_name(data), folder)


def report(
    model: ModelSource,
    data: Source | None = None,
    *,
    top: int = TOP,
    worst: int = WORST,
    threads: int | None = None,
    **reading: Any,
) -> Report:
    """One offline HTML page on a model: `.html`, `.verdict` and `.save(path)`. A notebook shows it.

    `data` is labelled rows, by default the run's training file. The page has the effects of the `top` columns,
    and lists the `worst` rows.
    """
    for name, count, most in (("top", top, MOST_EFFECTS), ("worst", worst, MOST_WORST)):
        if not 0 <= count <= most:
            raise UserError(f"--{name} must be from 0 to {most:,}, not {count}.")
    run = open_run(model)
    fitted = run.model
    with use_threads(threads):
        rows = sort_rows(run, data, reading)
        evidence = gather_evidence(run, rows, is_given=data is not None)
        effects = _effects(run, rows.seen or evidence.judged.data, evidence.ranking, top)
    costs = error_costs(fitted.schema.target, fitted.config.cv.costs)
    standing = weigh_up(evidence.judged, fitted.predictor.link, fitted.cutoff, costs)
    columns, origin = schema_table(fitted.schema).drop(columns="levels"), _origin(run, data, rows, evidence.basis)
    return compose(Findings(fitted, evidence, standing, effects, worst, columns, origin), treecli.__version__)
