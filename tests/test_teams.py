"""Where memory allows only one lane, its threads share the work, and the answer is the same."""

import dask
import numpy as np
import pytest
import zarr
from oracle import assert_exact, signal, with_spectrum
from scipy import sparse

import pca_dask
from pca_dask import PCA, DataError, StorageError
from pca_dask.blocks import Block
from pca_dask.kernels.threads import team_of
from pca_dask.planning import lanes
from pca_dask.solvers.krylov import product


@pytest.fixture
def one_lane(monkeypatch, small_bands):
    """Three threads in one lane, however small the input."""
    monkeypatch.setattr(
        lanes, "_crews", lambda sweep, threads: [(1, min(threads, sweep.largest_team))]
    )
    monkeypatch.setattr(product, "TILE_COLUMNS", 64)
    with dask.config.set(num_workers=3):
        yield


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("form", ["kept", "shifted twice", "sparse"])
def test_a_product_is_the_same_for_any_team(form, threads, monkeypatch):
    monkeypatch.setattr(product, "TILE_COLUMNS", 40)
    monkeypatch.setattr(product, "SHIFTED_ENTRIES", 1e9 * (form == "kept"))
    rng = np.random.default_rng(threads)
    x, weights = rng.poisson(0.3, (300, 431)).astype(float), rng.random(300)
    vectors, shift = rng.standard_normal((431, 7)), (np.arange(431) % 9 == 0) * 0.5
    centre = rng.random(431) if form == "sparse" else None
    block = Block(sparse.csr_array(x) if form == "sparse" else x, 0, 0, weights)
    with team_of(threads):
        found = product.ProductPass(vectors, shift, np.float64, centre).summarize([block])
    centred = x - shift - (0 if centre is None else centre)
    np.testing.assert_allclose(found.product, centred.T * weights @ centred @ vectors, atol=1e-9)
    np.testing.assert_allclose(found.energy, weights @ (centred @ vectors) ** 2)
    np.testing.assert_allclose(found.sums, weights @ (x - shift), atol=1e-12)
    np.testing.assert_allclose(found.squares, weights @ (x - shift) ** 2)


@pytest.mark.parametrize("shards", [None, (30, 900)])
def test_a_team_decodes_and_multiplies(shards, store, one_lane):
    x = signal(413, 900, dtype="f4")
    pca, path = PCA(5, svd_solver="randomized"), store(x, (10, 900), shards=shards)
    assert "1 at a time, each on 3 threads" in str(pca.plan(path))
    assert_exact(pca.fit(path), x)


def test_a_team_on_sparse_rows(one_lane):
    x = sparse.csr_array(with_spectrum(500, 900, np.arange(1, 200) ** -0.5).clip(0.002) - 0.002)
    pca = PCA(20, svd_solver="randomized")
    assert "each on 3 threads" in str(pca.plan(x))
    assert_exact(pca.fit(x), x)


def test_a_team_names_bad_input(store, one_lane):
    x = signal(413, 900, dtype="f4")
    x[305, 850] = np.inf
    with pytest.raises(DataError, match=r"305.*850"):
        PCA(5, svd_solver="randomized").fit(path := store(x, (10, 900)))
    (path / "c/20/0").write_bytes(b"cut")
    with pytest.raises(StorageError, match=r"c/20/0 .* is damaged"):
        PCA(5, svd_solver="randomized").fit(path)


@pytest.mark.filterwarnings("ignore:.*not stored")
def test_very_wide_input_keeps_all_cores_as_the_budget_shrinks(tmp_path):
    zarr.create_array(tmp_path, shape=(1600, 250_000), chunks=(80, 250_000), dtype="f4")
    x = pca_dask.open(tmp_path, fill_absent=True)
    with dask.config.set(num_workers=2):
        for limit in "900MB", "1GB":
            plan = PCA(20, svd_solver="randomized", memory_limit=limit).plan(x)
            assert "each on 2 threads" in str(plan)
