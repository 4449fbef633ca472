"""The keywords `out`, `overwrite` and `plot`. This imports nothing heavy, so that a wrong folder is refused at once."""

from collections.abc import Iterable
from pathlib import Path

from treecli.config.resolve import resolve_configs, standalone_document
from treecli.config.schema import Config
from treecli.output.run_folder import CONFIG_FILE, recorded_files
from treecli.runtime.errors import UserError
from treecli.runtime.files import Inputs
from treecli.runtime.naming import option

# A folder; True for where the command would write; None to write nothing.
Out = str | Path | bool | None


def named_folder(out: Out) -> Path | None:
    return None if out is None or isinstance(out, bool) else Path(out)


def files_of(configs: Iterable[Config]) -> list[str | None]:
    """The tables that these configs name."""
    return [path for config in configs for path in (config.data.path, config.data.valid)]


def repeats_run(out: Out, source: object, configs: list[Config]) -> bool:
    """Whether the config that was read is that of the run in `out`, and says all that the new run's would.
    It can then stay as it is, so that a run can be repeated in place."""
    folder = named_folder(out)
    if folder is None or not isinstance(source, str | Path) or Path(source) not in Inputs([folder / CONFIG_FILE]):
        return False
    is_same = standalone_document(*resolve_configs(source, {})) == standalone_document(*configs)
    return is_same and CONFIG_FILE in recorded_files(folder)


def require_plot(plot: bool, image: str, **options: object) -> None:
    """Refuse any of these options that was given without `plot`."""
    options["image"] = image != "png"
    if not plot and (given := [name for name, value in options.items() if value]):
        raise UserError(f"{option(given[0])} is for pictures. Add {option('plot', True)}, or leave it out.")
