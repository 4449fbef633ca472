from typing import TYPE_CHECKING, Annotated, Any

import typer

import treecli
from treecli.cli import options
from treecli.cli.command import Flags
from treecli.cli.fit import FIT_FILES
from treecli.config.documents import parse_yaml
from treecli.config.resolve import resolve_config, standalone_document
from treecli.config.schema import TuneConfig
from treecli.config.settings import settings_of
from treecli.config.space import fixing, search_space
from treecli.output.journal import JOURNAL_FILE, Journal, find_journal
from treecli.output.run_folder import RUNS, check_run_folder, saving_run
from treecli.output.text import readable_number
from treecli.runtime.errors import UserError, counted
from treecli.runtime.progress import note, warn

if TYPE_CHECKING:
    from treecli.tuning.result import Tuning

TUNE_FILES = (*FIT_FILES, "trials.csv", JOURNAL_FILE)
SEARCH_FLAGS = [setting for name, setting in settings_of(TuneConfig).items() if name not in ("space", "fixed")]
SHOWN_TRIALS = 10


def _space(written: list[str] | None) -> dict[str, Any] | None:
    space = {}
    for text in written or ():
        key, _, values = (part.strip() for part in text.partition("="))
        if not (key and values) or key in space:
            raise UserError(f"--space takes each KEY=VALUES once, such as --space max_depth=3,4,6, not {text!r}.")
        space[key] = parse_yaml(values if values[0] in "[{" else f"[{values}]", f"--space {key}")
    return space or None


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


def tune(
    data: options.OptionalData = None,
    config: options.ConfigFile = None,
    model: options.Family = None,
    assignments: options.Assignments = None,
    *,
    space: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUES", help="Search only this: 3,4,6 or '{low: 1, high: 9}'; repeatable."),
    ] = None,
    flags: Annotated[dict[str, Any], Flags(*SEARCH_FLAGS, *options.training_flags())],
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the search in --out, or the latest.")] = False,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    plot: options.Plot = False,
    format: options.OutputFormat = None,
) -> None:
    """Search for the best parameters, and fit them to all rows.

    \b
    Example:
      treecli tune datasets/ames.csv -t Sale_Price --time-limit 60 -o runs/tuned
      treecli tune datasets/boston.csv -t medv -m forest --method grid --space mtry=2,4,8
    """
    out, entry = find_journal(out) if resume else (out, None)
    if resume and not entry:  # as when a run was killed before its first trial ended
        if not (data or config):
            raise UserError(f"There is no search to resume in {out or RUNS}. Name its folder with --out.")
        warn(f"There is no search to resume in {out or RUNS}, so this one starts afresh.")
    given = options.overrides(data, model, assignments)
    source = config or (entry.config if entry else None)
    resolved = fixing(resolve_config(source, flags | given | {"space": _space(space)}), given["parameters"])
    search_space(resolved)  # refuse a wrong one before reading any data
    check_run_folder(out, overwrite or bool(entry), TUNE_FILES + ("log.png", "trials.png") * plot)
    journal = Journal(out, standalone_document(resolved))
    tuning = treecli.tune(config=resolved, resume=entry.progress if entry else None, on_progress=journal.save)

    from treecli.output.results import write_tuning
    from treecli.output.terminal.tables import print_frame

    _tell_outcome(tuning)
    with saving_run(journal.folder, "tune") as folder:
        write_tuning(folder, tuning, plot)
        journal.write(folder, tuning.progress)
    print_frame(tuning.leaders.head(SHOWN_TRIALS), format)
