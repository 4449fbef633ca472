"""Jobs that workers import by name."""

import os
import signal
import time

import treecli
from treecli.runtime.cluster import current_cluster
from treecli.runtime.errors import UserError
from treecli.runtime.jobs import run_jobs
from treecli.runtime.parallel import thread_count
from treecli.validation.cross_predict import fit_fold


def whereabouts(shared, item):
    time.sleep(0.05)
    nested = run_jobs(process_id, None, range(2), "nested")
    return os.getpid(), shared[0].ctypes.data, (thread_count(), current_cluster(), set(nested) == {os.getpid()})


def process_id(shared, item):
    return os.getpid()


def refuse(shared, item):
    raise UserError("Mend the data.")


def fold_or_death(data, job):
    """The first worker to get here dies, as if its power had been cut."""
    marker, fold = job
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return fit_fold(data, fold)
    os.kill(os.getpid(), signal.SIGKILL)


def claim_version(version):
    treecli.__version__ = version
