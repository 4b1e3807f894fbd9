"""Krylov must stop only when it is right, and say how right."""

import warnings

import dask.array as da
import numpy as np
import pytest
from oracle import assert_exact, centred, signal, true_errors, with_spectrum
from scipy import sparse

from pca_dask import PCA, ConvergenceWarning
from pca_dask.fitting import search
from pca_dask.solvers import survey
from pca_dask.solvers.krylov import iteration, sizes
from pca_dask.solvers.krylov.basis import Basis

pytestmark = pytest.mark.usefixtures("small_bands", "float32_always")
RANK = 300
INDEX = np.arange(RANK)
SPECTRA = {
    "flat": 1 - INDEX / 1000,
    "slow": (INDEX + 1.0) ** -0.2,
    "clustered": np.where(INDEX < 25, 3 - INDEX * 1e-4, 1 - INDEX / 400),
    "repeated": np.repeat([4.0, 2, 1, 0.5], [11, 20, 100, 169]),
    "steep": 0.3**INDEX,
    "rank-deficient": np.where(INDEX < 7, 8.0 - INDEX, 0),
}


def lazy(x):
    return da.from_array(x, (len(x) // 8, -1))


@pytest.mark.parametrize("k", [5, 13])
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_the_narrow_blocks_of_wide_sparse_input(spectrum, k, krylov_alone, monkeypatch):
    monkeypatch.setattr(sizes, "_LONG_VECTOR", 0)
    x = with_spectrum(320, 400, SPECTRA[spectrum], seed=k)
    pca = PCA(k).fit(sparse.csr_array(x))
    assert_exact(pca, x)
    assert true_errors(pca, centred(x)).max() <= 4 * pca.error_estimate_.max() + 1e-13


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("k", "tol"), [(1, 1e-6), (12, 1e-6), (12, 1e-3), (30, 1e-9)])
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_error_is_under_tol_and_not_understated(spectrum, k, tol, dtype, krylov_alone):
    x = with_spectrum(480, 700, SPECTRA[spectrum], seed=k).astype(dtype)
    pca = PCA(k, tol=tol).fit(lazy(x))
    assert pca.solver_ == "randomized"
    assert_exact(pca, x, tol=max(tol, 1e-6 * (spectrum in ("steep", "rank-deficient"))))
    errors = true_errors(pca, centred(x))
    assert errors.max() <= 4 * pca.error_estimate_.max() + 1e-13


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("n_hidden", [1, 14])
def test_directions_that_only_the_last_rows_have(n_hidden, standardize, krylov_alone):
    """The rest repeats exactly, so the sample's own vectors look converged at once."""
    x = np.zeros((1600, 500))
    x[:1536, :200] = np.tile(with_spectrum(32, 200, np.linspace(2, 1, 20)), (48, 1))
    hidden = np.kron(np.eye(n_hidden), [[1, 1], [-1, -1]]) * 6.7
    x[-len(hidden) :, -len(hidden) :] = hidden
    assert_exact(PCA(16, standardize=standardize).fit(lazy(x)), x)


def with_hidden(seen, hidden, d=130):
    """Two sets of singular values. The hidden ones have the last rows and columns to themselves."""
    x = np.zeros((2000, 2 * d))
    x[:-220, :d] = with_spectrum(1780, d, seen)
    x[-220:, d:] = with_spectrum(220, d, hidden, seed=1)
    return x


@pytest.mark.parametrize("k", [1, 8, 20])
@pytest.mark.parametrize(
    "cluster",
    [1 - INDEX[:30] * 3e-6, 1 - INDEX[:90] * 1e-5, np.r_[1 + 3e-6, np.ones(120)]],
    ids=["tight", "wider than the block", "one just above equals"],
)
def test_mixtures_of_a_hidden_cluster_do_not_pass_for_its_members(cluster, k, krylov_alone):
    x = with_hidden(np.linspace(0.01, 0.001, 120), cluster)
    assert_exact(PCA(k).fit(lazy(x)), x)


def test_the_estimate_counts_hidden_values_that_are_not_wanted(krylov_alone):
    x = with_hidden(np.linspace(0.01, 0.001, 120), np.r_[1, np.linspace(0.1, 0.09, 120)])
    x[:-220, 130:] = np.outer(x[:-220, 0], x[-1, 130:])
    pca = PCA(1).fit(lazy(x))
    assert true_errors(pca, centred(x))[0] <= 3 * pca.error_estimate_[0] + 1e-13


@pytest.mark.parametrize("unit", [1e-9, 1e-3, 1e6])
def test_standardised_columns_that_the_sample_lacks_in_other_units(unit, krylov_alone):
    x = with_hidden(np.r_[5, 4, 3, np.linspace(0.1, 0.05, 120)], [unit])
    assert_exact(PCA(2, standardize=True).fit(lazy(x)), x)


@pytest.mark.parametrize("seed", range(12))
def test_a_start_rescaled_to_the_true_deviations_stays_orthonormal(seed, krylov_alone):
    x = signal(12, 90, seed)  # two rows say little of the deviations
    pca = PCA(standardize=True, whiten=True).fit(da.from_array(x, (2, 45)))
    assert_exact(pca, x)
    assert not pca.transform(x)[:, -1].any()


def test_nothing_is_locked_ahead_of_copies_that_are_still_missing(krylov_alone):
    x = with_hidden(np.r_[0.5, 1e-6 * 0.9 ** INDEX[:80]], np.ones(12))
    assert_exact(PCA(16).fit(lazy(x)), x)


@pytest.mark.parametrize("noise", [0, 1e-6])
@pytest.mark.parametrize("standardize", [False, True])
def test_small_variances_of_sparse_rows_survive_centring(noise, standardize, krylov_alone):
    rng = np.random.default_rng(0)
    x = sparse.random_array((6, 300), density=0.3, rng=0, format="csr")[rng.integers(6, size=400)]
    x.data *= 1 + noise * rng.standard_normal(x.nnz)
    assert_exact(PCA(8, standardize=standardize).fit(x), x)
    weights = rng.integers(4, size=400)
    pca = PCA(8, standardize=standardize).fit(x, sample_weight=weights)
    assert_exact(pca, np.repeat(x.toarray(), weights, axis=0))


@pytest.mark.parametrize("seed", range(4))
def test_a_component_along_the_mean_of_full_sparse_columns(seed, krylov_alone, monkeypatch):
    monkeypatch.setattr(survey, "_is_enough", lambda *_: True)  # so that float32 is tried
    rng = np.random.default_rng(seed)
    x = 2.8 + rng.standard_normal((1500, 200)) + 0.4 * rng.standard_normal((1500, 1))
    x = sparse.csr_array(x.astype(np.float32))
    assert_exact(PCA(1).fit(x), x)


def test_one_hot_rows_sorted_by_class(krylov_alone):
    sizes = np.r_[np.full(400, 3), np.full(18, 10)]
    x = np.repeat(np.eye(len(sizes), dtype=np.float32), sizes, axis=0)
    assert_exact(PCA(20).fit(lazy(x)), x)


@pytest.mark.parametrize("seed", range(12))
def test_float32_rounding_does_not_spread_a_wide_tie_past_tol(seed, krylov_alone):
    rng = np.random.default_rng(seed)
    sizes = np.r_[np.full(400, 2), np.full(rng.integers(15, 50), rng.integers(5, 14))]
    x = np.repeat(np.eye(len(sizes), dtype=np.float32), sizes, axis=0)
    pca = PCA(int(rng.integers(10, 40))).fit(lazy(x))
    assert_exact(pca, x)
    assert true_errors(pca, centred(x)).max() <= 1.5 * pca.error_estimate_.max() + 1e-13


def test_late_passes_multiply_only_what_is_unfinished(krylov_alone, monkeypatch):
    widths, absorb = [], Basis.absorb
    monkeypatch.setattr(Basis, "absorb", lambda *a: widths.append(len(a[1])) or absorb(*a))
    x = with_spectrum(900, 1100, (INDEX + 1.0) ** -0.7)
    assert_exact(PCA(20).fit(lazy(x)), x)
    assert widths[-1] <= widths[0] / 2


def one_hot(n=4000, d=9000):
    """Rows of one class each, and the eigenvalues of their scatter, which tie in large groups."""
    classes = np.random.default_rng(0).integers(0, d, n)
    counts, copies = np.unique(np.bincount(classes), return_counts=True)
    # Centring moves one direction among the classes of each size, and leaves the others.
    sums = counts * np.sqrt(copies)
    moved = np.linalg.eigvalsh(np.diag(counts) - np.outer(sums, sums) / n)
    values = np.sort(np.r_[np.repeat(counts, copies - 1), moved])[::-1]
    return sparse.csr_array((np.ones(n), (np.arange(n), classes)), shape=(n, d)), values


@pytest.mark.parametrize("max_passes", range(3, 12))
def test_max_passes_never_hides_missing_copies(max_passes, krylov_alone):
    x, values = one_hot()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        pca = PCA(21, max_passes=max_passes).fit(x)
    error = np.abs(pca.singular_values_**2 / values[:21] - 1).max()
    assert error <= 4 * pca.error_estimate_.max() + 1e-13
    assert error < 1e-6 or [warning.category for warning in caught] == [ConvergenceWarning]


@pytest.mark.parametrize("k", [21, 29, 37])
def test_ties_need_few_passes_in_a_small_budget(k, krylov_alone):
    x, values = one_hot()
    pca = PCA(k, memory_limit="60MB").fit(x.astype(np.float32))
    assert pca.n_passes_ < 20
    np.testing.assert_allclose(pca.singular_values_**2, values[:k], rtol=1e-6)


def test_restarts_when_the_basis_is_full(krylov_alone, monkeypatch):
    monkeypatch.setattr(iteration, "basis_rows", lambda goal, *_: 4 * sizes.block_width(goal))
    x = with_spectrum(480, 700, SPECTRA["flat"])
    pca = PCA(5).fit(lazy(x))
    assert pca.n_passes_ > 6
    assert_exact(pca, x)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("fraction", [0.3, 0.8, 0.93])
def test_a_variance_fraction(fraction, standardize, krylov_alone):
    x = signal(400, 1200)
    x[200:] += with_spectrum(200, 1200, np.full(100, 60.0))  # more than the sample shows
    pca = PCA(fraction, standardize=standardize).fit(lazy(x))
    variances = np.linalg.svd(centred(x, standardize), compute_uv=False) ** 2
    assert pca.n_components_ == 1 + np.searchsorted(
        np.cumsum(variances), fraction * variances.sum()
    )
    assert_exact(pca, x)


def test_max_passes_stops_early_with_the_error_reached():
    x = with_spectrum(480, 1100, SPECTRA["slow"])
    with pytest.warns(ConvergenceWarning, match=r"max_passes=2 .* error of about \d"):
        pca = PCA(10, svd_solver="randomized", max_passes=2).fit(lazy(x))
    assert pca.n_passes_ == 2
    assert 1e-6 < true_errors(pca, centred(x)).max() < 4 * pca.error_estimate_.max()


def test_hands_a_flat_spectrum_to_an_exact_solver(monkeypatch):
    monkeypatch.setattr(search, "_PASSES_FOR_A_CHOSEN_KRYLOV", 1)
    x = np.random.default_rng(0).random((900, 600))
    pca = PCA(5, svd_solver="randomized").fit(lazy(x))
    assert pca.solver_ != "randomized"
    assert_exact(pca, x)


def test_tol_zero_means_to_rounding(krylov_alone):
    x = signal(400, 600)
    pca, exact = PCA(5, tol=0).fit(lazy(x)), np.linalg.svd(centred(x), full_matrices=False)
    np.testing.assert_allclose(pca.singular_values_, exact.S[:5], rtol=1e-12)
    np.testing.assert_allclose(np.abs(pca.components_), np.abs(exact.Vh[:5]), atol=1e-10)


def test_reruns_agree_and_the_peers_arguments_only_add_work():
    x = lazy(signal(400, 600))
    first, again = (PCA(5, svd_solver="randomized").fit(x) for _ in range(2))
    np.testing.assert_array_equal(first.components_, again.components_)
    fewer = PCA(5, svd_solver="randomized", iterated_power=0, n_oversamples=0).fit(x)
    more = PCA(5, svd_solver="randomized", iterated_power=7).fit(x)
    assert fewer.n_passes_ == first.n_passes_ < 7 <= more.n_passes_


@pytest.mark.parametrize("k", [1, 5, 10, 15, 20, 33])
def test_a_sample_with_fewer_directions_than_the_block(k, krylov_alone):
    x = sparse.random_array((1500, 1100), density=0.01, rng=1, format="csr")
    assert_exact(PCA(k).fit(x), x)


@pytest.mark.parametrize("d", [400, 1100])
@pytest.mark.parametrize("start", ["zero", "repeated", "faint", "other columns"])
def test_first_rows_that_say_nothing(start, d, krylov_alone):
    x = with_spectrum(1200, d, SPECTRA["slow"]).astype(np.float32)
    if start == "other columns":
        x[:600, 100:], x[600:, :100] = 0, 0
        x[:600] *= 1e-4
    else:
        x[:600] = {"zero": 0, "repeated": np.tile(x[:4], (150, 1)), "faint": x[:600] * 1e-9}[start]
    assert_exact(PCA(5).fit(lazy(x)), x)


def test_one_pass_allowed_on_wide_input_builds_no_huge_matrix():
    with pytest.warns(ConvergenceWarning):
        assert PCA(5, max_passes=1).fit(signal(100, 20_000)).solver_ == "randomized"
