from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import treecli
from treecli.cli import options
from treecli.cli.command import Flags
from treecli.config.resolve import resolve_configs
from treecli.output.run_folder import check_run_folder, saving_run
from treecli.output.text import readable_number
from treecli.runtime.progress import note

if TYPE_CHECKING:
    import pandas as pd

CV_FILES = ("folds.csv", "log.csv", "predictions.csv", "config.yaml", "metrics.json")


def _files(is_comparison: bool, plot: bool) -> list[str]:
    stems = ("ranking", "correlations") * is_comparison
    return [*CV_FILES, *(f"{stem}.csv" for stem in stems), *(f"{stem}.png" for stem in ("log", *stems) if plot)]


def _tell_ranking(ranking: "pd.DataFrame") -> None:
    note(f"Ranked by {ranking['metric'].iloc[0]}, with each one's distance from the best ± its standard error:")
    for place, row in enumerate(ranking.itertuples(), 1):
        gap = f"{readable_number(row.difference, 3)} ± {readable_number(row.difference_se, 2)}" if place > 1 else ""
        note(f"  {place}. {row.model:<9}{readable_number(row.mean):>10}{gap:>22}{row.seconds:>8.1f} s")


def cv(
    data: options.OptionalData = None,
    config: options.ConfigFile = None,
    model: options.Family = None,
    assignments: options.Assignments = None,
    *,
    flags: Annotated[dict[str, Any], Flags(*options.training_flags("valid", "holdout", "calibrate"))],
    table: Annotated[
        Literal["summary", "ranking", "correlations", "folds"], typer.Option(help="What to print.")
    ] = "summary",
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    plot: options.Plot = False,
    format: options.OutputFormat = None,
) -> None:
    """Cross-validate one family, or compare several on the same folds.

    \b
    Example:
      treecli cv -c configs/ames.yaml
      treecli cv datasets/penguins.csv -t species -m cart,forest,gbm
    """
    configs = resolve_configs(config, flags | options.overrides(data, model, assignments))
    check_run_folder(out, overwrite, _files(len(configs) > 1, plot))
    result = treecli.cv(config=configs)

    from treecli.output.results import write_cv
    from treecli.output.terminal.tables import print_frame

    for family, best in result.best_rounds.items():
        note(f"{family}: the test error is least at round {best}.")
    if len(result.results) > 1 and table != "ranking":
        _tell_ranking(result.ranking)
    with saving_run(out, "cv", overwrite) as folder:
        write_cv(folder, result, plot)
    print_frame(getattr(result, table), format)
