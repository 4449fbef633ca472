"""`cv`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs

from treecli.api.destination import Out, files_of, named_folder, repeats_run
from treecli.api.training import as_settings, training_rows, without_replaced_files
from treecli.config.keywords import training_settings, with_keywords
from treecli.config.resolve import ConfigSource, resolve_configs, standalone_document, with_data
from treecli.config.schema import Config
from treecli.output.run_folder import CONFIG_FILE, CV_FILES, RunFolder, config_files
from treecli.output.text import file_stem
from treecli.runtime.cluster import use_cluster
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option
from treecli.runtime.parallel import use_threads
from treecli.runtime.progress import note

if TYPE_CHECKING:
    from treecli.data.dataset import Dataset
    from treecli.io.load import Source
    from treecli.validation.cross_validation import CrossValidation

COLUMN_CHOICES = ("features", "drop", "categorical", "text", "derive")
UNUSED = ("valid", "calibrate")
TAKEN_NAMES = ("model", "target")  # by the table of correlations


def _label(source: ConfigSource | None, config: Config, is_alone: bool) -> str:
    """A config is called after its file, and a run's config after the run."""
    if not isinstance(source, str | Path):
        return config.model.family
    path = Path(source).absolute()
    stem = file_stem(path.parent.name if path.name == CONFIG_FILE else path.stem)
    return stem if is_alone else f"{stem}_{config.model.family}"


def _candidates(sources: Sequence[ConfigSource | None], given: dict[str, Any]) -> dict[str, Config]:
    """By their families if those differ, and else by their files. If two still have one name, all are numbered."""
    resolved = [(source, resolve_configs(source, given)) for source in sources]
    configs = [config for _, each in resolved for config in each]
    names = [config.model.family for config in configs]
    if len(set(names)) < len(names):
        names = [_label(source, config, len(each) == 1) for source, each in resolved for config in each]
    if max(Counter(name.casefold() for name in (*names, *TAKEN_NAMES)).values()) > 1:
        names = [f"{name}_{number}" for number, name in enumerate(names, 1)]
    return dict(zip(names, configs, strict=True))


def _on_one_table(configs: dict[str, Config]) -> dict[str, Config]:
    """One config may name the file and the target for all. They must agree on the rows, folds and scoring."""
    for key in "path", "target":
        value = next(filter(None, (getattr(config.data, key) for config in configs.values())), None)
        configs = {name: with_data(each, **{key: getattr(each.data, key) or value}) for name, each in configs.items()}
    (first, wanted), *others = ((name, standalone_document(config)) for name, config in configs.items())
    for name, document in others:
        for section in "data", "cv":
            for key, value in document[section].items():
                if key not in (*COLUMN_CHOICES, *UNUSED) and value != wanted[section][key]:
                    raise UserError(
                        f"{first} and {name} are compared on the same rows and folds, so they cannot differ in "
                        f"`{key}` ({wanted[section][key]!r} and {value!r}). Give them the same."
                    )
    return configs


def _are_same_rows(one: "Dataset", other: "Dataset") -> bool:
    import numpy as np

    roles = "row", "y", "weight", "offset", "time", "fold"
    return all(np.array_equal(getattr(one, role), getattr(other, role)) for role in roles)


def _tables(data: "Source | None", configs: dict[str, Config]) -> dict[str, "Dataset"]:
    """Each one's rows, read once for each choice of columns."""
    leading = max(configs.values(), key=_settles)  # a loss that settles the task and the metric settles them for all
    choices = {name: tuple(getattr(each.data, key) for key in COLUMN_CHOICES) for name, each in configs.items()}
    sections = {choices[name]: config.data for name, config in configs.items()}
    path = leading.data.path
    if len(sections) > 1 and path and (path == "-" or Path(path).is_fifo()):
        raise UserError(f"Each config reads its own columns, so {option('data')} must be a file, not a pipe.")
    read = {choice: training_rows(data, structs.replace(leading, data=own)) for choice, own in sections.items()}
    first, *others = read.values()
    if not all(_are_same_rows(first, other) for other in others):
        raise UserError(
            "The configs are compared on the same rows and folds, so they must derive the target, weight, offset, "
            "time and fold columns alike. Give them the same."
        )
    return {name: read[choice] for name, choice in choices.items()}


def _files(is_comparison: bool, plot: bool) -> list[str]:
    stems = ["ranking", "correlations"] if is_comparison else []
    pictures = [f"{stem}.png" for stem in ("log", *stems)] if plot else []
    return [*CV_FILES, *(f"{stem}.csv" for stem in stems), *pictures]


def _settles(config: Config) -> tuple[bool, bool]:
    loss = config.model.chosen_loss()
    return bool(loss and loss.metric), bool(config.model.implied_task())


def _save(result: "CrossValidation", destination: RunFolder, plot: bool, staying: set[str]) -> None:
    from treecli.output.results import write_cv

    with destination.saving() as folder:
        write_cv(folder, result)
        for name in staying:
            (folder / name).unlink()
        if plot:
            from treecli.api.plot import plot as pictures
            from treecli.output.plots.canvas import save_figures

            save_figures(pictures(result).items(), folder)


@with_keywords(training_settings(*UNUSED), and_parameters=True)
def cv(
    data: "Source | None" = None,
    target: str | None = None,
    *,
    model: str | list[str] | None = None,
    config: ConfigSource | Sequence[ConfigSource] | None = None,
    out: Out = None,
    overwrite: bool = False,
    plot: bool = False,
    threads: int | None = None,
    cluster: str | None = None,
    **settings: Any,
) -> "CrossValidation":
    """Cross-validate one family, or several on the same folds: `model=["cart", "gbm"]` or `model="all"`.

    `config=[a, b]` compares configs, each with its own parameters and columns.
    """
    sources: Sequence[Any] = (config or [None]) if isinstance(config, list | tuple) else [config]
    given, out = as_settings(data, target, None, settings | {"model": model}), out or plot
    configs = {name: without_replaced_files(each, data) for name, each in _candidates(sources, given).items()}
    configs = _on_one_table(configs)
    staying = {CONFIG_FILE} if len(sources) == 1 and repeats_run(out, sources[0], [*configs.values()]) else set()
    names = {*_files(len(configs) > 1, plot), *config_files(configs)} - staying
    inputs = [*sources, *files_of(configs.values())]
    folder = RunFolder(named_folder(out), "cv", names, inputs, overwrite) if out else None
    with use_threads(threads), use_cluster(cluster):
        tables = _tables(data, configs)
        from treecli.validation.cross_validation import cross_validate

        result = cross_validate(tables, configs)
        for name, best in result.best_rounds.items():
            note(f"{name}: the test error is least at round {best}.")
        if folder:
            _save(result, folder, plot, staying)
    return result
