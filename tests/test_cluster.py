"""Workers that die and join, clusters that are lost, and the ways to name one."""

import contextlib
import json
import os
import signal as signals
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import zarr
from distributed import Client, LocalCluster
from oracle import assert_exact, signal

import pca_dask
from pca_dask import CCIPCA, PCA
from pca_dask.cli import running
from pca_dask.cli.options import Options
from pca_dask.planning import lanes
from pca_dask.storage import checkpoint

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}


@pytest.fixture(autouse=True)
def a_band_for_each_chunk(small_bands, monkeypatch):
    monkeypatch.setattr(lanes, "_wanted_step", lambda sweep, layout, axis: 1)
    monkeypatch.setattr(checkpoint, "_WORK_PER_SAVE", 0)


@pytest.fixture(scope="module")
def pair():
    with LocalCluster(n_workers=2, memory_limit="1GB", **LOOPBACK) as cluster:
        yield cluster


@pytest.fixture
def client(pair):
    with Client(pair) as client:
        client.wait_for_workers(2)
        yield client


def before_calls(client, owner, name, action, workers=None):
    """In workers, call action(count, *arguments) ahead of a method."""

    def patch():
        import pkgutil

        kind, calls = pkgutil.resolve_name(owner), []
        original = getattr(kind, name)

        def patched(*arguments):
            calls.append(None)
            action(len(calls), *arguments)
            return original(*arguments)

        setattr(kind, name, patched)

    client.run(patch, workers=workers)


def dying_at(call, tomb, litter=lambda *arguments: None):
    def die(count, *arguments):
        if count == call and not os.path.exists(tomb):  # noqa: PTH110
            Path(tomb).touch()
            litter(*arguments)
            os.kill(os.getpid(), signals.SIGKILL)

    return die


READ = "pca_dask.readers.zarr_files:ChunkFiles", "_load"


@pytest.mark.parametrize("name", ["covariance_eigh", "ccipca"])
def test_a_worker_is_killed_during_a_fit(name, client, store, tmp_path):
    x = signal(6000, 20)
    path, model = store(x, (250, 20)), CCIPCA(3) if name == "ccipca" else PCA(3, svd_solver=name)
    expected = model.fit(path).components_
    before_calls(client, *READ, dying_at(7, tmp_path / "tomb"))
    model.fit(path)
    assert (tmp_path / "tomb").exists() and model.n_samples_ == len(x)
    np.testing.assert_allclose(model.components_, expected, atol=1e-10)
    if name != "ccipca":
        assert_exact(model, x)


def test_every_worker_is_killed_with_the_basis_and_the_kept_blocks(client, store, tmp_path):
    x = signal(1600, 600)

    def die(count, *arguments):
        if count == 2 and len(list(tmp_path.glob("tomb*"))) < 2:
            (tmp_path / f"tomb{os.getpid()}").touch()
            deadline = time.monotonic() + 5  # together, so that for a while there is none
            while len(list(tmp_path.glob("tomb*"))) < 2 and time.monotonic() < deadline:
                time.sleep(0.01)
            os.kill(os.getpid(), signals.SIGKILL)

    before_calls(client, "pca_dask.fitting.preparation:PreparedPass", "summarize", die)
    pca = PCA(4, svd_solver="randomized").fit(store(x, (200, 600)))
    assert len(list(tmp_path.glob("tomb*"))) == 2 and pca.solver_ == "randomized"
    assert_exact(pca, x)


def test_a_worker_is_killed_during_a_write(client, store, tmp_path):
    x, out = signal(2400, 8), tmp_path / "s.zarr"
    pca = PCA(3).fit(x)

    def half_a_chunk(array, *_):
        (array.store.root / "0.1f2e.partial").write_bytes(b"torn")

    before_calls(client, "zarr:Array", "__setitem__", dying_at(3, tmp_path / "tomb", half_a_chunk))
    for overwrite in False, True:  # which would be refused if the torn file had stayed
        pca_dask.to_zarr(pca.transform(store(x, (200, 8))), out, chunks=200, overwrite=overwrite)
        np.testing.assert_allclose(zarr.open_array(out)[:], pca.transform(x), atol=1e-10)
    assert (tmp_path / "tomb").exists()


def until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_job_waits_for_its_first_worker_and_uses_later_ones(store, monkeypatch):
    from pca_dask.engine.cluster import Cluster

    x, widths, start = signal(2400, 8), [], Cluster.start
    with (
        LocalCluster(n_workers=0, processes=False, protocol="tcp", **LOOPBACK) as cluster,
        Client(cluster) as client,
    ):

        def growing(executor, work, lanes):
            widths.append(len(work.groups))
            if len(widths) == 2:
                cluster.scale(3)
                client.wait_for_workers(3)
            return start(executor, work, lanes)

        def first_worker():
            until(lambda: cluster.scheduler.tasks)
            cluster.scale(1)

        monkeypatch.setattr(Cluster, "start", growing)
        threading.Thread(target=first_worker).start()
        with pytest.warns(UserWarning, match="no worker yet"):
            assert_exact(PCA(3, svd_solver="tsqr").fit(store(x, (200, 8))), x)
    assert widths[0] == 1 and max(widths) == 3


@contextlib.contextmanager
def separate_cluster(file):
    """A scheduler and two workers as an operator starts them. Yields a way to kill them all."""
    common = ["--host", "127.0.0.1", "--scheduler-file", str(file), "--no-dashboard"]
    common += ["--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", "--no-nanny", "--nthreads", "1", "--memory-limit", "1GB"]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *role, *common], stderr=subprocess.DEVNULL)
        for role in (["scheduler", "--port", "0"], worker, worker)
    ]

    def kill():
        for process in processes:
            process.kill()
            process.wait()

    try:
        with Client(scheduler_file=str(file), set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
            yield client, kill
    finally:
        kill()


def test_the_whole_cluster_is_restarted_with_a_checkpoint(store, cli, tmp_path):
    x, stalled, log = signal(4800, 8), tmp_path / "stalled", tmp_path / "reads"
    command = ["fit", store(x, (200, 8)), "-k", 3, "--model", "m.zarr", "--checkpoint", "work"]

    def stall(count, files, index, out):
        if index[0] >= 16:
            stalled.touch()
            time.sleep(600)

    def count_reads(count, *arguments):
        with log.open("a") as stream:
            stream.write(".")

    with separate_cluster(tmp_path / "first.json") as (client, kill):
        before_calls(client, *READ, stall)
        threading.Thread(target=lambda: (until(stalled.exists), kill()), daemon=True).start()
        status, _, error = cli(*command, "--scheduler-file", "first.json")
    assert status == 1 and "restarted or lost" in error and not Path("m.zarr").exists()
    with separate_cluster(tmp_path / "second.json") as (client, _):
        before_calls(client, *READ, count_reads)
        assert cli(*command, "--scheduler", client.scheduler.address)[0] == 0
    assert 8 <= len(log.read_text()) <= 14  # of 24
    assert_exact(pca_dask.load("m.zarr"), x)
    assert not Path("work").exists()


def test_local_workers_listen_on_loopback_only_and_end():
    me = psutil.Process()

    def listening():
        sockets = [s for p in [me, *me.children(recursive=True)] for s in p.net_connections()]
        return {s.laddr for s in sockets if s.status == psutil.CONN_LISTEN}

    before = listening()
    with running.cluster(Options(workers=1)):
        (pid,) = Client.current().run(os.getpid).values()
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
    until(lambda: not psutil.pid_exists(pid))


def test_a_command_on_local_workers(store, cli):
    x = signal(600, 8)
    outputs = "--model", "m.zarr", "--scores", "s.zarr", "--json"
    status, out, _ = cli("fit", store(x), "-k", 3, "--workers", 2, *outputs)
    assert status == 0 and json.loads(out)["notes"] == []
    assert_exact(pca := pca_dask.load("m.zarr"), x)
    np.testing.assert_allclose(zarr.open_array("s.zarr")[:], pca.transform(x), atol=1e-10)


def test_mistakes_in_naming_a_cluster(store, cli):
    path = store(signal(20, 3))
    assert "only one of" in cli("fit", path, "--workers", 2, "--scheduler-file", "s.json")[2]
    assert "No scheduler has written" in cli("fit", path, "--scheduler-file", "no/s.json")[2]
