"""The filters against scikit-learn and against searches that score each subset from scratch."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.feature_selection import SelectFwe, SelectKBest, f_classif, mutual_info_classif
from sklearn.metrics import mutual_info_score

from pca_dask import DataError, FeatureSelector

SEPARATION, INFORMATION = {"method": "class_separation"}, {"method": "mutual_information"}
CRITERIA = [SEPARATION, INFORMATION, INFORMATION | {"covariance": "per_class"}]
FILTERS = [SEPARATION, INFORMATION] + [
    criterion | {"search": search} for criterion in CRITERIA for search in ("forward", "backward")
]


def correlated(n=300, d=9, n_classes=3, seed=0):
    """Rows sorted by class, in classes of unequal size and spread."""
    rng = np.random.default_rng(seed)
    y = np.sort(np.concatenate([np.arange(n_classes), rng.binomial(n_classes - 1, 0.4, n)])[:n])
    x = rng.normal(size=(n, d)) * rng.uniform(0.7, 1.4, (n_classes, d))[y]
    return x @ rng.normal(size=(d, d)) + rng.normal(size=(n_classes, d))[y], y


def planted(n=2000, d=30, columns=(3, 11, 28), seed=0):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(n, d)), np.sort(rng.integers(3, size=n))
    x[:, columns] += 0.7 * np.eye(3)[y]
    return x, y


def subset_score(x, y, method, covariance="pooled"):
    classes = [x[y == label] for label in np.unique(y)]
    within = [(rows - rows.mean(axis=0)).T @ (rows - rows.mean(axis=0)) for rows in classes]
    total = (x - x.mean(axis=0)).T @ (x - x.mean(axis=0))
    if method == "class_separation":
        return np.trace(np.linalg.solve(sum(within), total - sum(within)))

    def entropy(matrix):
        return stats.multivariate_normal(cov=matrix).entropy()

    if covariance == "pooled":
        return entropy(total) - entropy(sum(within))
    sizes = [len(rows) + 1 for rows in classes]
    each = [entropy((w + total / len(x)) / size) for w, size in zip(within, sizes, strict=True)]
    return entropy(total / len(x)) - np.average(each, weights=sizes)


def brute_force(x, y, count, search, **criterion):
    everything = set(range(x.shape[1]))
    subset, steps, scores = set() if search == "forward" else everything, [], []
    while len(subset) != count:
        score, best = max(
            (subset_score(x[:, sorted(subset ^ {j})], y, **criterion), j)
            for j in everything - set(steps)
        )
        subset = subset ^ {best}
        steps.append(best)
        scores.append(score)
    return sorted(subset), steps, scores


def test_separation_is_the_f_statistic(held, small_bands):
    x, y = correlated(n_classes=20)
    selector = FeatureSelector(4, **SEPARATION).fit(held(x), y)
    assert_allclose(selector.scores_ * (300 - 20) / 19, f_classif(x, y)[0], rtol=1e-11)
    assert_array_equal(selector.support_, SelectKBest(k=4).fit(x, y).get_support())
    assert (selector.n_passes_, selector.stop_reason_) == (1, "n_features")


def test_separation_stops_where_the_family_wise_test_does():
    x, y = planted(300, 60)
    x[:, 30:] += np.linspace(0, 0.5, 30) * y[:, None]
    selector = FeatureSelector(**SEPARATION).fit(x, y)
    assert_array_equal(selector.support_, SelectFwe().fit(x, y).get_support())


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("d", [7, 150])
def test_information_of_discrete_features_is_scikit_learns(kind, d, small_bands):
    x, y = correlated(d=d)
    x = np.clip(np.rint(x / x.std(axis=0) * 3), -7, 8)
    expected = mutual_info_classif(x, y, discrete_features=True)
    assert_allclose(FeatureSelector().fit(kind(x), y).scores_, expected, rtol=1e-12)


@pytest.mark.parametrize("n_bins", [2, 10, 256])
def test_continuous_features_get_bins_of_equal_frequency(n_bins, held, small_bands):
    x, y = correlated(1000)
    bins = (2 * stats.rankdata(x, axis=0).astype(int) - 1) * n_bins // 2000
    expected = [mutual_info_score(column, y) for column in bins.T]
    assert_allclose(FeatureSelector(n_bins=n_bins).fit(held(x), y).scores_, expected, rtol=1e-12)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_bins_survive_sorted_rows_outliers_ties_and_rare_values(kind, small_bands):
    n, rng = 40_000, np.random.default_rng(0)
    y = np.arange(n) * 8 // n % 2
    drift = np.arange(n, dtype=float)
    outliers = np.where(rng.random(n) < 0.01, 1e300, drift)
    stripes = np.where(rng.random(n) < 0.9, 0, 1 + drift)  # nearly all zero
    rare = np.zeros(n)
    rare[[6000, 6001, 6002]] = 1
    x = np.column_stack([drift, outliers, stripes, rare, -rare, np.full(n, 0.1)])
    scores = FeatureSelector().fit(kind(x), y).scores_
    bins = (stats.rankdata(x[:, :2], "min", axis=0) - 1) * 16 // n  # placed by all of the rows
    assert_allclose(scores[:2], [mutual_info_score(column, y) for column in bins.T], rtol=0.05)
    assert scores[2] > 0.04 * np.log(2)  # of the 0.1 that there is; one bin would find none
    assert_allclose(scores[3:5], mutual_info_score(rare, y))
    assert scores[5] == 0


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("search", ["forward", "backward"])
def test_searches_match_brute_force(criterion, search, held, small_bands):
    x, y = correlated()
    selector = FeatureSelector(4, search=search, **criterion).fit(held(x), y)
    subset, steps, scores = brute_force(x, y, 4, search, **criterion)
    assert list(selector.get_support(indices=True)) == subset
    assert list(selector.steps_) == steps
    assert_allclose(selector.step_scores_, scores, rtol=1e-8)
    assert selector.n_passes_ == 1


@given(
    st.sampled_from(FILTERS),
    st.integers(2, 40),
    st.integers(1, 5),
    st.booleans(),
    st.integers(0, 99),
)
def test_any_chunking_dense_or_sparse(options, rows, columns, is_sparse, seed):
    x, y = correlated(40, 5, seed=seed)
    x[np.random.default_rng(seed).random(x.shape) < np.linspace(0, 0.7, 5)] = 0
    lazy = da.from_array(x, (rows, columns))
    lazy = lazy.map_blocks(sparse.csr_array) if is_sparse else lazy
    with pytest.MonkeyPatch.context() as patch:
        whole = FeatureSelector(2, **options).fit(x, y)
        patch.setattr("pca_dask.planning.lanes._wanted_step", lambda *_: rows)
        chunked = FeatureSelector(2, **options).fit(lazy, da.from_array(y, 7))
    assert_array_equal(chunked.steps_, whole.steps_)
    assert_allclose(chunked.step_scores_, whole.step_scores_, rtol=1e-9)


@pytest.mark.parametrize("options", FILTERS)
@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_units_and_large_means_change_nothing(options, kind, small_bands):
    x, y = correlated()
    x = np.rint(x * 1024)
    moved = (x + 1e12) * 2.0 ** np.linspace(-200, 200, 9)
    plain, far = (FeatureSelector(4, **options).fit(kind(each), y) for each in (x, moved))
    assert_array_equal(far.steps_, plain.steps_)
    assert_allclose(far.step_scores_, plain.step_scores_, rtol=1e-10)


@pytest.mark.parametrize("options", FILTERS)
def test_stopping_rules(options):
    x, y = planted()

    def outcome(*count, **rules):
        fitted = FeatureSelector(*count, **options, **rules).fit(x, y)
        return int(fitted.support_.sum()), fitted.stop_reason_

    assert list(FeatureSelector(**options).fit(x, y).get_support(indices=True)) == [3, 11, 28]
    assert outcome() == outcome(min_gain=0.03) == (3, "no_gain")
    assert outcome(30) == (30, "n_features")
    assert outcome(min_gain=0)[0] == 30
    if options.get("search") == "backward":
        assert outcome(max_iter=2) == (28, "max_iter")
        assert outcome(1, min_gain=0.03) == (3, "no_gain")
        assert outcome(min_gain=9) == (1, "exhausted")
    else:
        assert outcome(max_iter=2) == (2, "max_iter")
        assert outcome(9, min_gain=0.03) == (3, "no_gain")
        assert outcome(min_gain=9) == (1, "no_gain")


@pytest.mark.parametrize("options", FILTERS[2:])
def test_subsets_pass_over_copies_sums_and_constants(options):
    x, y = planted(d=6, columns=(0, 1, 2))
    x[:, 3], x[:, 4], x[:, 5] = 2 * x[:, 0], x[:, 1] - x[:, 2], 0.1
    selector = FeatureSelector(**options).fit(x, y)
    assert np.linalg.matrix_rank(x[:, selector.support_]) == selector.support_.sum() == 3
    criterion = {key: value for key, value in options.items() if key != "search"}
    for fitted in (selector, FeatureSelector(5, **options).fit(x, y)):
        assert_allclose(fitted.step_scores_[-1], subset_score(x[:, :3], y, **criterion))


@pytest.mark.parametrize("options", FILTERS)
def test_a_feature_that_is_the_label_wins_and_constants_score_nothing(options):
    x, y = planted()
    x[:, 7] = y
    assert list(FeatureSelector(1, **options).fit(x, y).get_support(indices=True)) == [7]
    flat = FeatureSelector(**options).fit(np.full((2000, 3), 0.1), y)
    assert flat.support_.sum() == 1
    assert not flat.step_scores_.any()


def test_only_covariances_by_class_see_a_difference_in_spread():
    x, y = planted(d=8, columns=(0, 1, 2))
    x[:, 5] *= 1 + y
    found = [FeatureSelector(search="forward", **each).fit(x, y).support_[5] for each in CRITERIA]
    assert found == [False, False, True]


@pytest.mark.parametrize("options", FILTERS[:1] + FILTERS[2:4])
@pytest.mark.parametrize("unit", [1e-170, 1e160])
def test_squares_out_of_range_are_refused(options, unit):
    x, y = correlated()
    x[:, 2] *= unit
    with pytest.raises(DataError, match=r"column 2 .* Rescale"):
        FeatureSelector(**options).fit(x, y)


def test_too_few_rows_for_all_features():
    x, y = correlated(20, 30)
    with pytest.raises(DataError, match=r"needs 33 rows.*search='forward'"):
        FeatureSelector(search="backward").fit(x, y)
    for criterion in CRITERIA:
        selector = FeatureSelector(25, search="forward", **criterion).fit(x, y)
        assert selector.support_.sum() == 25
        assert np.isfinite(selector.step_scores_).all()
