"""`show`."""

import pandas as pd

from treecli.api.destination import Out, require_plot
from treecli.api.run import ModelSource, open_run
from treecli.model.model import Model
from treecli.model.outline import Outlined
from treecli.model.tables import model_table, term_called
from treecli.output.results import write_pictures
from treecli.output.run_folder import ResultsFolder
from treecli.output.terminal.tree import tree_text
from treecli.runtime.progress import warn


def _draw(model: Model, folder: ResultsFolder, table: str | None, image: str) -> None:
    """Save every picture of the model, or that of the term that `table` names."""
    from treecli.output.plots.pictures import pictures
    from treecli.output.plots.terms import term_picture, term_stem

    term, schema = term_called(model, table), model.feature_schema
    figures = [(term_stem(term, schema), term_picture(term, schema))] if term else pictures(model)
    if not write_pictures(folder, figures, image):
        warn(f"This {model.family} model has no picture of its own. `pdp` draws the effects of its columns.")


def show(
    model: ModelSource, table: str | None = None, *, plot: bool = False, out: Out = None, image: str = "png"
) -> pd.DataFrame | str:
    """A single tree as text, or a summary of any other model; or else the `table` of that name.

    Every model has `summary`, `schema`, `features` and `metrics`; most have `log`, and `confusion` for classes.
    Families add their own, such as `cp`, `nodes`, `splits` and `terms`. A lookup term's table has the term's name.
    `plot` saves the model's pictures in `out`, or else in the run folder.
    """
    require_plot(plot, image, out=out)
    run = open_run(model)
    fitted, shown = run.model, None
    if table is None and isinstance(fitted.learner, Outlined):
        shown = tree_text(fitted.learner.outline(fitted.feature_schema), fitted.schema.target)
    found = shown or model_table(fitted, table or "summary")
    if folder := run.results_folder(out or plot):
        _draw(fitted, folder, table, image)
    return found
