"""The commands' pictures, as matplotlib figures."""

from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.figure import Figure

from treecli.api.explain import Drawing, explanations
from treecli.api.importance import Measuring, rank
from treecli.api.run import ModelSource, Versus, open_rivals, open_run
from treecli.config.keywords import READING, with_keywords
from treecli.inspection.dependence.effect import Effect
from treecli.inspection.selection import Selection
from treecli.inspection.shap.contributions import SAMPLES
from treecli.io.load import Source
from treecli.output.effects import effect_pictures
from treecli.output.plots.comparison import cv_pictures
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
            yield from cv_pictures(result, result.out_of_bag() if len(result.results) > 1 else {})
        case Tuning():
            if result.progress.trials:
                yield "trials", search_plot(result)
        case Selection():
            yield "selection", selection_chart(result)
        case Effect():
            yield from effect_pictures([result])
        case list():
            yield from effect_pictures(result, getattr(result, "outputs", ()))
        case _:
            raise UserError("plot takes a model, or what cv, tune, select or effects returns.")


@with_keywords(READING)
def plot(
    subject: ModelSource | Result, data: Source | None = None, *, threads: int | None = None, **reading: Any
) -> dict[str, Figure]:
    """Pictures by their files' stems: of a model as `show` draws them, or with `data` as `evaluate` does; or of
    what `cv`, `tune`, `select` or `effects` returned."""
    with use_threads(threads):
        if not isinstance(subject, ModelSource):
            if data is not None:
                raise UserError("Only a model is drawn on data. Leave the data out.")
            return dict(_of_result(subject))
        model = open_run(subject).model
        if data is None:
            return dict(pictures(model))
        return dict(diagnostics(model.predict_labelled(data, **reading), model.cutoff))


@with_keywords(READING)
def plot_importance(
    model: ModelSource,
    data: Source | None = None,
    *,
    method: str | None = None,
    versus: Versus = (),
    metric: str | None = None,
    repeats: int | None = None,
    folds: int | None = None,
    seed: int | None = None,
    threads: int | None = None,
    **reading: Any,
) -> Figure:
    """The bar chart of `importance`."""
    run, how = open_run(model), Measuring(method, metric, repeats, folds, seed)
    with use_threads(threads):
        rankings = rank(open_rivals(run, versus, data), data, how, reading)
    return importance_chart(rankings, run.model.schema.target)


@with_keywords(READING)
def plot_contributions(
    model: ModelSource,
    data: Source,
    features: Sequence[str] = (),
    *,
    row: int | None = None,
    samples: int = SAMPLES,
    classes: Sequence[str] = (),
    top: int = 15,
    threads: int | None = None,
    **reading: Any,
) -> dict[str, Figure]:
    """The pictures of `explain`, by name."""
    run = open_run(model)
    drawing = Drawing(run.model.schema, features, classes, top)
    with use_threads(threads):
        for _, found in explanations(run, data, (), row, samples, reading):
            drawing.sampler.add(found)
    return dict(drawing.figures())
