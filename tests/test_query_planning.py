"""Dask's query planning is chosen when Dask is imported, so these run in a process of their own."""

import os
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import zarr
from oracle import assert_exact, signal

import pca_dask
from pca_dask import PCA, IncrementalPCA, StorageError, Tfidf

SWITCH = "DASK_ARRAY__QUERY_PLANNING"
IS_ON = hasattr(da.ones(1), "expr")


@pytest.mark.skipif(IS_ON, reason="this is that process")
def test_this_file_passes_with_query_planning_on(tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", "--basetemp", tmp_path / "on", Path(__file__)]
    run = subprocess.run(command, env=os.environ | {SWITCH: "True"}, capture_output=True, text=True)
    assert run.returncode == 0 and "1 skipped" in run.stdout, run.stdout


def test_fit_transform_and_write(held, solver, tmp_path, small_bands):
    x = signal(200, 12)
    pca = PCA(3, svd_solver=solver).fit(held(x))
    assert_exact(pca, x)
    pca_dask.to_zarr(pca.transform(held(x)), tmp_path / "s.zarr", chunks=30)
    np.testing.assert_allclose(zarr.open_array(tmp_path / "s.zarr"), pca.transform(x), atol=1e-10)


def test_lazy_results_compute(held):
    x = np.abs(signal(200, 12))
    pca, tfidf = IncrementalPCA(3).fit(held(x)), Tfidf().fit(held(x))
    for apply in (
        lambda rows: pca.inverse_transform(pca.transform(rows)),
        pca.reconstruction_error,
        tfidf.transform,
    ):
        result = apply(held(x))
        result = result if isinstance(result, np.ndarray) else result.compute()
        np.testing.assert_allclose(result, apply(x), atol=1e-10)


def test_derived_and_persisted_arrays(store, tmp_path):
    x = signal(200, 12)
    derived = pca_dask.open(path := store(x))[1:] * 2
    for lazy in derived, derived.persist():
        assert_exact(PCA(3).fit(lazy), x[1:] * 2)
    with pytest.raises(StorageError, match="the input"):
        pca_dask.to_zarr(derived, path / "out")


def test_a_relative_path_keeps_its_meaning(store, tmp_path, monkeypatch):
    x = signal(200, 12)
    pca, name = PCA(3).fit(x), store(x).name
    monkeypatch.chdir(tmp_path)
    scores = pca.transform(da.from_array(zarr.open_array(name), chunks=50) + 0)
    monkeypatch.chdir(tmp_path.parent)  # as a worker's folder differs
    np.testing.assert_allclose(scores.compute(), pca.transform(x), atol=1e-10)
