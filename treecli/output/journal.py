"""A search's journal in its run folder, from which `tune --resume` goes on."""

from pathlib import Path
from typing import Any

import msgspec

from treecli.output.run_folder import JOURNAL_FILE, RUNS, new_run_folder, writing_to
from treecli.runtime.errors import UserError
from treecli.runtime.naming import option
from treecli.runtime.progress import warn
from treecli.tuning.records import Progress


class Entry(msgspec.Struct):
    config: dict[str, Any]  # that the search began with
    progress: Progress


class Journal:
    """Makes its folder only when there is something to keep."""

    def __init__(self, folder: Path | None, config: dict[str, Any]) -> None:
        self.folder, self.config = folder, config

    def save(self, progress: Progress) -> None:
        if self.folder is None:
            self.folder = new_run_folder("tune")
            warn(f"Keeping trials in {self.folder}; {option('resume')} goes on after an interruption.")
        with writing_to(self.folder) as scratch:
            self.write(scratch, progress)

    def write(self, folder: Path, progress: Progress) -> None:
        (folder / JOURNAL_FILE).write_bytes(msgspec.json.encode(Entry(self.config, progress)))


def find_journal(folder: Path | None) -> tuple[Path | None, Entry | None]:
    """The journal in `folder`, or else the latest under runs/."""
    found = list(folder.glob(JOURNAL_FILE) if folder else RUNS.glob(f"*/{JOURNAL_FILE}"))
    if not found:
        return folder, None
    path = max(found, key=lambda each: each.stat().st_mtime_ns)
    try:
        return path.parent, msgspec.json.decode(path.read_bytes(), type=Entry)
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is damaged ({error}). Start a new search.") from None
