"""What the commands share that write nothing but the pictures asked for."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from treecli.output.run_folder import writing_to
from treecli.runtime.errors import UserError, listing
from treecli.runtime.progress import note

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def require_plot(plot: bool, options: dict[str, object]) -> None:
    """Refuse any of these options that was given without --plot."""
    for flag, value in options.items():
        if value and not plot:
            raise UserError(f"{flag} is for pictures. Add --plot, or redirect the output to save it.")


def draw_in(folder: Path, figures: Iterable[tuple[str, "Figure"]], image: str) -> list[str]:
    """Save the figures, say where, and return the files' names."""
    from treecli.output.plots.canvas import save_figures

    with writing_to(folder) as scratch:
        names = save_figures(figures, scratch, image)
    if names:
        note(f"Drew {listing(names)} in {folder}")
    return names
