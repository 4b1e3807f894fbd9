import tracemalloc

import dask.array as da
import numpy as np
import pytest
import zarr
from oracle import assert_decomposes, assert_exact, centred
from scipy import sparse

from pca_dask import PCA, BudgetError, DataError, TruncatedSVD
from pca_dask.blocks import Block
from pca_dask.solvers.krylov.product import ProductPass


def counts(n, d, density, dtype=np.float64):
    rng = np.random.default_rng(0)
    rates = density * rng.lognormal(0, 1, (5, d))
    return sparse.csr_array(rng.poisson(rates[np.arange(n) * 5 // n]).astype(dtype))


def anndata_store(matrix, path):
    """AnnData's layout, written with zarr alone."""
    root = zarr.create_group(path, attributes={"encoding-type": "anndata"})
    about = {"encoding-type": f"{matrix.format}_matrix", "shape": list(matrix.shape)}
    group = root.create_group("X", attributes=about)
    for name in "data", "indices", "indptr":
        group.create_array(name, data=getattr(matrix, name), chunks=(997,))
    return path


FORMS = {
    "csr": lambda x, path: x,
    "csr_matrix": lambda x, path: sparse.csr_matrix(x),
    "csc": lambda x, path: x.tocsc(),
    "coo": lambda x, path: x.tocoo(),
    "dask": lambda x, path: da.from_array(x.toarray(), (70, 40)).map_blocks(sparse.csr_matrix),
    "dask csc": lambda x, path: da.from_array(x.toarray(), (70, -1)).map_blocks(sparse.csc_array),
    "anndata csr": lambda x, path: anndata_store(x, path),
    "anndata csc": lambda x, path: anndata_store(x.tocsc(), path),
}


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_on_every_solver(form, solver, standardize, tmp_path, small_bands):
    x = counts(300, 90, 0.1)
    held = FORMS[form](x, tmp_path / "x.zarr")
    pca = PCA(4, svd_solver=solver, standardize=standardize).fit(held)
    assert_exact(pca, x)
    expected = centred(x, standardize) @ pca.components_.T
    np.testing.assert_allclose(pca.transform(held), expected, atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8, bool])
def test_types(dtype, solver, float32_always, tmp_path):
    x = counts(300, 90, 0.1, dtype)
    path = anndata_store(x, tmp_path / "x.zarr")
    assert_exact(PCA(4, svd_solver=solver).fit(path), x)
    assert_decomposes(TruncatedSVD(4, algorithm=solver).fit(path), x.toarray().astype(float))


@pytest.mark.parametrize("standardize", [False, True])
def test_a_full_column_with_a_huge_mean(solver, standardize, small_bands):
    x = counts(300, 90, 0.1).toarray()
    x[:, 5] += 1e9
    pca = PCA(4, svd_solver=solver, standardize=standardize).fit(sparse.csr_array(x))
    assert_exact(pca, x)
    np.testing.assert_allclose(pca.transform(sparse.csr_array(x)), pca.transform(x), atol=1e-10)


def test_repeated_and_unsorted_entries_are_summed_in_a_copy(solver):
    rng = np.random.default_rng(0)
    data, indices = rng.random(1200), rng.integers(30, size=1200)
    x = sparse.csr_array((data, indices, np.arange(0, 1201, 12)), shape=(100, 30))
    before = x.indices.copy()
    assert_exact(PCA(3, svd_solver=solver, standardize=True).fit(x), x)
    np.testing.assert_array_equal(x.indices, before)


@pytest.mark.parametrize("solver", ["auto", "gram", "tsqr", "randomized"])
@pytest.mark.parametrize(("form", "standardize"), [("csr", True), ("csc", False)])
def test_wide_input_is_never_densified_whole(form, standardize, solver):
    x = counts(559, 32786, 0.01).asformat(form)
    tracemalloc.start()
    pca = PCA(3, svd_solver=solver, standardize=standardize, memory_limit="140MB").fit(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 559 * 32786
    matrix = centred(x, standardize)
    expected = np.linalg.eigvalsh(matrix @ matrix.T)[:-4:-1]
    np.testing.assert_allclose(pca.singular_values_**2, expected, rtol=1e-6)


def test_a_columns_by_columns_matrix_is_refused():
    with pytest.raises(BudgetError, match="use svd_solver="):
        PCA(3, svd_solver="covariance_eigh", memory_limit="2GB").fit(counts(20, 32786, 0.01))


def test_nan_is_named(solver):
    x = counts(300, 90, 0.1).tolil()
    x[250, 7] = np.nan
    with pytest.raises(DataError, match="row 250, column 7"):
        PCA(3, svd_solver=solver).fit(x)


def test_damaged_indices_are_refused(tmp_path):
    path = anndata_store(counts(50, 20, 0.2), tmp_path / "x.zarr")
    zarr.open_array(path / "X" / "indices")[5] = 10**6
    with pytest.raises(DataError, match="indices"):
        PCA(2).fit(path)


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"missing": "mean"}])
@pytest.mark.parametrize("far", [0, 1e7])
def test_residuals_of_sparse_rows_are_those_of_dense_ones(options, far):
    rng = np.random.default_rng(0)
    x = rng.random((300, 40)) * (rng.random((300, 40)) < 0.2) * np.geomspace(1, 100, 40)
    x[:, 0] += far
    pca = PCA(5, **options).fit(x)
    rows = np.vstack([x, pca.inverse_transform(pca.transform(x[:3])) + 1e-6 * x[3:6]])
    expected = ((rows - pca.inverse_transform(pca.transform(rows))) ** 2).sum(axis=1)
    np.testing.assert_allclose(pca.reconstruction_error(sparse.csr_array(rows)), expected, 1e-4)
    for measure in pca.reconstruction_error, pca.score_samples:
        np.testing.assert_allclose(measure(sparse.csr_array(rows)), measure(rows), rtol=1e-7)


def test_residuals_never_make_sparse_rows_dense(monkeypatch):
    x = sparse.random_array((200, 3000), density=0.01, rng=0, format="csr")
    pca = PCA(3).fit(x)
    expected = ((x - pca.inverse_transform(pca.transform(x))) ** 2).sum(axis=1)
    monkeypatch.setattr("pca_dask.projection.model_map.shift_into", None)
    np.testing.assert_allclose(pca.reconstruction_error(x), expected, rtol=1e-10)


def test_float32_sums_do_not_run_down_a_long_block():
    rng = np.random.default_rng(0)
    x = sparse.csr_array(np.log1p(rng.poisson(0.7, (32_000, 30)), dtype=np.float32))
    vectors = np.full((30, 1), 30**-0.5, np.float32)
    found = ProductPass(vectors, np.zeros(30, np.float32)).summarize([Block(x, 0, 0)])
    exact = x.astype(np.float64)
    np.testing.assert_allclose(found.product, exact.T @ (exact @ vectors), rtol=1.5e-6)
