"""The same results on a `distributed` client, with workers in other processes."""

import os
import sys
import time
import warnings

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from dask.utils import key_split
from distributed import Client, LocalCluster, get_task_stream, wait
from oracle import assert_exact, signal

import pca_dask
from pca_dask import CCIPCA, PCA, FeatureSelector, IncrementalPCA, StorageError, Tfidf, TruncatedSVD
from pca_dask.readers import open_source


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "1GB"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster, small_bands):
    with Client(cluster) as client:
        yield client


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize("form", ["zarr", "dask", "persisted"])
def test_fit_and_write(form, solver, client, store, tmp_path):
    x, before = signal(400, 60), tasks_run(client)
    lazy = da.from_array(x, (50, 40)) + 0
    held = {"zarr": lambda: store(x), "dask": lambda: lazy, "persisted": lazy.persist}[form]()
    pca = PCA(4, svd_solver=solver).fit(held)
    assert tasks_run(client) > before + 4
    assert_exact(pca, x)
    pca_dask.to_zarr(pca.transform(held), tmp_path / "s.zarr", chunks=30)
    np.testing.assert_allclose(
        zarr.open_array(tmp_path / "s.zarr")[:], pca.transform(x), atol=1e-10
    )


@pytest.mark.parametrize("wrap", [str, zarr.open_array, da.from_zarr])
def test_a_relative_path_with_workers_elsewhere(wrap, client, store, monkeypatch, tmp_path):
    x = signal(100, 5)
    name = store(x).name
    monkeypatch.chdir(tmp_path)
    assert str(tmp_path) not in client.run(os.getcwd).values()
    assert_exact(PCA().fit(wrap(name)), x)


def test_the_budget_is_what_a_worker_holds_without_spilling(client, store):
    path = store(signal(100, 5))
    assert PCA().plan(path).memory_limit == 450e6
    assert PCA(memory_limit="100MB").plan(path).memory_limit == 100e6
    with pytest.warns(UserWarning, match="room for 450 MB"):
        assert PCA(memory_limit="8GB").plan(path).memory_limit == 450e6


def test_errors_and_progress_reach_the_client(client, store):
    x, reports = signal(100, 5), []
    with pca_dask.progress(reports.append):
        PCA().fit(store(x))
    assert reports[-1].finished and reports[-1].done_bytes == x.nbytes
    x[90, 1] = np.nan
    with pytest.raises(pca_dask.DataError, match="row 90, column 1"):
        PCA().fit(store(x))


def test_lanes_report_progress_as_they_go(client, store):
    x, reports = signal(600, 5), []
    with pca_dask.progress(reports.append):
        PCA(svd_solver="tsqr").fit(store(x, (20, 5)))
    assert any(0 < report.done_bytes < x.nbytes for report in reports)


@pytest.mark.parametrize(
    "make",
    [
        lambda: IncrementalPCA(3),
        lambda: CCIPCA(3),
        lambda: TruncatedSVD(3),
        lambda: PCA(3, standardize=True, missing="mean"),
        lambda: FeatureSelector(4),
        Tfidf,
    ],
)
def test_each_estimator_gives_what_it_gives_on_threads(make, client, store, tmp_path):
    x = np.abs(signal(600, 12))
    path, y, before = store(x), np.arange(600) % 3, tasks_run(client)
    pca_dask.to_zarr(make().fit(path, y).transform(path), tmp_path / "s.zarr")
    assert tasks_run(client) > before + 2
    with dask.config.set(scheduler="threads"):
        expected = make().fit(path, y).transform(path).compute()
    np.testing.assert_allclose(zarr.open_array(tmp_path / "s.zarr")[:], expected, atol=1e-8)


def arrivals(client):
    """The keys that came to each worker from another since the last call, with their sizes."""

    def take(dask_worker):
        log = list(dask_worker.transfer_incoming_log)
        dask_worker.transfer_incoming_log.clear()
        return [item for entry in log for item in entry["keys"].items()]

    return list(client.run(take).values())


@pytest.fixture
def no_stealing(client):
    """An idle worker may take a busy one's task, which is right but hard to count on."""
    stealing = client.cluster.scheduler.extensions["stealing"]
    client.sync(stealing.stop)
    yield
    client.sync(stealing.start)


def test_a_basis_travels_once_and_blocks_stay(client, store, no_stealing):
    x = signal(2400, 800)
    arrivals(client)
    with get_task_stream(client) as stream:
        pca = PCA(4, svd_solver="randomized").fit(store(x, (200, 800)))
    assert_exact(pca, x)
    for keys in arrivals(client):
        shared = [key for key, _ in keys if key_split(key) == "pca-share"]
        assert len(shared) == len(set(shared))
        assert "pca-read" not in [key_split(key) for key, _ in keys]
    names = {key_split(task["key"]) for task in stream.data}
    assert {"pca-read", "pca-share", "pca-merge"} <= names
    assert len({task["worker"] for task in stream.data if "read" in str(task["key"])}) == 2


def test_persisted_blocks_are_used_where_they_lie(client, no_stealing):
    held = da.random.default_rng(0).normal(size=(160_000, 16), chunks=(10_000, 16)).persist()
    wait(held)
    arrivals(client)
    pca = PCA(3).fit(held)
    moved = [item for keys in arrivals(client) for item in keys]
    assert sum(size for _, size in moved) < held.nbytes / 32, sorted(moved, key=lambda m: -m[1])[:2]
    assert_exact(pca, held.compute())


def test_a_large_model_gives_no_large_graph_warning(client, store, tmp_path):
    x = signal(60, 30_000)
    pca = PCA(50).fit(x)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        pca_dask.to_zarr(pca.transform(store(x)), tmp_path / "s.zarr")
    np.testing.assert_allclose(zarr.open_array(tmp_path / "s.zarr"), pca.transform(x), atol=1e-9)


def test_tasks_do_not_grow_with_chunks(cluster, tmp_path):
    array = zarr.create_array(tmp_path / "x.zarr", shape=(100_000, 4), chunks=(1, 4), dtype="f8")
    array[:3] = np.eye(3, 4)
    with Client(cluster) as client, pytest.warns(pca_dask.InputWarning):
        before = tasks_run(client)
        pca = PCA(2).fit(pca_dask.open(tmp_path / "x.zarr", fill_absent=True))
        assert tasks_run(client) - before < 100
    assert_exact(pca, np.eye(100_000, 4) * [1, 1, 1, 0])


def test_a_dask_array_of_many_blocks_goes_in_waves(client, monkeypatch):
    from pca_dask.engine import cluster, graph_feeds

    sizes, start = [], cluster.Cluster.start
    monkeypatch.setattr(graph_feeds, "_WAVE_BLOCKS", 10)
    monkeypatch.setattr(
        cluster.Cluster, "start", lambda *given: sizes.append(len(given[1].graph)) or start(*given)
    )
    x = signal(240, 3)
    lazy = da.from_array(x, (2, 3)) + 0
    assert_exact(PCA(svd_solver="tsqr").fit(lazy), x)
    assert len(sizes) > 1
    sizes.clear()
    assert_exact(PCA(svd_solver="tsqr").fit(lazy - lazy.mean(axis=0)), x)
    assert len(sizes) > 2 and max(sizes) < 240  # the mean is computed apart, and once


@pytest.mark.parametrize("method", ["tasks", "p2p"])
def test_a_rechunked_array(method, client, monkeypatch, tmp_path):
    monkeypatch.setattr("pca_dask.readers.dask_stages.SMALL_BYTES", 1000)
    monkeypatch.setattr("pca_dask.engine.graph_feeds._ENOUGH_TASKS", 2)
    x = signal(240, 12)
    lazy = (da.from_array(x, (240, 1)) + 0).rechunk((12, 12), threshold=1e9, method=method)
    assert_exact(PCA(3).fit(lazy), x)
    assert_exact(PCA(3).fit(lazy - lazy.mean(axis=0)), x)
    pca_dask.to_zarr(lazy, tmp_path / "x.zarr", chunks=50)
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "x.zarr"), x)


def test_a_worker_without_the_package_is_named(client, store):
    def hide():
        sys.hidden, sys.modules["pca_dask"] = __import__("pca_dask"), None

    def restore():
        sys.modules["pca_dask"] = sys.hidden

    lacking = list(client.nthreads())[:1]
    client.run(hide, workers=lacking)
    try:
        with pytest.raises(ImportError, match=f"{lacking[0]} cannot import pca_dask"):
            PCA().fit(store(signal(100, 5)))
    finally:
        client.run(restore, workers=lacking)


@pytest.mark.parametrize("wrap", [pca_dask.open, lambda path: da.from_zarr(path) + 1])
def test_a_path_that_workers_cannot_see_is_an_error(wrap, client, store, tmp_path):
    path = store(signal(100, 5))
    opened = open_source(wrap(path))  # while this process can see it
    path.rename(tmp_path / "elsewhere")
    with pytest.raises(StorageError, match=f"cannot see {path}"):
        PCA().fit(opened)


def test_no_lane_outlasts_a_failed_write(client, tmp_path):
    def block(values, block_id=None):
        if block_id[0] == 3:
            raise ValueError("no good")
        time.sleep(0.05)
        return values

    failing = da.ones((200, 2), chunks=(10, 2)).map_blocks(block, meta=np.empty((0, 0)))
    with pytest.raises(ValueError, match="no good"):
        pca_dask.to_zarr(failing, tmp_path / "s.zarr", chunks=10)
    running = client.run(lambda dask_worker: [str(t.key) for t in dask_worker.state.executing])
    assert "pca-" not in str(running) and not list(tmp_path.iterdir())
