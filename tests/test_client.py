"""The same results on a `distributed` client, with workers in other processes."""

import os

import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster
from oracle import assert_exact, signal

import pca_dask
from pca_dask import PCA


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "1GB"}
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


def test_the_budget_is_each_workers(client, store):
    assert PCA().plan(store(signal(100, 5))).memory_limit == 5e8


def test_errors_and_progress_reach_the_client(client, store):
    x, reports = signal(100, 5), []
    with pca_dask.progress(reports.append):
        PCA().fit(store(x))
    assert reports[-1].finished and reports[-1].done_bytes == x.nbytes
    x[90, 1] = np.nan
    with pytest.raises(pca_dask.DataError, match="row 90, column 1"):
        PCA().fit(store(x))
