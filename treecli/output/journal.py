"""A search's journal in its run folder, from which `tune --resume` goes on."""

from pathlib import Path
from typing import Any

import msgspec

from treecli.output.run_folder import JOURNAL_FILE, RUNS, RunFolder
from treecli.runtime.errors import UserError
from treecli.tuning.records import Progress


class Entry(msgspec.Struct):
    config: dict[str, Any]  # that the search began with
    progress: Progress
    model: str | None = None  # the digest of the model that it found, or "" before its end; 0.1.0 wrote none


class Journal:
    def __init__(self, folder: RunFolder, config: dict[str, Any]) -> None:
        self.folder, self.config = folder, config

    def save(self, progress: Progress) -> None:
        with self.folder.keeping_progress() as scratch:
            self.write(scratch, progress)

    def write(self, folder: Path, progress: Progress, model: str = "") -> None:
        (folder / JOURNAL_FILE).write_bytes(msgspec.json.encode(Entry(self.config, progress, model)))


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
