"""`tune`."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from treecli.api.destination import Out, files_of, named_folder
from treecli.api.training import as_settings, training_rows, validation_rows, without_replaced_files
from treecli.config.keywords import SEARCH, training_settings, with_keywords
from treecli.config.resolve import ConfigSource, resolve_config, standalone_document
from treecli.config.space import fixing, search_space
from treecli.output.journal import Journal, find_journal
from treecli.output.run_folder import RUNS, TUNE_FILES, RunFolder
from treecli.output.text import readable_number
from treecli.runtime.cluster import use_cluster
from treecli.runtime.errors import UserError, counted
from treecli.runtime.naming import option
from treecli.runtime.parallel import use_threads
from treecli.runtime.progress import note, warn
from treecli.tuning.records import Progress

if TYPE_CHECKING:
    from treecli.io.load import Source
    from treecli.tuning.result import Tuning


def _tell_outcome(tuning: "Tuning") -> None:
    values = ", ".join(f"{name}={value}" for name, value in tuning.parameters.items() if value is not None)
    if tuning.winner == 1 and not tuning.config.tune.space:
        values = "the defaults, which no other trial clearly beat"
    if tuning.progress.trials:
        note(f"Of {counted(len(tuning.progress.trials), 'trial')}, chose number {tuning.winner}: {values}.")
    fairest, name = next(iter(tuning.model.assessments), None), tuning.metric.name
    if fairest and fairest.part != "train":
        rows = f"{fairest.rows:,} {fairest.part} rows that no trial saw"
        note(f"Expect {name} {readable_number(fairest.metrics[name])}, measured on {rows}.")


@with_keywords([*SEARCH, *training_settings()], and_parameters=True)
def tune(
    data: "Source | None" = None,
    target: str | None = None,
    *,
    model: str | None = None,
    config: ConfigSource | None = None,
    valid: "Source | None" = None,
    resume: Progress | bool | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    out: Out = None,
    overwrite: bool = False,
    plot: bool = False,
    threads: int | None = None,
    cluster: str | None = None,
    **settings: Any,
) -> "Tuning":
    """Search for a family's best parameters, and fit the winner to all the training rows.

    Keywords are those of `fit`, and those of the search. A parameter that is set is not searched. `resume=True` goes
    on with the search in `out`, or the latest. It also takes a result's `progress`, or what `on_progress` was given.
    """
    started, earlier = time.time(), resume if isinstance(resume, Progress) else None
    is_named = True
    if resume is True:
        found, entry = find_journal(named_folder(out))
        if entry:
            config, earlier, overwrite = config or entry.config, entry.progress, True
            is_named = False  # the folder is there to be read, and may be a copy or read-only
        elif data is None and config is None:
            raise UserError(f"There is no search to resume in {found or RUNS}. Name its folder with {option('out')}.")
        else:  # as when a run was killed before its first trial ended
            warn(f"There is no search to resume in {found or RUNS}, so this one starts afresh.")
        out = found or True
    resolved = fixing(resolve_config(config, as_settings(data, target, valid, settings | {"model": model})), settings)
    resolved, out = without_replaced_files(resolved, data, valid), out or plot
    search_space(resolved)  # refuse a wrong one before reading any data
    names, journal = (*TUNE_FILES, "log.png", "trials.png") if plot else TUNE_FILES, None
    if out:
        folder = RunFolder(named_folder(out), "tune", names, [config, *files_of([resolved])], overwrite, is_named)
        journal = Journal(folder, standalone_document(resolved))

    def keep(progress: Progress) -> None:
        if journal:
            journal.save(progress)
        if on_progress:
            on_progress(progress)

    with use_threads(threads), use_cluster(cluster), ExitStack() as ending:
        if journal:
            ending.callback(journal.folder.release)
        train = training_rows(data, resolved)
        from treecli.tuning.search import Search

        tuning = Search(train, resolved, validation_rows(valid, train, resolved), earlier).run(started, keep)
        _tell_outcome(tuning)
        if journal:
            from treecli.output.results import write_tuning

            with journal.folder.saving() as scratch:
                write_tuning(scratch, tuning, plot)
                journal.write(scratch, tuning.progress, tuning.model.digest)
    return tuning
