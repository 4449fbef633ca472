"""`evaluate`."""

from typing import Any

import pandas as pd

from treecli.api.destination import Out, require_plot
from treecli.api.run import ModelSource, open_run
from treecli.config.keywords import READING, with_keywords
from treecli.io.load import Source
from treecli.model.model import ScoreTable, score_table
from treecli.output.results import write_pictures
from treecli.runtime.parallel import use_threads


@with_keywords(READING)
def evaluate(
    model: ModelSource,
    data: Source,
    *,
    table: ScoreTable = "metrics",
    cutoff: float | None = None,
    plot: bool = False,
    out: Out = None,
    image: str = "png",
    threads: int | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """`metric, value` on labelled rows, or the confusion matrix. `plot` saves ROC and calibration curves, or
    residuals, in `out` or else in the run folder."""
    require_plot(plot, image, out=out)
    run = open_run(model)
    folder = run.results_folder(out or plot, (), data)
    if not folder:
        return run.model.evaluate(data, table=table, cutoff=cutoff, threads=threads, **reading)
    from treecli.output.plots.diagnostics import diagnostics

    with use_threads(threads):
        predictions = run.model.predict_labelled(data, **reading)
    shown = score_table(table, run.model.assess(predictions, cutoff), run.model.schema)
    write_pictures(folder, diagnostics(predictions, run.model.cutoff_in_force(cutoff)), image)
    return shown
