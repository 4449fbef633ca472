"""`cv`."""

from typing import TYPE_CHECKING, Any

from treecli.api.destination import Out, files_of, named_folder
from treecli.api.training import as_settings, training_rows, without_replaced_files
from treecli.config.keywords import training_settings, with_keywords
from treecli.config.resolve import ConfigSource, resolve_configs
from treecli.config.schema import Config
from treecli.output.run_folder import CONFIG_FILE, CV_FILES, RunFolder
from treecli.runtime.cluster import use_cluster
from treecli.runtime.parallel import use_threads
from treecli.runtime.progress import note

if TYPE_CHECKING:
    from treecli.io.load import Source
    from treecli.validation.cross_validation import CrossValidation


def _files(is_comparison: bool, plot: bool) -> list[str]:
    stems = ["ranking", "correlations"] if is_comparison else []
    pictures = [f"{stem}.png" for stem in ("log", *stems)] if plot else []
    return [CONFIG_FILE, *CV_FILES, *(f"{stem}.csv" for stem in stems), *pictures]


def _settles(config: Config) -> tuple[bool, bool]:
    loss = config.model.chosen_loss()
    return bool(loss and loss.metric), bool(config.model.implied_task())


def _save(result: "CrossValidation", destination: RunFolder, plot: bool) -> None:
    from treecli.output.results import write_cv

    with destination.saving() as folder:
        write_cv(folder, result)
        if plot:
            from treecli.api.plot import plot as pictures
            from treecli.output.plots.canvas import save_figures

            save_figures(pictures(result).items(), folder)


@with_keywords(training_settings("valid", "holdout", "calibrate"), and_parameters=True)
def cv(
    data: "Source | None" = None,
    target: str | None = None,
    *,
    model: str | list[str] | None = None,
    config: ConfigSource | list[ConfigSource] | None = None,
    out: Out = None,
    overwrite: bool = False,
    plot: bool = False,
    threads: int | None = None,
    cluster: str | None = None,
    **settings: Any,
) -> "CrossValidation":
    """Cross-validate one family, or several on the same folds: `model=["cart", "gbm"]` or `model="all"`."""
    sources: list[Any] = config if isinstance(config, list) else [config]
    given, out = as_settings(data, target, None, settings | {"model": model}), out or plot
    configs = [without_replaced_files(each, data) for source in sources for each in resolve_configs(source, given)]
    names, inputs = _files(len(configs) > 1, plot), [*sources, *files_of(configs)]
    folder = RunFolder(named_folder(out), "cv", names, inputs, overwrite) if out else None
    # A family whose loss settles the task and the metric settles them for all.
    leading = max(configs, key=_settles)
    with use_threads(threads), use_cluster(cluster):
        rows = training_rows(data, leading)
        from treecli.validation.cross_validation import cross_validate

        result = cross_validate(rows, configs)
        for family, best in result.best_rounds.items():
            note(f"{family}: the test error is least at round {best}.")
        if folder:
            _save(result, folder, plot)
    return result
