"""The estimator's results, beside scikit-learn's exact solver and SciPy."""

import dask.array as da
import numpy as np
import pytest
import sklearn.decomposition
import threadpoolctl
from oracle import signal, with_spectrum
from scipy.stats import multivariate_normal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pca_dask
from pca_dask import PCA

ATTRIBUTES = [
    "components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "noise_variance_",
    "n_components_",
    "n_samples_",
    "n_features_in_",
]


@pytest.mark.parametrize("k", [3, 0.9, "mle", None])
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("standardize", [False, True])
def test_matches_scikit_learn(k, whiten, standardize, held):
    x = with_spectrum(300, 12, [90, 50, 40, 20]) + np.random.default_rng(1).normal(
        3, 0.2, (300, 12)
    )
    scaler = StandardScaler(with_mean=standardize, with_std=standardize)
    theirs = make_pipeline(scaler, sklearn.decomposition.PCA(k, whiten=whiten, svd_solver="full"))
    ours, expected = PCA(k, whiten=whiten, standardize=standardize), theirs.fit_transform(x)
    scores = ours.fit_transform(held(x))
    assert isinstance(scores, np.ndarray if isinstance(held(x), np.ndarray) else da.Array)
    for name in ATTRIBUTES:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs[1], name), 1e-8, 1e-9)
    np.testing.assert_allclose(ours.mean_, x.mean(axis=0))
    np.testing.assert_allclose(scores, expected, atol=1e-8)
    restored = theirs.inverse_transform(expected)
    np.testing.assert_allclose(ours.inverse_transform(scores), restored, atol=1e-8)
    errors = ((x - restored) ** 2).sum(axis=1)
    np.testing.assert_allclose(ours.reconstruction_error(held(x)), errors, atol=1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_mle_picks_scikit_learns_rank(seed):
    x = signal(40 + 30 * seed, 15 + 3 * seed, seed)
    theirs = sklearn.decomposition.PCA("mle", svd_solver="full").fit(x)
    assert PCA("mle").fit(x).n_components_ == theirs.n_components_


@pytest.mark.parametrize(
    ("shape", "k"), [((200, 8), 3), ((200, 8), 8), ((15, 40), 4), ((50, 4), 0)]
)
def test_the_probabilistic_model(shape, k, held):
    x = signal(*shape)
    ours = PCA(k).fit(x)
    covariance = sklearn.decomposition.PCA(k, svd_solver="full").fit(x).get_covariance()
    np.testing.assert_allclose(ours.get_covariance(), covariance, atol=1e-10)
    np.testing.assert_allclose(ours.get_precision() @ covariance, np.eye(shape[1]), atol=1e-9)
    expected = multivariate_normal(x.mean(axis=0), covariance).logpdf(x)
    np.testing.assert_allclose(ours.score_samples(held(x)), expected)
    assert ours.score(held(x)) == pytest.approx(expected.mean())


def test_faint_noise_is_measured_in_float32_input(store, float32_always):
    x = with_spectrum(3000, 30, [50, 40, 30]) + np.random.default_rng(1).normal(0, 1e-5, (3000, 30))
    x = x.astype(np.float32)
    expected = sklearn.decomposition.PCA(3, svd_solver="full").fit(x.astype(float))
    assert PCA(3).fit(store(x)).noise_variance_ == pytest.approx(expected.noise_variance_, rel=1e-3)


def test_a_singular_model_has_no_likelihood_or_precision():
    pca = PCA(3).fit(signal(3, 8))
    assert pca.score(signal(5, 8, seed=1)) == -np.inf
    with pytest.raises(ValueError, match="fewer components"):
        pca.get_precision()


def test_whitening_does_not_change_the_probabilistic_model():
    x = signal(50, 6)
    assert PCA(2, whiten=True).fit(x).score(x) == PCA(2).fit(x).score(x)


def test_float32_stays_float32_and_accurate_around_a_large_mean(held):
    x = (signal(500, 20) + 1e4).astype(np.float32)
    pca = PCA(3).fit(held(x))
    scores = np.asarray(pca.transform(held(x)))
    assert (
        scores.dtype == pca.components_.dtype == pca.inverse_transform(scores).dtype == np.float32
    )
    np.testing.assert_allclose(
        scores, (x - x.mean(axis=0, dtype=float)) @ pca.components_.T, atol=2e-5
    )


def test_large_input_in_memory_in_any_order_and_mapped(tmp_path):
    x = signal(30_000, 40)
    np.save(tmp_path / "x.npy", x)
    expected = sklearn.decomposition.PCA(3, svd_solver="full").fit_transform(x)
    for form in x, np.asfortranarray(x), np.load(tmp_path / "x.npy", mmap_mode="r"):
        np.testing.assert_allclose(PCA(3).fit_transform(form), expected, atol=1e-8)
    np.testing.assert_array_equal(x, signal(30_000, 40))


def test_lazy_results_slice_like_arrays(store):
    x = signal(100, 6)
    pca = PCA(3).fit(x)
    lazy, whole = pca.transform(store(x)), pca.transform(x)
    for index in np.s_[5], np.s_[-1, 2], np.s_[10:60:7, 1:], np.s_[::-3], np.s_[4:4], np.s_[[9, 2]]:
        np.testing.assert_allclose(lazy[index].compute(), whole[index])


def test_the_wrong_width_is_named():
    pca = PCA(2).fit(signal(20, 784))
    with pytest.raises(ValueError, match=r"1 features, but PCA is expecting 784"):
        pca.transform(np.ones((5, 1)))
    with pytest.raises(ValueError, match=r"3 columns, but the model has 2"):
        pca.inverse_transform(np.ones((5, 3)))


@pytest.mark.parametrize(
    "setting",
    [
        {"n_components": -1},
        {"n_components": 1.5},
        {"n_components": True},
        {"n_components": "all"},
        {"svd_solver": "eig"},
        {"tol": -1},
        {"max_passes": 0},
        {"whiten": "yes"},
        {"missing": "drop"},
        {"random_state": "seed"},
        {"memory_limit": "lots"},
    ],
)
def test_a_bad_setting_is_named(setting):
    ((name, value),) = setting.items()
    with pytest.raises(ValueError, match=value if name == "memory_limit" else name):
        PCA(**setting).fit(signal(10, 3))


def test_progress_counts_every_byte(held, small_bands, tmp_path):
    x, reports = signal(700, 10), []
    with pca_dask.progress(reports.append):
        PCA(2, svd_solver="tsqr").fit(held(x))
    done = [report.done_bytes for report in reports]
    assert done == sorted(done) and len(set(done)) > 3
    assert (done[0], done[-2], reports[-1].total_bytes) == (0, x.nbytes, x.nbytes)
    assert reports[-1].finished


def test_the_default_progress_is_a_bar(capsys):
    with pca_dask.progress():
        PCA(2).fit(signal(700, 10))
    assert "100%" in capsys.readouterr().err


def test_blas_threads_are_restored(store, small_bands):
    before = threadpoolctl.threadpool_info()
    PCA(2).fit_transform(store(signal(700, 10))).compute()
    assert threadpoolctl.threadpool_info() == before
