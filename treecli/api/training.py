"""What `init`, `fit`, `cv` and `tune` share: their rows, and the paths that a run folder records."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from treecli.config.resolve import with_data
from treecli.config.schema import Config
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option
from treecli.runtime.progress import warn

if TYPE_CHECKING:
    from treecli.data.dataset import Dataset
    from treecli.io.load import Source


def path_of(source: "Source | None") -> str | None:
    return str(source) if isinstance(source, str | Path) else None


def as_settings(
    data: "Source | None", target: str | None, valid: "Source | None", given: dict[str, Any]
) -> dict[str, Any]:
    return {"path": path_of(data), "target": target, "valid": path_of(valid)} | given


def without_replaced_files(config: Config, data: "Source | None", valid: "Source | None" = None) -> Config:
    """A data frame takes the place of the file that a config names."""
    frames = [key for key, source in (("path", data), ("valid", valid)) if source is not None and not path_of(source)]
    return with_data(config, **dict.fromkeys(frames))


def training_rows(data: "Source | None", config: Config) -> "Dataset":
    """The rows of `data`, or else of the file that the config names."""
    source = config.data.path if data is None else data
    if source is None:
        raise UserError(f"Name the training file: give {option('data')}, or `path:` under `data:` in the config.")
    if config.data.target is None:
        raise UserError(
            f"Name the column to predict: give {option('target')}, or `target:` under `data:` in the config."
        )
    from treecli.io.load import load_training

    return load_training(source, config)


def validation_rows(valid: "Source | None", train: "Dataset", config: Config) -> "Dataset | None":
    from treecli.data.sketch import stored_sketch
    from treecli.io.load import load_labelled

    source = config.data.valid if valid is None else valid
    if source is None:
        return None
    if config.data.holdout is not None:
        raise UserError(f"Give {option('valid')} or {option('holdout')}, not both.")
    rows = load_labelled(source, train.schema, config.data)
    if stored_sketch(train).overlap(rows).is_found:
        warn("Some of the validation rows are among the training rows, so their errors are optimistic.")
    return rows
