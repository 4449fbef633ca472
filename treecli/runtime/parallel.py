"""The one way to run work in parallel.

A call has a budget of threads. Whoever has work to share does it too, and borrows only threads that are
idle. So nested work runs inline while the outer level keeps every thread busy, and spreads out when it does
not (five folds on sixteen cores, or the last fold on two); nothing ever waits for a thread.
"""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from pathlib import Path
from typing import TypeVar

from treecli.runtime.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 1024


class Cancelled(Exception):
    """Ends work whose result nobody waits for any more."""


class OutOfTime(Exception):
    """Ends work whose deadline has passed."""


class Budget:
    """Counts the threads that may still be put to work."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._idle = size - 1
        self._lock = threading.Lock()

    def borrow(self, most: int) -> int:
        with self._lock:
            granted = max(0, min(most, self._idle))
            self._idle -= granted
            return granted

    def give(self, count: int) -> None:
        with self._lock:
            self._idle += count


_budget: ContextVar[Budget | None] = ContextVar("budget", default=None)
_failures: ContextVar[tuple[list[BaseException], ...]] = ContextVar("failures", default=())
_deadline = ContextVar("deadline", default=math.inf)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has a pool of its own."""
    return ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="treecli")


def _container_cores() -> float:
    """The CPU quota of this process's control group, in version 2's files or version 1's."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names).split()
            if int(quota) > 0:
                return math.ceil(int(quota) / int(period))
    return math.inf


@cache
def _default_budget() -> Budget:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return Budget(int(min(cores, _container_cores(), MAX_THREADS)))


def _current_budget() -> Budget:
    return _budget.get() or _default_budget()


def thread_count() -> int:
    return _current_budget().size


@contextmanager
def use_threads(count: int | None) -> Iterator[None]:
    """Limit the work inside to `count` threads. None keeps the limit in force: at first, every core."""
    if count is not None and not 1 <= count <= MAX_THREADS:
        raise UserError(f"threads must be from 1 to {MAX_THREADS}, not {count}.")
    token = _budget.set(_budget.get() if count is None else Budget(count))
    try:
        yield
    finally:
        _budget.reset(token)


@contextmanager
def until(deadline: float) -> Iterator[None]:
    """Make the work inside raise OutOfTime at its first checkpoint after `deadline`, a `time.time()`."""
    token = _deadline.set(min(deadline, _deadline.get()))
    try:
        checkpoint()
        yield
    finally:
        _deadline.reset(token)


def checkpoint() -> None:
    """Stop here if the work that this thread is part of has failed, been interrupted or run out of time."""
    if any(_failures.get()):
        raise Cancelled
    if time.time() > _deadline.get():
        raise OutOfTime


def run_together(work: Callable[[int, int], None], most: int) -> None:
    """Run `work(member, size)` at once on this thread and on idle ones, `most` in all."""
    budget = _current_budget()
    size = 1 + budget.borrow(most - 1)
    if size == 1:
        return work(0, 1)
    failures: list[BaseException] = []

    def take_part(member: int) -> None:
        _failures.set((*_failures.get(), failures))
        try:
            work(member, size)
        except BaseException as error:
            failures.append(error)
        finally:
            budget.give(1)

    others = [_pool(os.getpid()).submit(copy_context().run, take_part, member) for member in range(1, size)]
    try:
        copy_context().run(take_part, 0)
        wait(others)
    except KeyboardInterrupt as interrupt:
        failures.append(interrupt)
    finally:
        budget.give(-1)  # this thread lent its place while it waited
    if failures:
        raise next((error for error in failures if not isinstance(error, Cancelled)), failures[0])


def run_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order, on this machine's threads."""
    results: dict[int, Result] = {}
    unclaimed = iter(range(len(items)))

    def work(member: int, size: int) -> None:
        for index in unclaimed:
            checkpoint()
            results[index] = function(items[index])

    run_together(work, len(items))
    return [results[index] for index in range(len(items))]


def run_blocks(function: Callable[[int, int], Result], count: int, block: int) -> list[Result]:
    """`function(start, stop)` over consecutive blocks that cover `count` rows."""
    return run_parallel(lambda start: function(start, min(start + block, count)), range(0, count, block))
