from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import treecli
from treecli.cli import options
from treecli.cli.command import Flags
from treecli.config.families import FAMILIES
from treecli.config.keywords import training_settings
from treecli.output.text import readable_number
from treecli.runtime.progress import note

if TYPE_CHECKING:
    import pandas as pd

Configs = Annotated[
    list[Path] | None,
    typer.Option("-c", "--config", metavar="FILE", help="A YAML config; repeat it to compare several."),
]
Families = Annotated[
    list[str] | None,
    typer.Option("-m", "--model", metavar="A,B", help=f"{', '.join(FAMILIES)}, or all; gbm by default."),
]


def _tell_ranking(ranking: "pd.DataFrame") -> None:
    note(f"Ranked by {ranking['metric'].iloc[0]}, with each one's distance from the best ± its standard error:")
    width = max(9, ranking["model"].str.len().max() + 1)
    for place, row in enumerate(ranking.itertuples(), 1):
        gap = f"{readable_number(row.difference, 3)} ± {readable_number(row.difference_se, 2)}" if place > 1 else ""
        note(f"  {place}. {row.model:<{width}}{readable_number(row.mean):>10}{gap:>22}{row.seconds:>8.1f} s")


def cv(
    data: options.OptionalData = None,
    config: Configs = None,
    model: Families = None,
    assignments: options.Assignments = None,
    *,
    flags: Annotated[dict[str, Any], Flags(*training_settings("valid", "holdout", "calibrate"))],
    table: Annotated[
        Literal["summary", "ranking", "correlations", "folds"], typer.Option(help="What to print.")
    ] = "summary",
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    plot: options.Plot = False,
    format: options.OutputFormat = None,
) -> None:
    """Cross-validate one family, or compare families or configs on the same folds.

    \b
    Example:
      treecli cv -c configs/ames.yaml
      treecli cv datasets/penguins.csv -t species -m cart,forest,gbm
    """
    settings: dict[str, Any] = flags | {
        "model": options.names_in(model) or None,
        "parameters": options.parameters_in(assignments),
    }
    result = treecli.cv(data, config=config or (), out=out or True, overwrite=overwrite, plot=plot, **settings)
    from treecli.output.terminal.tables import print_frame

    if len(result.results) > 1 and table != "ranking":
        _tell_ranking(result.ranking)
    print_frame(getattr(result, table), format)
