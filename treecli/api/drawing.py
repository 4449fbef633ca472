"""The commands' pictures, as matplotlib figures."""

from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.figure import Figure

from treecli.api.explaining import explain_batches
from treecli.api.keywords import Versus, open_rivals, split_keywords
from treecli.api.ranking import rank, split_options
from treecli.api.runs import ModelSource, open_run
from treecli.inspection.dependence.effect import Effect
from treecli.inspection.naming import class_positions
from treecli.inspection.selection import Selection
from treecli.inspection.shap.contributions import Sampler
from treecli.io.load import Source
from treecli.output.effects import effect_pictures
from treecli.output.plots.comparison import cv_pictures
from treecli.output.plots.contributions import contribution_pictures
from treecli.output.plots.diagnostics import diagnostics
from treecli.output.plots.importance import importance_chart, selection_chart
from treecli.output.plots.pictures import pictures
from treecli.output.plots.tuning import search_plot
from treecli.runtime.errors import UserError
from treecli.runtime.parallel import use_threads
from treecli.tuning.result import Tuning
from treecli.validation.cross_validation import CrossValidation

Result = CrossValidation | Tuning | Selection | Effect | list[Effect]


def _of_result(result: Result) -> Iterator[tuple[str, Figure]]:
    match result:
        case CrossValidation():
            yield from cv_pictures(result)
        case Tuning():
            yield from [("trials", search_plot(result))] if result.progress.trials else []
        case Selection():
            yield "selection", selection_chart(result)
        case Effect():
            yield from effect_pictures([result])
        case list():
            yield from effect_pictures(result)
        case _:
            raise UserError("plot takes a model, or what cv, tune, select or effects returns.")


def plot(
    subject: ModelSource | Result, data: Source | None = None, *, threads: int | None = None, **reading: Any
) -> dict[str, Figure]:
    """Pictures by their files' stems: of a model as `show` draws them, or with `data` as `evaluate` does; or of
    what `cv`, `tune`, `select` or `effects` returned."""
    if not isinstance(subject, ModelSource):
        if data is not None:
            raise UserError("Only a model is drawn on data. Leave the data out.")
        return dict(_of_result(subject))
    model = open_run(subject).model
    with use_threads(threads):
        if data is None:
            return dict(pictures(model))
        rows = model.read_test_rows(data, **reading)
        return dict(diagnostics(model, rows, model.predictor.predict(rows.x, rows.offset), None))


def plot_importance(
    model: ModelSource, data: Source | None = None, *, versus: Versus = (), threads: int | None = None, **options: Any
) -> Figure:
    """The bar chart of `importance`, whose arguments it takes."""
    run = open_run(model)
    with use_threads(threads):
        rankings = rank(open_rivals(run, versus, data), data, *split_options(options))
    return importance_chart(rankings, run.model.schema.target)


def plot_contributions(
    model: ModelSource,
    data: Source,
    features: Sequence[str] = (),
    *,
    classes: Sequence[str] = (),
    top: int = 15,
    threads: int | None = None,
    **options: Any,
) -> dict[str, Figure]:
    """The pictures of `explain --plot`, by name. `options` are `row`, `samples`, and how to read a file."""
    run, sampler = open_run(model), Sampler()
    own, reading = split_keywords(options, ("row", "samples"))
    positions = [run.model.schema.find(name) for name in ([features] if isinstance(features, str) else features)]
    outputs = class_positions(run.model.schema.target, classes)
    with use_threads(threads):
        for _, found in explain_batches(run, data, reading=reading, **own):
            sampler.add(found)
    if not sampler.sample:
        raise UserError("There are no rows to draw.")
    return dict(contribution_pictures(sampler.sample, positions, outputs, top))
