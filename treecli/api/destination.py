"""The keywords `out`, `overwrite` and `plot`. This imports nothing heavy, so that a wrong folder is refused at once."""

from collections.abc import Iterable
from pathlib import Path

from treecli.output.run_folder import check_run_folder
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option

# A folder; True for where the command would write; None to write nothing.
Out = str | Path | bool | None


def named_folder(out: Out) -> Path | None:
    return None if out is None or isinstance(out, bool) else Path(out)


def check_new_run(out: Out, overwrite: bool, names: Iterable[str]) -> None:
    if out:
        check_run_folder(named_folder(out), overwrite, names)


def require_plot(plot: bool, **options: object) -> None:
    """Refuse any of these options that was given without `plot`."""
    if not plot and (given := [name for name, value in options.items() if value]):
        raise UserError(f"{option(given[0])} is for pictures. Add {option('plot', True)}, or leave it out.")
