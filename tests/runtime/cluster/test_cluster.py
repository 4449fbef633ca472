import os
import socket
import sys

import numpy as np
import pandas as pd
import pytest

import treecli
from tests.runtime.cluster import jobs
from tests.support import mixed_table
from treecli.runtime import cluster
from treecli.runtime.jobs import run_jobs
from treecli.validation import cross_predict

TABLE = mixed_table(300)
WORK = {
    "forest trees": lambda: treecli.fit(TABLE, "y", model="forest", trees=8).predict(TABLE),
    "bags": lambda: treecli.fit(TABLE, "y", model="ebm", bags=2, trees=20, interactions=1).predict(TABLE),
    "chains": lambda: treecli.fit(TABLE, "y", model="bart", trees=5, chains=2, burn=5, draws=10).predict(TABLE),
    "pruning folds": lambda: treecli.fit(TABLE, "y", model="cart", xval=3).metrics,
    "folds": lambda: treecli.cv(TABLE, "y", model="forest", trees=4, folds=3).summary,
    "trials": lambda: treecli.tune(TABLE, "y", trees=5, folds=2, trials=3).model.predict(TABLE),
    "refits": lambda: treecli.select(treecli.fit(TABLE, "y", model="linear"), TABLE, repeats=2).table,
}


@pytest.mark.parametrize("kind", WORK)
def test_results_equal_the_local_ones(machines, kind):
    local = WORK[kind]()
    with treecli.use_cluster(machines.address):
        remote = WORK[kind]()
        assert cluster.current_cluster().jobs_done >= 2
    pd.testing.assert_frame_equal(remote, local, check_exact=True)


def test_the_flag_and_the_keyword(machines, cli):
    TABLE.to_csv("table.csv", index=False)
    call = ["cv", "table.csv", "-t", "y", "-m", "linear"]
    remote = cli(*call, "--cluster", machines.address)
    assert remote.out == cli(*call).out
    assert "Using 2 workers" in remote.err and "this machine" not in remote.err.replace("kernels for this machine", "")
    assert "no separate jobs" in cli("fit", *call[1:], "-s", "xval=0", "--cluster", machines.address).err
    summary = treecli.cv("table.csv", "y", model="linear", cluster=machines.address).summary
    np.testing.assert_allclose(summary["mean"], remote.table["mean"])


def test_data_is_sent_once_and_nested_work_stays_on_its_worker(machines, monkeypatch):
    table, sent = np.arange(100_000.0), []
    with treecli.use_cluster(machines.address):
        client = cluster.current_cluster().client
        scatter = client.scatter
        monkeypatch.setattr(client, "scatter", lambda pieces, **how: sent.extend(pieces) or scatter(pieces, **how))
        first = run_jobs(jobs.whereabouts, (table, "first"), range(8), "")
        run_jobs(jobs.whereabouts, (table, "second"), range(4), "")
    assert sum(piece is table for piece in sent) == 1
    processes = {process for process, _, _ in first}
    assert len(processes) == 2 and os.getpid() not in processes
    assert len({(process, place) for process, place, _ in first}) == 2
    assert {nested for _, _, nested in first} == {(1, None, True)}


def test_a_users_error_comes_back_as_it_is(machines):
    with pytest.raises(treecli.UserError, match=r"^Mend the data\.$"), treecli.use_cluster(machines.address):
        run_jobs(jobs.refuse, None, range(3), "")


def test_another_version_is_refused(machines):
    worker = [min(machines.client.nthreads())]
    machines.client.run(jobs.claim_version, "0.0.1", workers=worker)
    try:
        with pytest.raises(treecli.UserError, match=r"has treecli 0\.0\.1"):
            treecli.cv(TABLE, "y", model="linear", cluster=machines.address)
    finally:
        machines.client.run(jobs.claim_version, treecli.__version__, workers=worker)


def test_an_unreachable_scheduler_or_a_missing_extra_is_a_plain_error(cli, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        call = ["cv", "table.csv", "-t", "y", "--cluster", f"127.0.0.1:{closed.getsockname()[1]}"]
        assert "No Dask scheduler answers at 127.0.0.1" in cli(*call, status=2).err
        assert "not a scheduler's address" in cli(*call[:-1], "127.0.0.1:port", status=2).err
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "[cluster]" in cli(*call, status=2).err


def test_killed_workers_change_nothing(machines, monkeypatch, tmp_path):
    """Last, as it leaves no workers. The second death takes the only copy of the data with it."""
    local = treecli.cv(TABLE, "y", model="linear").summary
    for death in "first", "second":
        marker = tmp_path / death

        def with_a_death(function, data, folds, label, marker=marker):
            return run_jobs(jobs.fold_or_death, data, [(marker, fold) for fold in folds], label)

        monkeypatch.setattr(cross_predict, "run_jobs", with_a_death)
        monkeypatch.setattr(cluster, "WORKER_SECONDS", 120)
        with treecli.use_cluster(machines.address):
            if death == "second":
                machines.add_worker()
            pd.testing.assert_frame_equal(treecli.cv(TABLE, "y", model="linear").summary, local, check_exact=True)
        assert marker.exists()
    assert [process.wait(10) for process in machines.processes[1:3]] == [-9, -9]
    machines.processes[3].kill()
    while machines.client.nthreads():
        pass
    monkeypatch.setattr(cluster, "WORKER_SECONDS", 0.1)
    with pytest.raises(treecli.UserError, match="has no workers"):
        treecli.cv(TABLE, "y", model="linear", cluster=machines.address)
