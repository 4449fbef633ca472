import itertools
from types import SimpleNamespace

import numba

from treecli.runtime import jit
from treecli.runtime.jit import compiling_seconds, helper, kernel, stopwatch


def test_compiling_is_counted_once_and_only_for_our_kernels(monkeypatch):
    monkeypatch.setattr(stopwatch, "time", SimpleNamespace(perf_counter=itertools.count().__next__))
    monkeypatch.setattr(jit._stopwatch, "_reading", (0.0, None))
    step = helper(lambda x: x + 1)
    inner = kernel(lambda x: step(x))
    outer = kernel(lambda x: inner(x) * 2)
    assert (outer(1), compiling_seconds()) == (4, 1)
    assert (outer(2), compiling_seconds()) == (6, 1)
    assert (numba.njit(lambda x: x)(1), compiling_seconds()) == (1, 1)
    assert (outer(0.5), compiling_seconds()) == (3, 2)
