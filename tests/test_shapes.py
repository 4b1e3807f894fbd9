"""Any shape in any chunking, on every solver."""

import dask.array as da
import numpy as np
import pytest
from conftest import SOLVERS
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_decomposes, assert_exact, signal

from pca_dask import PCA, DataError, TruncatedSVD
from pca_dask.blocks import Block
from pca_dask.engine import executors, graph_feeds
from pca_dask.kernels import lapack
from pca_dask.solvers.base import Precision
from pca_dask.solvers.covariance import ScatterPass
from pca_dask.solvers.tsqr import TrianglePass


def cuts(length):
    """Chunk sizes that add up to `length`, empty ones included."""
    edges = st.lists(st.integers(0, length), max_size=6).map(lambda e: [0, *sorted(e), length])
    return edges.map(lambda e: tuple(np.diff(e).tolist()))


@pytest.mark.parametrize(
    ("shape", "chunks", "k"),
    [((10, 10), (5, 5), 3), ((100, 1000), (100, 50), 5), ((10, 20), (3, 20), 10)],
)
@pytest.mark.parametrize("solver", [*SOLVERS, "full", "arpack"])
def test_chunked_both_ways(shape, chunks, k, solver, store):
    x = signal(*shape)
    for held in da.from_array(x, chunks), store(x, chunks):
        assert_exact(PCA(k, svd_solver=solver).fit(held), x)


@given(data=st.data(), n=st.integers(2, 60), d=st.integers(1, 40), solver=st.sampled_from(SOLVERS))
def test_any_dask_chunking(small_bands, data, n, d, solver):
    x = signal(n, d) + np.arange(n)[:, None]
    chunks = data.draw(cuts(n)), data.draw(cuts(d))
    k = data.draw(st.integers(1, min(n, d)))
    assert_exact(PCA(k, svd_solver=solver).fit(da.from_array(x, chunks)), x)


@given(data=st.data(), solver=st.sampled_from(SOLVERS))
def test_any_zarr_chunking(small_bands, store, data, solver):
    x = signal(50, 30)
    chunks = data.draw(st.integers(3, 60)), data.draw(st.integers(4, 35))
    assert_exact(PCA(4, svd_solver=solver).fit(store(x, chunks)), x)


@given(sizes=cuts(80), order=st.randoms())
def test_summaries_merge_in_any_order(sizes, order):
    x = signal(80, 6) * np.arange(80)[:, None] + 1e6
    parts = [part for part in np.split(x, np.cumsum(sizes)) if len(part)]
    for task in ScatterPass(6, Precision.DOUBLE), TrianglePass(6):
        pool = [task.summarize([Block(part)]) for part in parts]
        while len(pool) > 1:
            order.shuffle(pool)
            pool.append(task.merge(pool.pop(), pool.pop()))
        (total,) = pool
        scatter = total.matrix if hasattr(total, "matrix") else total.factor.T @ total.factor
        np.testing.assert_allclose(scatter, 79 * np.cov(x.T), rtol=1e-10)
        np.testing.assert_allclose(total.centre.mean, x.mean(axis=0), rtol=1e-14)


@pytest.mark.parametrize("task", [ScatterPass(3, Precision.DOUBLE), TrianglePass(3)])
def test_row_counts_past_two_to_the_31(task):
    x = signal(64, 3)
    total = task.summarize([Block(x)])
    for _ in range(30):
        total = task.merge(total, total)
    assert total.moments.weight == 2**36
    np.testing.assert_allclose(total.moments.deviation, x.std(axis=0))


def test_unknown_chunk_sizes(solver):
    x = signal(200, 12)
    lazy, wanted = da.from_array(x, (20, 5)), (x[:, 0] > 4) & (np.arange(200) // 20 % 3 > 0)
    filtered = lazy[da.from_array(wanted, 20)]
    pca = PCA(3, svd_solver=solver).fit(filtered)
    assert_exact(pca, x[wanted])
    np.testing.assert_allclose(pca.transform(filtered).compute(), pca.transform(x[wanted]))
    assert np.isnan(filtered.shape[0])  # the caller's array is not changed


def test_errors_that_an_unknown_length_hides():
    x = signal(60, 4)
    x[50, 2] = np.nan
    lazy, rows = da.from_array(x, (10, 4)), da.arange(60, chunks=10)
    with pytest.raises(DataError, match="row 45, column 2"):
        PCA(2).fit(lazy[rows >= 5])
    with pytest.raises(DataError, match="0 sample"):
        PCA(2).fit(lazy[rows < 0])
    with pytest.raises(DataError, match="1 sample"):
        PCA(1).fit(lazy[rows == 3])
    with pytest.raises(ValueError, match="n_components=3"):
        PCA(3).fit(lazy[rows < 2])


def test_a_small_dask_dataframe():
    dd, pd = pytest.importorskip("dask.dataframe"), pytest.importorskip("pandas")
    x = signal(4, 3)
    assert_exact(PCA().fit(dd.from_pandas(pd.DataFrame(x), npartitions=2)), x)


@pytest.mark.parametrize(
    "options", [{"chunks": (1, 8)}, {"chunks": (600, 8)}, {"chunks": (2, 4), "shards": (100, 8)}]
)
def test_the_graph_stays_small(options, store, monkeypatch):
    sizes, compute = [], executors.Threads.compute

    def counting(self, graph, *rest):
        sizes.append(len(graph))
        return compute(self, graph, *rest)

    monkeypatch.setattr(executors.Threads, "compute", counting)
    x = signal(600, 8)
    assert_exact(PCA(3).fit(store(x, **options)), x)
    assert 0 < sum(sizes) < 50


@pytest.mark.parametrize("shape", [(300, 40), (30, 400)])
@pytest.mark.parametrize("mean", [0, 1e3])
def test_truncated_svd(shape, mean, solver, held, small_bands):
    x = signal(*shape) + mean
    svd = TruncatedSVD(4, algorithm=solver)
    scores = np.asarray(svd.fit_transform(held(x)))
    assert_decomposes(svd, x)
    np.testing.assert_allclose(scores, x @ svd.components_.T, atol=1e-8)
    np.testing.assert_allclose(svd.explained_variance_, scores.var(axis=0), rtol=1e-5)
    ratios = scores.var(axis=0) / x.var(axis=0).sum()
    np.testing.assert_allclose(svd.explained_variance_ratio_, ratios, rtol=1e-5)
    np.testing.assert_allclose(svd.inverse_transform(scores), scores @ svd.components_, atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1], np.s_[::3], np.s_[:, ::2], np.s_[:1201]])
@pytest.mark.parametrize("solver", ["covariance_eigh", "tsqr", "randomized"])
def test_column_major_input(view, dtype, solver, float32_always):
    x = np.asfortranarray(signal(5000, 40, dtype=dtype))[view]
    weights = np.arange(len(x)) % 3
    pca = PCA(3, svd_solver=solver)
    assert_exact(
        pca.fit(da.from_array(x, -1), sample_weight=weights), np.repeat(x, weights, axis=0)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("solver", ["covariance_eigh", "gram"])
def test_a_product_too_large_for_one_call(solver, order, dtype, float32_always, monkeypatch):
    monkeypatch.setattr(lapack, "_MOST_SYRK_COLUMNS", 17)
    x = np.asarray(signal(70, 52), dtype, order=order)
    assert_exact(PCA(4, svd_solver=solver).fit(x), x)


def test_large_dask_blocks_of_one_band_keep_their_row_numbers(monkeypatch):
    monkeypatch.setattr(graph_feeds, "_WORTH_A_BLOCK", 0)
    x, weights = signal(300, 8), np.arange(300) % 4
    chunks = (40, 0, 60, 25, 75, 100), (5, 3)
    pca = PCA(3).fit(da.from_array(x, chunks), sample_weight=weights)
    assert_exact(pca, np.repeat(x, weights, axis=0))
