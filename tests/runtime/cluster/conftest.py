"""A real scheduler and two worker processes, all on the loopback interface."""

import json
import os
import subprocess
import sys
import time

import pytest

from tests.support import ROOT


class Machines:
    def __init__(self, folder):
        self.folder, self.processes = folder, []
        described = folder / "scheduler.json"
        self._start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", described)
        while not (described.exists() and described.read_text().rstrip().endswith("}")):
            assert self.processes[0].poll() is None, "the scheduler did not start"
            time.sleep(0.05)
        self.address = json.loads(described.read_text())["address"]

    def _start(self, program, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", "--host", "127.0.0.1", "--no-dashboard"]
        with (self.folder / f"{len(self.processes)}.log").open("w") as log:
            environment = os.environ | {"PYTHONPATH": str(ROOT)}
            self.processes.append(subprocess.Popen([*command, *arguments], env=environment, stdout=log, stderr=log))

    def add_worker(self):
        local = ["--dashboard-address", "127.0.0.1:0", "--local-directory", self.folder]
        self._start("worker", self.address, "--nthreads", "1", "--no-nanny", *local)


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    distributed = pytest.importorskip("distributed")
    started = Machines(tmp_path_factory.mktemp("cluster"))
    try:
        started.add_worker()
        started.add_worker()
        with distributed.Client(started.address, set_as_default=False, timeout=60) as started.client:
            started.client.wait_for_workers(2, timeout=120)
            yield started
    finally:
        for process in started.processes:
            process.kill()
            process.wait()
