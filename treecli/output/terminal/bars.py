"""Progress events as bars with the time left."""

import threading
from collections.abc import Iterable

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

from treecli.runtime.progress import Listener

QUIET_SECONDS = 0.3  # work that ends sooner never shows
MOST_BARS = 4


class _PatientProgress(Progress):
    def get_renderables(self) -> Iterable[RenderableType]:
        lasting = [task for task in self.tasks if (task.elapsed or 0) > QUIET_SECONDS]
        yield self.make_tasks_table(lasting[:MOST_BARS])


class Bars(Listener):
    """The display runs only while there is work, so that results never print through it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._progress = _PatientProgress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            refresh_per_second=5,
        )

    def start(self, label: str, total: float | None) -> int:
        with self._lock:
            self._progress.start()
            return self._progress.add_task(label, total=total)

    def advance(self, task: int, steps: float) -> None:
        self._progress.advance(TaskID(task), steps)

    def finish(self, task: int) -> None:
        with self._lock:
            self._progress.remove_task(TaskID(task))
            if not self._progress.tasks:
                self.close()

    def close(self) -> None:
        self._progress.stop()
