import threading

import numpy as np
import pytest

from treecli.families.bart.sweep import normal
from treecli.runtime.parallel import checkpoint, run_parallel, use_threads
from treecli.runtime.random import below, derive_seed, stream, uniform


def test_nested_work_keeps_its_order_and_its_thread_limit():
    lock, running, most = threading.Lock(), 0, 0

    def leaf(item):
        nonlocal running, most
        with lock:
            running += 1
            most = max(most, running)
        threading.Event().wait(0.002)
        with lock:
            running -= 1
        return item

    with use_threads(3):
        results = run_parallel(lambda outer: run_parallel(leaf, range(outer, outer + 4)), range(5))
    assert results == [list(range(outer, outer + 4)) for outer in range(5)]
    assert 2 <= most <= 3


def test_a_failure_stops_the_other_threads_and_is_the_error_raised():
    def work(item):
        while item == 0:
            checkpoint()
        raise KeyError(item)

    with use_threads(2), pytest.raises(KeyError):
        run_parallel(work, range(2))


@pytest.mark.filterwarnings("ignore:overflow")
def test_streams_have_the_right_moments_and_differ_by_key():
    state = stream(1, "test")
    draws = np.array([(uniform(state), normal(state), below(state, 10)) for _ in range(3000)])
    np.testing.assert_allclose(draws.mean(axis=0), [0.5, 0, 4.5], atol=0.15)
    np.testing.assert_allclose(draws.var(axis=0), [1 / 12, 1, 8.25], rtol=0.1)
    assert len({derive_seed(seed, key) for seed in range(30) for key in range(30)}) == 900
