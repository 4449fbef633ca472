import sys
from pathlib import Path
from typing import Annotated

import typer

import treecli
from treecli.cli import options
from treecli.config.settings import split_commas
from treecli.output.terminal.console import say

Features = Annotated[
    list[str] | None,
    typer.Option("-f", "--feature", metavar="COLUMN", help="Once for a curve, twice for a heat map; else the top few."),
]
Each = Annotated[bool, typer.Option("--each", help="A curve for each -f, however many.")]
Top = Annotated[int | None, typer.Option(metavar="N", help="Without -f, how many leading columns; 4 by default.")]
GridSize = Annotated[int | None, typer.Option(metavar="N", help="Points a column; 50 for a curve by default.")]
Values = Annotated[list[str] | None, typer.Option(metavar="A,B", help="The points themselves; once for each -f.")]
Blanks = Annotated[bool, typer.Option("--blanks", help="Add a point at which the column is blank.")]
Ice = Annotated[bool, typer.Option("--ice", help="Also draw and save single rows' curves.")]
Center = Annotated[bool, typer.Option("--center", help="Show changes from the first point.")]
Clusters = Annotated[int | None, typer.Option(metavar="K", help="Group the rows' curves by shape, with k-means.")]
Points = Annotated[bool, typer.Option("--points", help="Lay the rows under the curve or heat map; needs the target.")]
Surface = Annotated[bool, typer.Option("--surface", help="Draw two columns as a surface.")]
Level = Annotated[
    float | None, typer.Option(metavar="LEVEL", help="The level of BART's credible band; 0.9 by default.")
]
Versus = Annotated[list[Path] | None, typer.Option(metavar="MODEL", help="Another model to show beside; repeatable.")]
Rows = Annotated[
    int | None, typer.Option(metavar="N", help="Average over N random rows; by default, as many as the picture needs.")
]
Chart = Annotated[
    bool | None, typer.Option("--chart/--no-chart", help="A chart on standard error; by default, on a terminal.")
]


def pdp(
    model: options.ModelPath,
    data: options.OptionalData = None,
    feature: Features = None,
    each: Each = False,
    top: Top = None,
    grid: GridSize = None,
    values: Values = None,
    blanks: Blanks = False,
    ice: Ice = False,
    center: Center = False,
    clusters: Clusters = None,
    points: Points = False,
    surface: Surface = False,
    interval: Level = None,
    versus: Versus = None,
    classes: options.Classes = None,
    rows: Rows = None,
    *,
    reading: options.ReadingFlags,
    out: options.Out = None,
    plot: options.Plot = True,
    image: options.Image = "png",
    chart: Chart = None,
    format: options.OutputFormat = None,
) -> None:
    """Partial dependence: how the mean prediction moves with one or two columns.

    \b
    Example:
      treecli pdp runs/ames -f Gr_Liv_Area --ice --center
      treecli pdp runs/ames -f Longitude -f Latitude --points
    """
    from treecli.output.terminal.tables import print_frame

    run = treecli.Run(model)
    effects = treecli.effects(
        run,
        data,
        options.feature_names(feature, run.model.schema.names),
        each=each,
        top=top,
        grid=grid,
        values=[split_commas(text) for text in values] if values else None,
        blanks=blanks,
        ice=ice,
        center=center,
        clusters=clusters,
        points=points,
        surface=surface,
        interval=interval,
        versus=versus or (),
        classes=classes or (),
        rows=rows,
        out=out or True,
        plot=plot,
        image=image,
        **reading,
    )
    print_frame(effects.table, format)
    if chart or (chart is None and format in (None, "table") and sys.stdout.isatty() and sys.stderr.isatty()):
        for drawn in effects.charts():
            say("\n" + drawn)
