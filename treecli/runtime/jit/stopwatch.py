"""Announcing and timing the compiling of kernels, through numba's public events."""

import time
from collections.abc import Callable
from typing import Any

from numba.core import event

from treecli.runtime.progress import announce_compiling


class Stopwatch(event.Listener):
    """Runs while one of `kernels` compiles. numba compiles under a lock, so events come from one thread at a time."""

    def __init__(self) -> None:
        self.kernels: set[Callable[..., Any]] = set()
        self._outermost: Any = None
        # Seconds done, and the start of the compiling under way; one value, since other threads read it.
        self._reading: tuple[float, float | None] = (0.0, None)
        event.register("numba:compile", self)

    def seconds(self) -> float:
        done, started = self._reading
        if started is None:
            return done
        return done + time.perf_counter() - started

    def on_start(self, happening: Any) -> None:
        dispatcher = happening.data["dispatcher"]
        if self._outermost is None and getattr(dispatcher, "py_func", None) in self.kernels:
            announce_compiling()
            self._outermost, self._reading = dispatcher, (self.seconds(), time.perf_counter())

    def on_end(self, happening: Any) -> None:
        if happening.data["dispatcher"] is self._outermost:
            self._outermost, self._reading = None, (self.seconds(), None)
