"""Hard numbers, through every solver and every way of holding them."""

import numpy as np
import pytest
from oracle import assert_exact, centred, signal, with_spectrum

from pca_dask import PCA, DataError

pytestmark = pytest.mark.usefixtures("small_bands", "float32_always")


def rng():
    return np.random.default_rng(0)


def scaled_column(x, factor):
    x[:, 3] *= factor
    return x


def with_outlier(x):
    x[len(x) // 2] *= 3000
    return x


def sorted_classes(n, d):
    means = 10 * rng().standard_normal((6, d))
    return means[np.arange(n) * 6 // n] + rng().standard_normal((n, d))


HARD = {
    "ordinary": (lambda: signal(600, 40), 5),
    "float32": (lambda: signal(600, 40, dtype=np.float32), 5),
    "mean 1e8": (lambda: rng().standard_normal((500, 30)) + 1e8, 5),
    "mean 1e13": (lambda: sorted_classes(500, 30) + 1e13, 8),
    "float32, mean 1e4": (lambda: (signal(500, 30) + 1e4).astype(np.float32), 5),
    "condition 1e12": (lambda: with_spectrum(300, 25, np.logspace(0, -12, 25)), None),
    "steep, some kept": (lambda: with_spectrum(300, 120, np.logspace(0, -60, 120)), 16),
    "one column times 1e9": (lambda: scaled_column(rng().standard_normal((400, 60)), 1e9), 6),
    "wide, one column times 1e9": (lambda: scaled_column(rng().standard_normal((20, 200)), 1e9), 5),
    "float32, one column times 1e5": (lambda: scaled_column(signal(400, 60, 0, "f4"), 1e5), 6),
    "near 1e160": (lambda: signal(200, 30) * 1e160, 4),
    "near 1e-160": (lambda: signal(200, 30) * 1e-160, 4),
    "near 1e100": (lambda: signal(200, 30) * 1e100, 4),
    "near 1e-100": (lambda: signal(200, 30) * 1e-100, 4),
    "float32 near 1e25": (lambda: (signal(200, 30) * 1e25).astype(np.float32), 4),
    "float32 near 1e-25": (lambda: (signal(200, 30) * 1e-25).astype(np.float32), 4),
    "uniform noise": (lambda: rng().random((300, 300)), 5),
    "rank 2": (lambda: with_spectrum(200, 50, [3, 1]) + 5, 6),
    "constant": (lambda: np.full((50, 20), 0.1), 3),
    "drifting mean": (lambda: (signal(900, 20) + np.arange(900)[:, None]).astype("f4"), 5),
    "sorted by class": (lambda: sorted_classes(900, 70).astype(np.float32), 8),
    "an outlier": (lambda: with_outlier(signal(900, 40, 0, "f4")), 1),
    "two values": (lambda: np.where(signal(900, 40) > 5, 0.7, 0.1).astype(np.float32), 5),
    "wide, all kept": (lambda: signal(12, 90), None),
    "one column": (lambda: signal(40, 1), 1),
    "two rows": (lambda: signal(2, 5), None),
}


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("case", HARD)
def test_hard_numbers_are_exact(case, solver, held, standardize):
    make, k = HARD[case]
    x = make()
    pca = PCA(k, svd_solver=solver, standardize=standardize).fit(held(x))
    assert_exact(pca, x / np.abs(x).max() if standardize and "near" in case else x)


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i8", "u8", "f2", ">f4", ">f8", ">i4"])
def test_every_real_type(dtype, solver, held):
    x = np.abs(signal(300, 20))
    x = (x > 5 if dtype == "?" else x * (1e17 if dtype in ("i8", "u8") else 15)).astype(dtype)
    pca = PCA(4, svd_solver=solver).fit(held(x))
    assert_exact(pca, x)
    expected = centred(x) @ pca.components_.T
    np.testing.assert_allclose(pca.transform(held(x)), expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("value", [0.034350388512008445, 0.15065844225431646])
@pytest.mark.parametrize("copies", [1, 20])
def test_tied_variances_on_which_bisection_fails(value, copies):
    x = np.tile(np.repeat(np.eye(120)[:5], [3, 2, 2, 2, 2], axis=0) * value, (copies, 1))
    x = np.vstack([x, np.zeros((130 * (copies == 1), 120))])
    assert_exact(PCA(11, svd_solver="covariance_eigh").fit(x), x)


def test_float32_with_a_large_mean_and_many_rows(store):
    x = (rng().standard_normal((400_000, 16)) * np.linspace(1, 2, 16) + 1e4).astype(np.float32)
    pca = PCA(4).fit(store(x))
    assert_exact(pca, x)
    assert pca.n_passes_ == 1


@pytest.mark.parametrize("solver", ["auto", "randomized"])
def test_a_flat_spectrum_is_exact_and_fit_transform_agrees(solver, store):
    x = rng().random((1000, 1000))
    pca = PCA(5, svd_solver=solver)
    scores = pca.fit_transform(store(x))
    assert_exact(pca, x)
    np.testing.assert_allclose(scores, pca.transform(x), atol=1e-12)


def test_a_variance_that_overflows_is_inf_and_the_rest_still_works():
    x = signal(100, 8)
    plain, huge = PCA(3, whiten=True).fit(x), PCA(3, whiten=True).fit(x * 1e160)
    assert np.isinf(huge.explained_variance_).all()
    np.testing.assert_allclose(huge.transform(x * 1e160), plain.transform(x), atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whitening_scores_null_components_zero(dtype, solver, held):
    x = (with_spectrum(200, 10, [30, 10]) + 3).astype(dtype)
    scores = np.asarray(PCA(5, whiten=True, svd_solver=solver).fit_transform(held(x)))
    np.testing.assert_allclose(scores[:, :2].std(axis=0, ddof=1), 1, rtol=1e-5)
    assert not scores[:, 2:].any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whitening_keeps_small_components_that_are_real(dtype):
    x = scaled_column(rng().standard_normal((400, 6)), 1e9).astype(dtype)
    scores = PCA(whiten=True).fit_transform(x)
    np.testing.assert_allclose(np.cov(scores.T), np.eye(6), atol=1e-5)


def test_constant_columns_get_scale_one(solver, held):
    x = signal(200, 20)
    x[:, 2], x[:, 7] = 0.1, 0
    pca = PCA(4, standardize=True, svd_solver=solver).fit(held(x))
    assert (pca.scale_[[2, 7]] == 1).all()
    assert_exact(pca, x)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_late_bad_value_is_named(value, solver, held):
    x = signal(300, 20, dtype=np.float32)
    pca = PCA(3, svd_solver=solver).fit(x)
    x[291, 17] = value
    with pytest.raises(DataError, match=r"row 291, column 17.*Drop"):
        PCA(3, svd_solver=solver).fit(held(x))
    with pytest.raises(DataError, match="row 291, column 17"):
        np.asarray(pca.transform(held(x)))


@pytest.mark.parametrize("dtype", [int, float])
def test_a_masked_entry_is_named(dtype):
    x = np.ma.masked_array(signal(30, 4).astype(dtype))
    assert_exact(PCA().fit(x), x.data)
    x[20, 1] = np.ma.masked
    with pytest.raises(ValueError, match="masked entry at row 20, column 1"):
        PCA().fit(x)


@pytest.mark.parametrize(
    ("x", "k", "message"),
    [
        (np.ones((5, 3), complex), 1, "Complex"),
        (np.array([["a", "b"], ["c", "d"]]), 1, "strings"),
        ([[1, 2], [3]], 1, "rectangular"),
        (np.ones(5), 1, "1-D"),
        (np.ones((0, 3)), 1, "0 sample"),
        (np.ones((1, 3)), 1, "1 sample"),
        (np.ones((5, 0)), 1, "0 feature"),
        (np.ones((5, 3)), 4, r"n_components=4 .* min\(n_samples, n_features\)=3"),
        (np.ones((3, 5)), "mle", "n_samples >= n_features"),
    ],
)
def test_what_is_not_a_matrix_is_refused_by_cause(x, k, message):
    with pytest.raises(ValueError, match=message):
        PCA(k).fit(x)
