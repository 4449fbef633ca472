"""`explain`: per-row contributions."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from treecli.api.destination import Out, require_plot
from treecli.api.run import ModelSource, ReadingOptions, Run, open_run
from treecli.config.keywords import READING, passing_on_to, with_keywords
from treecli.data.schema import Schema
from treecli.inspection.naming import class_positions
from treecli.inspection.shap.contributions import SAMPLES, Explainer, Explanation, Sampler
from treecli.io.load import Batch, Source, load_batches
from treecli.model.tasks import task_of
from treecli.output.results import write_pictures
from treecli.runtime.arrays import Ints
from treecli.runtime.errors import UserError, counted
from treecli.runtime.naming import option
from treecli.runtime.parallel import thread_count, use_threads
from treecli.runtime.progress import note

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TOP = 15
FIRST_ROWS = 256
ROWS_PER_THREAD = 2048
VALUES_AT_A_TIME = 1 << 21
MOST_SAMPLES = 100_000


def _pieces(batches: Iterator[Batch], schema: Schema, row: int | None) -> Iterator[tuple[Ints, Batch]]:
    """Stretches of rows small enough to explain at once, with their positions; or only the wanted row."""
    width = len(schema.columns) * task_of(schema).outputs
    size, seen = max(min(ROWS_PER_THREAD * thread_count(), VALUES_AT_A_TIME // width), 1), 0
    for x, offset, kept, texts in batches:
        places = np.arange(x.shape[1])
        if row is None:  # a short first stretch lets `head` or a terminal have its lines soon
            stretches = np.split(places, places[size if seen else min(size, FIRST_ROWS) :: size])
        else:
            stretches = list(np.flatnonzero(places == row - 1 - seen)[:, None])
        for some in stretches:
            offsets = None if offset is None else offset[some]
            yield seen + some, Batch(x.take(some, axis=1), offsets, kept.take(some), texts)
        seen += len(places)
    if row is not None and row > seen:
        raise UserError(f"There is no row {row:,}: the data has {counted(seen, 'row')}.")


def explanations(
    run: Run, data: Source, keep: Sequence[str], row: int | None, samples: int, reading: ReadingOptions
) -> Iterator[tuple[pd.DataFrame, Explanation]]:
    """A stretch of rows at a time: the kept columns, and the contributions."""
    if row is not None and row < 1:
        raise UserError(f"{option('row')} counts from 1, so it cannot be {row}.")
    if not 1 <= samples <= MOST_SAMPLES:
        raise UserError(f"{option('samples')} must be from 1 to {MOST_SAMPLES:,}, not {samples}.")
    schema, predictor = run.model.schema, run.model.predictor
    batches = load_batches(data, schema, run.reading(data, reading), keep, None if row is None else row - 1)
    explainer = Explainer(predictor, schema, samples)
    for places, (x, offset, kept, texts) in _pieces(batches, run.model.feature_schema, row):
        parts = explainer.contributions(x, offset, texts)
        yield kept, Explanation(schema, parts, places, x, predictor.reading(texts).predict(x, offset), texts)


class Drawing:
    """The pictures of a sample of the rows that stream past."""

    def __init__(self, schema: Schema, features: str | Sequence[str], classes: Sequence[str], top: int) -> None:
        self.columns = [schema.find(name) for name in ([features] if isinstance(features, str) else features)]
        self.outputs, self.top, self.sampler = class_positions(schema.target, classes), top, Sampler()

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from treecli.output.plots.contributions import contribution_pictures

        sample, seen = self.sampler.sample, self.sampler.seen
        if not sample:
            raise UserError("There are no rows to draw.")
        if len(sample) < seen:
            note(f"Drawing a random {len(sample):,} of the {seen:,} rows.")
        return contribution_pictures(sample, self.columns, self.outputs, self.top)


@with_keywords(READING)
def explain_batches(
    model: ModelSource,
    data: Source,
    *,
    keep: Sequence[str] = (),
    row: int | None = None,
    cutoff: float | None = None,
    interval: float | None = None,
    samples: int = SAMPLES,
    plot: bool = False,
    features: str | Sequence[str] = (),
    classes: Sequence[str] = (),
    top: int = TOP,
    out: Out = None,
    image: str = "png",
    **reading: Any,
) -> Iterator[pd.DataFrame]:
    """`explain`, a stretch of rows at a time, for files of any length. Pictures are saved after the last."""
    require_plot(plot, image, out=out, feature=features, classes=classes, top=top != TOP)
    run = open_run(model)
    run.model.check_request(cutoff, interval)
    drawing, folder = Drawing(run.model.schema, features, classes, top), run.results_folder(out or plot, (), data)
    for kept, found in explanations(run, data, keep, row, samples, reading):
        if folder:
            drawing.sampler.add(found)
        is_asked = cutoff is not None or interval is not None
        after = run.model.columns(found.x, found.predicted, cutoff, interval, found.texts) if is_asked else {}
        yield found.table(kept, {"predicted" if name == "prediction" else name: after[name] for name in after})
    if folder:
        write_pictures(folder, drawing.figures(), image)


@passing_on_to(explain_batches)
def explain(model: ModelSource, data: Source, *, threads: int | None = None, **options: Any) -> pd.DataFrame:
    """For each row: `base`, a column for each feature or term, and their sum `prediction`.

    `attrs["scale"]` names the scale. `plot` saves a waterfall of one `row`, or a summary of many, in `out` or else
    in the run folder.
    """
    with use_threads(threads):
        return pd.concat(explain_batches(model, data, **options))
