"""`fit`. Like `cv` and `tune`, it checks its settings before it imports the heavy libraries."""

from typing import TYPE_CHECKING, Any

from treecli.api.destination import Out, files_of, named_folder, repeats_run
from treecli.api.training import as_settings, training_rows, validation_rows, without_replaced_files
from treecli.config.keywords import training_settings, with_keywords
from treecli.config.resolve import ConfigSource, resolve_config
from treecli.output.run_folder import CONFIG_FILE, FIT_FILES, RunFolder
from treecli.runtime.cluster import use_cluster
from treecli.runtime.parallel import use_threads

if TYPE_CHECKING:
    from treecli.io.load import Source
    from treecli.model.model import Model


@with_keywords(training_settings(), and_parameters=True)
def fit(
    data: "Source | None" = None,
    target: str | None = None,
    *,
    model: str | None = None,
    config: ConfigSource | None = None,
    valid: "Source | None" = None,
    out: Out = None,
    overwrite: bool = False,
    plot: bool = False,
    threads: int | None = None,
    cluster: str | None = None,
    **settings: Any,
) -> "Model":
    """Train one model of the family `model`, and with `out` save it in a run folder.

    Keywords override `config` and are named as in a config file: `transform="log"`, `holdout=0.2`, `seed=7`, and
    the family's parameters, such as `trees=200`.
    """
    resolved = resolve_config(config, as_settings(data, target, valid, settings | {"model": model}))
    resolved, out = without_replaced_files(resolved, data, valid), out or plot
    staying = {CONFIG_FILE} if repeats_run(out, config, [resolved]) else set()
    names, inputs = {*FIT_FILES, *(["log.png"] if plot else [])} - staying, [config, *files_of([resolved])]
    folder = RunFolder(named_folder(out), resolved.model.family, names, inputs, overwrite) if out else None
    with use_threads(threads), use_cluster(cluster):
        train = training_rows(data, resolved)
        from treecli.validation.fitting import fit_model

        fitted = fit_model(train, resolved, validation_rows(valid, train, resolved))
    if folder:
        from treecli.output.results import write_fit

        with folder.saving() as scratch:
            write_fit(scratch, fitted, resolved, plot)
            for name in staying:
                (scratch / name).unlink()
    return fitted
