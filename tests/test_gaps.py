"""Empty features, and gaps that are filled or refused, through every solver."""

from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest
from oracle import assert_decomposes, centred, signal
from scipy import sparse

import pca_dask
from pca_dask import PCA, TruncatedSVD

SHAPES = [(300, 24), (30, 200)]


def assert_decomposes_the_rest(pca, matrix, present):
    assert not pca.components_[:, ~present].any()
    assert np.isnan(pca.mean_[~present]).all()
    rest = SimpleNamespace(
        components_=pca.components_[:, present],
        singular_values_=pca.singular_values_,
        n_components_=pca.n_components_,
    )
    true = assert_decomposes(rest, matrix)
    ratios = true[: pca.n_components_] ** 2 / (true**2).sum()
    np.testing.assert_allclose(pca.explained_variance_ratio_, ratios, rtol=2e-6)


def with_land(x):
    """A long run of empty features, so that whole bands of columns are, and some single ones."""
    index = np.arange(x.shape[1])
    present = (index >= x.shape[1] // 3) & (index % 5 != 0)
    return np.where(present, x, np.nan).astype(x.dtype), present


def with_holes(x):
    return np.where(np.random.default_rng(3).random(x.shape) < 0.1, np.nan, x).astype(x.dtype)


def mean_filled(x):
    return np.where(np.isnan(x), np.nanmean(x, axis=0, dtype=np.float64), x)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("standardize", [False, True])
def test_empty_features_are_left_out(shape, standardize, solver, held, small_bands):
    x, present = with_land(signal(*shape))
    pca = PCA(4, svd_solver=solver, standardize=standardize).fit(held(x))
    assert_decomposes_the_rest(pca, centred(x[:, present], standardize), present)
    restored = pca.inverse_transform(np.asarray(pca.transform(held(x))))
    np.testing.assert_array_equal(np.isnan(restored), np.isnan(x))


@pytest.mark.parametrize("shape", SHAPES)
def test_gaps_are_filled_with_the_mean(shape, solver, held, small_bands):
    x, present = with_land(with_holes(signal(*shape)))
    pca = PCA(4, svd_solver=solver, missing="mean").fit(held(x))
    matrix = centred(mean_filled(x[:, present]))
    assert_decomposes_the_rest(pca, matrix, present)
    scores = matrix @ pca.components_[:, present].T
    np.testing.assert_allclose(pca.transform(held(x)), scores, atol=1e-10)


def test_float32_gaps_under_a_large_mean(solver, store, float32_always, small_bands):
    x = with_holes(signal(600, 20, dtype=np.float32) + np.float32(1e6))
    pca = PCA(3, svd_solver=solver, missing="mean").fit(store(x))
    assert_decomposes(pca, centred(mean_filled(x)))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.csc_array])
def test_a_constant_feature_with_gaps_is_not_blown_up(form, solver):
    x = signal(1000, 8)
    x[:, 3], x[:, 5] = 0.1, 1e9 / 3
    holed = with_holes(x)
    pca = PCA(3, svd_solver=solver, missing="mean", standardize=True).fit(form(holed))
    expected = mean_filled(holed)
    expected[:, [3, 5]] = 0
    assert_decomposes(pca, centred(expected, standardize=True))


@pytest.mark.parametrize("missing", ["error", "mean"])
def test_sparse_gaps(missing, solver, small_bands):
    x = np.where(signal(200, 30, seed=2) > 6, signal(200, 30), 0)
    x, present = with_land(with_holes(x) if missing == "mean" else x)
    pca = PCA(3, svd_solver=solver, missing=missing).fit(sparse.csr_array(x))
    assert_decomposes_the_rest(pca, centred(mean_filled(x[:, present])), present)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("row", [0, 27])
def test_any_other_gap_names_its_place(shape, row, solver, held, small_bands):
    x, _ = with_land(signal(*shape))
    x[row, -1] = np.nan
    with pytest.raises(ValueError, match=rf"row {row}, column {shape[1] - 1} .*missing='mean'"):
        PCA(3, svd_solver=solver).fit(held(x))


def test_one_late_value_makes_a_feature_a_gap_and_not_empty(solver, held, small_bands):
    x, _ = with_land(signal(300, 24))
    x[290, 2] = 1
    with pytest.raises(ValueError, match="row 0, column 2 "):
        PCA(3, svd_solver=solver).fit(held(x))


def test_infinity_is_never_filled(solver, held):
    x = with_holes(signal(100, 8))
    x[70, 5] = np.inf
    with pytest.raises(ValueError, match="inf at row 70, column 5"):
        PCA(3, svd_solver=solver, missing="mean").fit(held(x))


@pytest.mark.parametrize("missing", ["error", "mean"])
def test_nothing_but_gaps(missing):
    with pytest.raises(ValueError, match="NaN"):
        PCA(missing=missing).fit(np.full((5, 3), np.nan))


def test_masked_entries_are_gaps():
    counts = (10 * signal(60, 6)).astype(np.int32)
    x = np.ma.masked_array(counts, np.arange(360).reshape(60, 6) == 45)
    with pytest.raises(ValueError, match="row 7, column 3"):
        PCA().fit(x)
    filled = mean_filled(x.astype(float).filled(np.nan))
    for data in (x, da.from_array(x, (16, 6), asarray=False)):
        assert_decomposes(PCA(3, missing="mean").fit(data), centred(filled))


def test_gaps_in_an_array_of_unknown_length():
    x, present = with_land(signal(200, 24))
    lazy = da.from_array(x, (30, 24))
    kept = x[x[:, -1] > x[:, -1].mean()]
    pca = PCA(3).fit(lazy[lazy[:, -1] > x[:, -1].mean()])
    assert_decomposes_the_rest(pca, centred(kept[:, present]), present)


def test_the_mask_is_saved_and_holds_for_new_rows(tmp_path):
    whole = signal(50, 12)
    x, present = with_land(whole)
    PCA().fit(x).save(tmp_path / "model")
    pca = pca_dask.load(tmp_path / "model")
    assert pca.n_components_ == present.sum()
    np.testing.assert_allclose(pca.inverse_transform(pca.transform(whole)), x)
    x[4, -1] = np.nan
    with pytest.raises(ValueError, match="row 4, column 11"):
        pca.transform(x)


def test_truncated_svd_fills_gaps_too(solver):
    x = with_holes(signal(80, 10))
    assert_decomposes(TruncatedSVD(3, algorithm=solver, missing="mean").fit(x), mean_filled(x))
