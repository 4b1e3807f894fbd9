import dask.array as da
import numpy as np
import pytest
import sklearn.decomposition
from hypothesis import given
from hypothesis import strategies as st
from oracle import assert_exact, centred, signal, true_errors
from scipy import sparse
from test_numbers import HARD

import pca_dask
from pca_dask import CCIPCA, PCA, BudgetError, DataError, IncrementalPCA
from pca_dask.fitting.teachers import incremental
from pca_dask.solvers import tally


@pytest.fixture
def every_part(monkeypatch):
    """Send test-sized batches to the scatter matrix and the R factor too."""
    monkeypatch.setattr(incremental, "_WORTH_SQUARING", 0)
    for module in incremental, tally:
        monkeypatch.setattr(module, "recent_rows", lambda n_features: 12)


def fed(model, batches):
    for batch in batches:
        model.partial_fit(batch)
    return model


@given(
    edges=st.sets(st.integers(1, 199), max_size=10),
    order=st.randoms(),
    k=st.sampled_from([3, 0.9, None]),
    standardize=st.booleans(),
)
def test_any_split_order_and_merge_gives_pcas_result(every_part, edges, order, k, standardize):
    x = signal(200, 9) * np.logspace(0, 2, 9) + np.arange(200)[:, None] + 1e7
    batches = np.split(x, sorted(edges))
    order.shuffle(batches)
    n_sites = order.randint(1, len(batches))
    pool = [
        fed(IncrementalPCA(k, standardize=standardize), batches[i::n_sites]) for i in range(n_sites)
    ]
    while len(pool) > 1:
        order.shuffle(pool)
        pool.append(pool.pop().merge(pool.pop()))
    (model,), expected = pool, PCA(k, standardize=standardize).fit(x)
    assert (model.solver_, model.n_samples_seen_) == ("exact", 200)
    assert_exact(model, x)
    np.testing.assert_allclose(model.transform(x), expected.transform(x), rtol=1e-6, atol=1e-6)
    assert model.noise_variance_ == pytest.approx(expected.noise_variance_)


@pytest.mark.parametrize("n_batches", [1, 7, 60])
@pytest.mark.parametrize("case", HARD)
def test_hard_numbers(case, n_batches, every_part):
    make, k = HARD[case]
    x = make()
    assert_exact(fed(IncrementalPCA(k), np.array_split(x, min(n_batches, len(x)))), x)


def test_many_features_and_later_batches_that_dwarf_the_first():
    x = signal(6000, 210)
    model = fed(IncrementalPCA(5), np.split(x[:5000], [2500]))
    assert model._stream.tally.scatter is not None
    assert_exact(model, x[:5000])
    x[5000:, 0] *= 1e8
    assert_exact(model.partial_fit(x[5000:]), x)


@pytest.mark.parametrize("later", [1, 1e4])
def test_float32_batches_stay_in_float32_while_that_is_safe(later, every_part):
    x = signal(60_000, 64, dtype=np.float32)
    model = fed(IncrementalPCA(4), np.split(x[:40_000], 4))
    assert model._stream.tally.scatter.slip.any()
    x[40_000:, :8] += later * x[40_000:, :1]
    assert_exact(fed(model, np.split(x[40_000:], 2)), x)


@pytest.mark.parametrize("gap", [0, 1e6, 1e8])
def test_a_merge_of_parts_with_distant_means(gap, every_part):
    a, b = signal(800, 30), signal(300, 30, seed=1) + gap
    assert_exact(IncrementalPCA(5).fit(a).merge(IncrementalPCA(5).fit(b)), np.vstack([a, b]))


def test_batches_with_whole_fractional_and_zero_weights():
    x, weights, model = signal(75, 5), np.repeat([3, 0, 0.5], 25), IncrementalPCA(2)
    for rows in np.split(np.arange(75), 3):
        model.partial_fit(x[rows], sample_weight=weights[rows])
    expected = np.linalg.eigvalsh(np.cov(x.T, aweights=weights))[:-3:-1]
    np.testing.assert_allclose(model.explained_variance_, expected)


def test_matches_scikit_learns_attributes(held):
    x = signal(101, 6)
    theirs = sklearn.decomposition.IncrementalPCA(6, batch_size=10).fit(x)
    ours = IncrementalPCA(6, batch_size=10).fit(held(x))
    for name in (
        "components_",
        "explained_variance_",
        "mean_",
        "var_",
        "n_samples_seen_",
        "batch_size_",
    ):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10)


@pytest.mark.parametrize("kind", [IncrementalPCA, CCIPCA])
def test_one_row_is_enough_to_start(kind):
    x = signal(5, 6)
    model = kind(2, whiten=True).partial_fit(x[:1])
    assert model.components_.shape == (2, 6) and not model.explained_variance_.any()
    assert not model.transform(x).any()
    np.testing.assert_allclose(
        fed(model, np.split(x[1:], 4)).explained_variance_, PCA(2).fit(x).explained_variance_
    )


@pytest.mark.parametrize("standardize", [False, True])
def test_past_the_budget_the_error_is_bounded(standardize, held):
    x = signal(900, 1500)
    options = {"memory_limit": "100MB", "standardize": standardize}
    first = fed(IncrementalPCA(5, **options), [held(x[:400]), sparse.csr_array(x[400:500])])
    exact = IncrementalPCA(5, standardize=standardize).fit(x[500:])
    model = first.merge(exact)
    assert (first.solver_, exact.solver_, model.solver_) == ("low_rank", "exact", "low_rank")
    errors = true_errors(model, centred(x, standardize))
    assert (errors <= model.error_estimate_).all()
    assert errors.max() < 1e-3 and model.error_estimate_.max() < 0.1
    with pytest.raises(BudgetError, match="n_components as a count"):
        IncrementalPCA(**options).fit(x)


@pytest.mark.parametrize("kind", [IncrementalPCA, CCIPCA])
@pytest.mark.parametrize("whole", [True, False])
def test_weights_and_empty_features_carry_over_batches(kind, whole, every_part):
    x, rng = signal(90, 7), np.random.default_rng(0)
    x[:, 2] = np.nan
    weights = rng.integers(0, 4, 90) * (1 if whole else 0.37) * np.repeat([1, 100, 1], 30)
    options = {"feature_weights": np.arange(1, 8), "standardize": True}
    model, expected = kind(3, **options), PCA(3, **options).fit(x, sample_weight=weights)
    for rows in np.s_[:5], np.s_[5:30], np.s_[30:]:
        model.partial_fit(x[rows], sample_weight=weights[rows])
    np.testing.assert_allclose(model.explained_variance_, expected.explained_variance_)
    np.testing.assert_allclose(model.transform(x), expected.transform(x), atol=1e-8)


@pytest.mark.parametrize("kind", [IncrementalPCA, CCIPCA])
def test_a_refused_batch_changes_nothing(kind, held):
    x, bad = signal(3000, 8), signal(3000, 8)
    bad[2990, 3] = np.nan
    model, untouched = kind(2).partial_fit(x[:50]), kind(2).partial_fit(x[:50])
    for batch, message in (
        (bad, "row 2990, column 3"),
        (x[:, :7], "7 features"),
        (x[:0], "0 sample"),
    ):
        with pytest.raises(DataError, match=message):
            model.partial_fit(held(batch) if len(batch) else batch)
    with pytest.raises(ValueError, match="n_components has changed from 2 to 3"):
        model.set_params(n_components=3).partial_fit(x)
    model.set_params(n_components=2)
    np.testing.assert_array_equal(
        model.partial_fit(x).components_, untouched.partial_fit(x).components_
    )


def test_partial_fit_does_not_decompose(monkeypatch):
    monkeypatch.setattr(tally.Tally, "decompose", lambda *_: pytest.fail("decomposed"))
    model = fed(IncrementalPCA(2), np.split(signal(100, 8), 10))
    assert (model.n_samples_seen_, model.n_features_in_) == (100, 8)


@pytest.mark.parametrize(
    "make",
    [
        lambda: IncrementalPCA(3),
        lambda: IncrementalPCA(3, memory_limit="20MB"),
        lambda: CCIPCA(3, amnesic=1.0),
    ],
)
def test_a_loaded_model_goes_on_learning(make, tmp_path, every_part):
    x = signal(400, 500)
    model = fed(make(), [x[:200], x[200:203]])
    model.save(tmp_path / "m.zarr")
    loaded = pca_dask.load(tmp_path / "m.zarr")
    np.testing.assert_array_equal(loaded.components_, model.components_)
    np.testing.assert_allclose(
        loaded.partial_fit(x[203:]).components_, model.partial_fit(x[203:]).components_, atol=1e-10
    )


def test_merges_that_would_be_wrong_are_refused(tmp_path, store):
    x, path = signal(60, 5), store(signal(60, 5, seed=1))
    a, b = IncrementalPCA(2).fit(x), IncrementalPCA(2).fit(path)
    a.save(tmp_path / "a.zarr")
    for other in pca_dask.load(tmp_path / "a.zarr").partial_fit(x), IncrementalPCA(2).fit(path):
        with pytest.raises(ValueError, match="count twice"):
            a.merge(b).merge(other)
    with pytest.raises(ValueError, match="standardize"):
        a.merge(IncrementalPCA(2, standardize=True).fit(x))
    with pytest.raises(ValueError, match="4 features"):
        a.merge(IncrementalPCA(2).fit(x[:, :4]))
    with pytest.raises(TypeError, match="PCA"):
        a.merge(PCA(2).fit(x))
    assert a.n_samples_ == 60


def test_update_and_merge_commands(cli, store):
    x = signal(300, 8)
    a, b, c = (store(part) for part in np.split(x, 3))
    assert cli("update", "ab.zarr", a, "-k", 3, "--standardize")[0] == 0
    assert (
        cli("update", "ab.zarr", b)[0]
        == cli("update", "c.zarr", c, "-k", 3, "--standardize")[0]
        == 0
    )
    assert "3 components of 300 x 8" in cli("merge", "ab.zarr", "c.zarr", "-o", "all.zarr")[1]
    assert_exact(pca_dask.load("all.zarr"), x)
    cli("fit", a, "--model", "plain.zarr")
    for arguments, message in [
        (("update", "ab.zarr", a), "count twice"),
        (("update", "ab.zarr", c, "-k", 4), "n_components=3"),
        (("update", "plain.zarr", c), "is a PCA model"),
        (
            ("merge", "all.zarr", "c.zarr", "-o", "twice.zarr"),
            "c.zarr: The models have rows in common",
        ),
    ]:
        status, _, err = cli(*arguments)
        assert status == 1 and message in err
    assert pca_dask.load("ab.zarr").n_samples_ == 200


def test_a_lazy_batch_does_not_list_a_large_store(store, monkeypatch):
    x = signal(2400, 4)
    lazy = da.from_zarr(store(x, (2, 4)))
    monkeypatch.setattr("pca_dask.readers.zarr_array.take_census", None)
    assert_exact(IncrementalPCA(2).partial_fit(lazy[:40]).partial_fit(lazy[40:90]), x[:90])
