"""Threads that run one kernel side by side and meet at barriers inside it.

Returning to Python to meet costs tens of microseconds, and a barrier a fraction of one, so a team can share
the work on a single node of a tree.
"""

import os
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from treecli.runtime.arrays import Ints
from treecli.runtime.jit import helper
from treecli.runtime.jit.intrinsics import INT32, item_pointer
from treecli.runtime.parallel import Cancelled, run_together

ARRIVALS, BROKEN = 8, 24  # places in `signals`, on cache lines of their own
SPINS_BEFORE_YIELDING = 20_000
LEAST_SHARE_OF_A_CORE = 0.7
LONGEST_REST = 64


class Team(NamedTuple):
    member: int
    size: int
    signals: Ints


@intrinsic
def _count_in(_typing: Any, signals: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = item_pointer(context, builder, signature, arguments)
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "acq_rel")

    return types.int64(signals, index), generate


@intrinsic
def _read(_typing: Any, signals: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(item_pointer(context, builder, signature, arguments), "acquire", 8)

    return types.int64(signals, index), generate


@intrinsic
def _yield_core(_typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        name = "SwitchToThread" if os.name == "nt" else "sched_yield"
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(INT32, []), name), [])

    return types.void(), generate


@helper
def barrier(team: Team) -> None:
    """Wait for every member. What each wrote before is then visible to all."""
    if team.size == 1:
        return
    everyone = (_count_in(team.signals, ARRIVALS) // team.size + 1) * team.size
    spins = 0
    while _read(team.signals, ARRIVALS) < everyone:
        spins += 1
        if spins > SPINS_BEFORE_YIELDING:
            if _read(team.signals, BROKEN):
                raise Cancelled
            _yield_core()


class TeamRunner:
    """Runs one batch after another on a team of idle threads.

    On a busy machine members keep waiting for one that has lost its core, which is slower than working alone.
    So after such a batch it works alone for a while. Results must not depend on the team's size.
    """

    def __init__(self, most: int) -> None:
        self.most = most
        self._batches_alone = 0
        self._next_rest = 0

    def run(self, work: Callable[[Team], None]) -> None:
        signals = np.zeros(BROKEN + 8, dtype=np.int64)
        shares_of_a_core = []

        def take_part(member: int, size: int) -> None:
            try:
                started, used = time.perf_counter(), time.thread_time()
                work(Team(member, size, signals))
                shares_of_a_core.append((time.thread_time() - used) / (time.perf_counter() - started))
            except BaseException:
                signals[BROKEN] = 1
                raise

        run_together(take_part, 1 if self._batches_alone else self.most)
        if len(shares_of_a_core) == 1:
            self._batches_alone = max(self._batches_alone - 1, 0)
        elif min(shares_of_a_core) < LEAST_SHARE_OF_A_CORE:
            self._batches_alone, self._next_rest = self._next_rest, min(2 * self._next_rest + 2, LONGEST_REST)
        else:
            self._next_rest = 0
