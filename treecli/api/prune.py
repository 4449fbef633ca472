"""`prune`."""

from typing import Any

from treecli.api.destination import Out, named_folder
from treecli.api.run import ModelSource, open_run
from treecli.api.training import path_of, validation_rows
from treecli.config.keywords import READING, with_keywords
from treecli.config.resolve import resolve_config, with_data
from treecli.io.load import Source
from treecli.model.model import Model
from treecli.model.outline import Prunable
from treecli.output.results import write_fit
from treecli.output.run_folder import FIT_FILES, RunFolder
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option
from treecli.runtime.parallel import use_threads
from treecli.runtime.progress import muted, note, warn
from treecli.validation.pruning import leaves_wanted, measure_pruned, pruned_alone


@with_keywords(READING)
def prune(
    model: ModelSource,
    data: Source | None = None,
    *,
    cp: float | None = None,
    leaves: int | None = None,
    rule: str | None = None,
    out: Out = None,
    overwrite: bool = False,
    plot: bool = False,
    threads: int | None = None,
    **reading: Any,
) -> Model:
    """A tree cut back: at a `cp`, to at most so many `leaves`, or by the `rule` "min" or "1se".

    Its metrics are measured on the training rows: `data`, or else the run's training file. Without those it has
    only the metrics that follow from the tree itself. With `out`, it is saved in a new run folder.
    """
    run, names = open_run(model), (*FIT_FILES, "tree.png", "cp.png") if plot else FIT_FILES
    folder = (
        RunFolder(named_folder(out), run.model.family, names, [data, *run.files], overwrite) if out or plot else None
    )
    if not isinstance(tree := run.model.learner, Prunable):
        raise UserError(f"A {run.model.family} model cannot be pruned. Fit one with {option('model', 'cart')}.")
    cp_table = tree.cp_table()
    before, after = int(cp_table["nsplit"].iloc[-1]) + 1, leaves_wanted(cp_table, cp, leaves, rule)
    pruned = pruned_alone(run.model, after, rule)
    try:
        with use_threads(threads):
            table = run.rows(data, reading)
            with muted():
                valid = validation_rows(None, table, run.config)
            pruned = measure_pruned(pruned, run.model_with_held_out, table, valid, rule)
    except UserError as error:
        if data is not None:
            raise
        warn(f"The pruned tree has only the metrics that its CP table gives; for all of them it needs rows. {error}")
    if leaves is not None and after < min(leaves, before):
        warn(f"The CP table has no subtree of {leaves:,} leaves; the next smaller one has {after:,}.")
    note(f"Pruned from {before:,} leaves to {after:,}." if after < before else "There was nothing to cut.")
    if folder:
        config = with_data(pruned.config, path=run.config.data.path, valid=run.config.data.valid)
        if path_of(data):
            config = resolve_config(config, {"path": path_of(data), **reading})
        with folder.saving() as scratch:
            write_fit(scratch, pruned, config, plot)
    return pruned
