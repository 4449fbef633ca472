from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from treecli.cli import options
from treecli.cli.drawing import draw_in, require_plot
from treecli.output.run_folder import check_run_folder
from treecli.runtime.errors import UserError
from treecli.runtime.progress import note, warn

if TYPE_CHECKING:
    import pandas as pd


Row = Annotated[int | None, typer.Option(metavar="N", help="Explain only this row, counting from 1.")]
Features = Annotated[
    list[str] | None,
    typer.Option("-f", "--feature", metavar="COLUMN", help="Draw its contributions against its values; repeatable."),
]
Top = Annotated[int, typer.Option(metavar="N", min=1, max=100, help="How many terms a picture shows.")]
Samples = Annotated[int, typer.Option(metavar="N", help="Orders to sample where trees vote by their median.")]


def explain(
    model: options.ModelPath,
    data: options.Data,
    keep: options.Keep = None,
    row: Row = None,
    cutoff: options.Cutoff = None,
    interval: options.Interval = None,
    samples: Samples = 32,
    plot: options.Plot = False,
    feature: Features = None,
    classes: options.Classes = None,
    top: Top = 15,
    *,
    reading: options.ReadingFlags,
    out: options.Out = None,
    image: options.Image = "png",
    format: options.OutputFormat = None,
) -> None:
    """Split each row's prediction into a base and what each feature adds.

    --plot draws a waterfall for one row, or a summary of many.

    \b
    Example:
      treecli explain runs/ames new.csv --keep id
      treecli explain runs/ames new.csv --row 3 --plot
    """
    require_plot(plot, {"--out": out, "-f": feature, "--class": classes})

    from treecli.api.explaining import explain_batches
    from treecli.api.runs import open_run
    from treecli.inspection.naming import class_positions
    from treecli.inspection.shap.contributions import Sampler
    from treecli.output.terminal.tables import print_frames

    run, sampler, kept = open_run(model), Sampler(), options.names_in(keep)
    schema, folder = run.model.schema, out or run.folder
    positions = [schema.find(name) for name in options.feature_names(feature, schema.names)]
    outputs = class_positions(schema.target, classes or ())
    if plot:
        check_run_folder(folder, overwrite=True, names=())

    def tables() -> Iterator["pd.DataFrame"]:
        for table, found in explain_batches(
            run, data, keep=kept, row=row, samples=samples, cutoff=cutoff, interval=interval, reading=reading
        ):
            method, scale = found.parts.method, found.parts.scale
            tell = note if scale == schema.target.name else warn  # other units than the target's could mislead
            tell(f"Contributions, by {method}, add up to the prediction on this scale: {scale}.")
            if plot:
                sampler.add(found)
            yield table

    stream = tables()
    if not plot:
        return print_frames(stream, format)
    with suppress(BrokenPipeError):
        print_frames(stream, format)
    for _ in stream:  # the pictures are of all the rows, however few were shown
        pass
    if not sampler.sample:
        raise UserError("There are no rows to draw.")
    if len(sampler.sample) < sampler.seen:
        note(f"Drawing a random {len(sampler.sample):,} of the {sampler.seen:,} rows.")

    from treecli.output.plots.contributions import contribution_pictures

    draw_in(folder, contribution_pictures(sampler.sample, positions, outputs, top), image)
