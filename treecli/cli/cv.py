from typing import Annotated, Any

import treecli
from treecli.cli import options
from treecli.cli.command import Flags
from treecli.config.resolve import resolve_configs
from treecli.output.folder import check_run_folder, saving_run
from treecli.runtime.progress import note

CV_FILES = ("folds.csv", "log.csv", "predictions.csv", "config.yaml", "metrics.json")


def cv(
    data: options.OptionalData = None,
    config: options.ConfigFile = None,
    model: options.Family = None,
    assignments: options.Assignments = None,
    *,
    flags: Annotated[dict[str, Any], Flags(*options.training_flags("valid", "holdout", "calibrate"))],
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
    check_run_folder(out, overwrite, CV_FILES + ("log.png",) * plot)
    result = treecli.cv(config=configs)

    from treecli.output.results import write_cv
    from treecli.output.tables import print_frame

    for family, best in result.best_rounds.items():
        note(f"{family}: the test error is least at round {best}.")
    with saving_run(out, "cv") as folder:
        write_cv(folder, result, plot)
    print_frame(result.summary, format)
