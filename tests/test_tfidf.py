import math
import pickle

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import pca_dask
from pca_dask import PCA, BudgetError, DataError, Tfidf, TruncatedSVD
from pca_dask.readers import open_source


def counts(n=90, d=40, seed=0):
    """With an empty document, a word that is never used and stretches of zeros."""
    x = np.random.default_rng(seed).poisson(np.geomspace(3, 0.03, d), (n, d))
    x[[n // 2, -1]], x[:, d // 2] = 0, 0
    return x


def expected(x):
    weighted = x * np.log(len(x) / np.maximum((x > 0).sum(axis=0), 1))
    lengths = np.array([[math.sqrt(math.fsum(row)) or 1] for row in (weighted**2).tolist()])
    return weighted / lengths


def sparse_blocks(x, chunks, kind=sparse.csr_array):
    return da.from_array(x, chunks=chunks).map_blocks(kind, meta=kind((0, 0), dtype=x.dtype))


@pytest.fixture
def sparse_store(tmp_path):
    def write(x):
        anndata.AnnData(sparse.csr_matrix(x)).write_h5ad(tmp_path / "counts.h5ad")
        return tmp_path / "counts.h5ad"

    return write


def test_dense_input(held, small_bands):
    x = counts()
    result = Tfidf().fit_transform(given := held(x))
    assert isinstance(result, np.ndarray if given is x else da.Array)
    assert_allclose(np.asarray(result), expected(x), rtol=1e-13)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_input_stays_sparse_and_unchanged(kind, small_bands):
    x = counts().astype(float)
    result = Tfidf().fit_transform(matrix := kind(x))
    assert sparse.isspmatrix(result) == sparse.isspmatrix(matrix)
    assert_allclose(result.toarray(), expected(x), rtol=1e-13)
    result.eliminate_zeros()
    assert_array_equal(matrix.toarray(), x)


@given(st.integers(1, 30), st.integers(1, 12), st.booleans(), st.integers(0, 99))
def test_any_chunking(rows, columns, is_sparse, seed):
    x = counts(30, 12, seed)
    lazy = sparse_blocks(x, (rows, columns)) if is_sparse else da.from_array(x, (rows, columns))
    result = Tfidf().fit_transform(lazy).compute()
    assert_allclose(result.toarray() if is_sparse else result, expected(x), rtol=1e-13)


def test_weights_are_scikit_learns_less_one():
    x = counts()[:, :15]
    tfidf = Tfidf(norm=None).fit(x)
    assert_allclose(tfidf.idf_, TfidfTransformer(smooth_idf=False).fit(x).idf_ - 1)
    assert_allclose(tfidf.transform(sparse.csr_array(x)).toarray(), x * tfidf.idf_)
    assert_allclose(tfidf.transform(x), x * tfidf.idf_)


def test_stored_zeros_and_duplicates_count_as_their_sum():
    matrix = sparse.csr_array(([1, 1, 0, 2], [0, 0, 1, 1], [0, 3, 4]), shape=(2, 2))
    assert_array_equal(Tfidf().fit(matrix).document_frequency_, [1, 1])


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("unit", [1e-200, 1e307])
def test_extreme_values_and_a_document_of_only_common_words(kind, unit):
    x = counts()
    x[:, 0] = 1
    result = sparse.csr_array(Tfidf().fit_transform(kind(x * unit)))
    assert_allclose(result.toarray(), expected(x), rtol=1e-13)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16, ">f4", np.float32])
def test_narrow_types_over_many_rows(dtype):
    x = counts(70_000, 2).astype(dtype)
    assert_allclose(Tfidf().fit_transform(x), expected(x.astype(float)), rtol=1e-7)


@pytest.mark.parametrize("shape", [(3000, 400), (5, 600_000)])
def test_sparse_rows_across_tiles(shape):
    x = counts(*shape)
    assert_allclose(Tfidf().fit_transform(sparse.csr_array(x)).toarray(), expected(x), rtol=1e-13)


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("kind", [PCA, TruncatedSVD])
def test_lazy_sparse_results_feed_every_solver(stored, kind, solver, sparse_store, small_bands):
    x = counts()
    lazy = sparse_store(x) if stored else sparse_blocks(x, (17, 25), sparse.csr_matrix)
    weighted = Tfidf().fit_transform(lazy)
    assert_allclose(weighted[5:60].compute().toarray(), expected(x)[5:60])
    fitted = kind(3, **{"svd_solver" if kind is PCA else "algorithm": solver}).fit(weighted)
    matrix = expected(x) - (kind is PCA) * expected(x).mean(axis=0)
    assert_allclose(fitted.singular_values_, np.linalg.svd(matrix)[1][:3], rtol=1e-6)


def test_results_can_be_written(store, sparse_store, tmp_path):
    x = counts()
    for i, source in enumerate([store(x), sparse_store(x)]):
        pca_dask.to_zarr(Tfidf().fit_transform(source), tmp_path / f"out{i}.zarr")
        assert_allclose(zarr.open_array(tmp_path / f"out{i}.zarr")[:], expected(x))


def test_fit_reads_once_and_transform_not_at_all():
    reads = []
    x = da.from_array(counts(), (30, -1))
    x = x.map_blocks(lambda block: reads.append(1) or block, meta=x._meta)
    Tfidf().fit_transform(x)
    assert len(reads) == 3


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN"), (np.inf, "has inf"), (-1, "Negative values")]
)
def test_bad_entries_are_located(value, message, held, small_bands):
    x = counts().astype(float)
    fitted = Tfidf().fit(x)
    x[77, 3] = value
    where = f"{message}.* row 77, column 3"
    filtered = da.from_array(x, (20, -1))[da.ones(90, dtype=bool, chunks=20)]
    for bad in (held(x), sparse.csr_array(x), filtered):
        with pytest.raises(DataError, match=where):
            Tfidf().fit(bad)
    with pytest.raises(DataError, match=where):
        np.asarray(fitted.transform(held(x)))
    with pytest.raises(DataError, match=f"block 3: .*{message}.* row 17, column 3"):
        fitted.transform(filtered).compute()


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n", [0, 3])
def test_no_documents_or_only_empty_ones(kind, n):
    result = Tfidf().fit(counts()).transform(kind(np.zeros((n, 40))))
    assert_array_equal(sparse.csr_array(result).toarray(), np.zeros((n, 40)), strict=True)


def test_refusals(store):
    with pytest.raises(ValueError, match="norm must be"):
        Tfidf(norm="l3").fit(counts())
    with pytest.raises(DataError, match="39 features, but Tfidf is expecting 40"):
        Tfidf().fit(counts()).transform(store(counts()[:, 1:]))
    with pytest.raises(BudgetError, match="Counting words needs"):
        Tfidf(memory_limit="10MB").fit(sparse.csr_array((5, 10**7)))


def test_scikit_learn_conventions():
    check_estimator(Tfidf(), on_skip=None)
    x = counts()
    tfidf = pickle.loads(pickle.dumps(clone(Tfidf()).set_output(transform="pandas").fit(x)))
    assert list(tfidf.transform(x).columns) == [f"x{i}" for i in range(40)]


@pytest.mark.parametrize("lazy", [da.from_array, sparse_blocks])
def test_new_york_times(real_data, lazy):
    table = pd.read_csv(real_data / "nytimes.csv").drop(columns="class.labels")
    assert table.columns[0] == "X."
    weighted = Tfidf().fit_transform(lazy(table.to_numpy(), (25, 2000)))
    figures = [1.41676764, 1.37161893, 1.31840061, 1.24567955, 1.20596873]
    assert_allclose(PCA(5).fit(weighted[:, 1:]).singular_values_, figures, rtol=0, atol=5e-9)


def test_pipeline_from_a_store(store):
    x = counts()
    scores = make_pipeline(Tfidf(), PCA(2)).fit_transform(store(x))
    singular_values = np.linalg.svd(expected(x) - expected(x).mean(axis=0))[1]
    assert_allclose(np.linalg.norm(scores.compute(), axis=0), singular_values[:2], rtol=1e-6)


def test_lazy_weights_can_be_recognised_by_a_checkpoint(store, tmp_path):
    x = np.random.default_rng(0).poisson(0.5, (60, 8)).astype(float)
    path = store(x)
    models = Tfidf().fit(x), Tfidf().fit(x), Tfidf(norm=None).fit(x), Tfidf().fit(x[:30])
    stamps = [open_source(model.transform(path)).fingerprint() for model in models]
    assert stamps[0] == stamps[1] and len({*stamps, None}) == 4
    pca = PCA(2, checkpoint=tmp_path / "work").fit(models[0].transform(path))
    centred = expected(x) - expected(x).mean(axis=0)
    np.testing.assert_allclose(pca.singular_values_, np.linalg.svd(centred)[1][:2])
