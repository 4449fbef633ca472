from typing import Annotated

import typer

import treecli
from treecli.cli import options
from treecli.output.text import printable
from treecli.runtime.progress import note


def report(
    model: options.ModelPath,
    data: options.OptionalData = None,
    top: Annotated[int, typer.Option(metavar="N", help="How many leading columns have their effects drawn.")] = 4,
    worst: Annotated[int, typer.Option(metavar="N", help="How many of the worst rows to list; 0 for none.")] = 10,
    *,
    reading: options.ReadingFlags,
    out: options.Out = None,
) -> None:
    """Write one offline HTML page: how good the model is on rows it did not see, and what drives it.

    \b
    Example:
      treecli report runs/ames
      treecli report runs/ames test.csv --top 6 -o for-the-board
    """
    page = treecli.report(model, data, top=top, worst=worst, out=out or True, **reading)
    note(page.verdict)
    print(printable(str(page.path)), flush=True)
