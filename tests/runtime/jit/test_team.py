import threading

import numpy as np
import pytest

from treecli.runtime.jit import kernel, team
from treecli.runtime.jit.team import LONGEST_REST, TeamRunner, barrier
from treecli.runtime.parallel import Cancelled, use_threads


@kernel
def add_up_together(crew, slots, seen):
    for step in range(len(seen)):
        slots[crew.member] = step * (crew.member + 1)
        barrier(crew)
        for slot in slots:
            seen[step, crew.member] += slot
        barrier(crew)


class Clock(threading.local):
    """Stands in for `time`, with each thread's own readings."""

    wall = used = 0.0

    def perf_counter(self):
        return self.wall

    def thread_time(self):
        return self.used


@pytest.fixture
def sizes(monkeypatch):
    """Run batches on one team of two, whose second member gets these shares of a core; give the team's sizes."""
    clock, runner = Clock(), TeamRunner(2)
    monkeypatch.setattr(team, "time", clock)

    def run(shares):
        found, remaining = [], list(shares)

        def work(crew):
            clock.wall += 1
            clock.used += remaining[0] if crew.member else 1
            if crew.member == 0:
                found.append(crew.size)

        with use_threads(2):
            while remaining:
                runner.run(work)
                remaining.pop(0)
        return found

    return run


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_after_a_barrier_each_member_sees_what_all_wrote(size):
    slots, seen = np.zeros(size, np.int64), np.zeros((100, size), np.int64)
    with use_threads(size):
        TeamRunner(size).run(lambda crew: add_up_together(crew, slots, seen))
    np.testing.assert_array_equal(seen, np.outer(np.arange(100), np.full(size, size * (size + 1) // 2)))


@pytest.mark.parametrize("failing", [0, 2])
def test_a_failing_member_releases_the_others(failing):
    released = set()

    def work(crew):
        if crew.member == failing:
            raise KeyError
        try:
            add_up_together(crew, np.zeros(3, np.int64), np.zeros((1, 3), np.int64))
        except Cancelled:
            released.add(crew.member)
            raise

    with use_threads(3), pytest.raises(KeyError):
        TeamRunner(3).run(work)
    assert released == {0, 1, 2} - {failing}


def test_a_team_takes_only_idle_threads():
    members = []
    with use_threads(2):
        TeamRunner(4).run(lambda crew: members.append((crew.member, crew.size)))
    assert sorted(members) == [(0, 2), (1, 2)]


def test_a_team_forgives_single_slow_batches(sizes):
    assert sizes([1, 0.3, 0.9, 0.3, 1, 1]) == [2] * 6


def test_on_a_busy_machine_one_works_alone_for_ever_longer(sizes):
    rests = np.diff(np.flatnonzero(np.array(sizes([0.3] * 300)) == 2)) - 1
    assert list(rests) == [0, 2, 6, 14, 30, 62, LONGEST_REST, LONGEST_REST]


def test_the_team_returns_when_the_machine_is_quiet(sizes):
    assert sizes([0.3, 0.3, 1, 1, 1, 0.3, 1]) == [2, 2, 1, 1, 2, 2, 2]
