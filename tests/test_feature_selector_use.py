"""Labels, the wrapper, transforms, refusals, and the selector's place in scikit-learn."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import StratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator
from test_feature_selector import FILTERS, correlated, planted

from pca_dask import PCA, BudgetError, DataError, FeatureSelector, Tfidf
from pca_dask.readers.labels import read_labels
from pca_dask.solvers.filters import sample

WRAPPER = {"method": "wrapper", "estimator": GaussianNB(), "cv": 2}
NAMES = np.array(["art", "music", "sport"])


def lazy_series(y):
    import dask.dataframe as dd

    return dd.from_pandas(pd.Series(y), npartitions=4)


@pytest.mark.parametrize(
    "form",
    [
        list,
        pd.Series,
        pd.Categorical,
        pd.Index,
        pd.DataFrame,
        lambda y: pd.Series(y, index=np.arange(300)[::-1]),
        lazy_series,
        lambda y: lazy_series(y).astype("category"),
        lambda y: y.astype("T"),
        lambda y: y[:, None],
        lambda y: da.from_array(y, 41),
        lambda y: da.from_array(y.astype(object), ((0, 100, 200),)),
        lambda y: zarr.array(y.astype("T"), chunks=(50,)),
    ],
)
def test_sorted_string_labels_in_any_form(form, monkeypatch):
    monkeypatch.setattr("pca_dask.readers.labels.RUN", 32)
    x, y = correlated()
    selector = FeatureSelector().fit(x, form(NAMES[2 - y]))
    assert list(selector.classes_) == list(NAMES)
    assert_allclose(selector.scores_, FeatureSelector().fit(x, y).scores_)


def test_labels_from_a_store_and_after_a_filter(store):
    x, y = correlated()
    assert_array_equal(
        FeatureSelector().fit(x, store(y)).scores_, FeatureSelector().fit(x, y).scores_
    )
    lazy_x, lazy_y = da.from_array(x, (50, -1)), da.from_array(y, 50)
    selector = FeatureSelector().fit(lazy_x[lazy_y > 0], lazy_y[lazy_y > 0])
    assert_array_equal(selector.scores_, FeatureSelector().fit(x[y > 0], y[y > 0]).scores_)


def test_more_classes_than_a_byte_holds():
    y = np.random.default_rng(0).permutation(np.arange(100_000) // 250)
    labels = read_labels(da.from_array(np.sort(y), 30_000), len(y))
    assert_array_equal(labels.codes, np.sort(y))
    with pytest.raises(DataError, match="over 65,536 classes"):
        read_labels(np.arange(100_000), 100_000)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y"),
        ([0, 1, 0], "3 labels, and X has 4 rows"),
        (da.arange(9)[da.arange(9) > 3], "5 labels, and X has 4 rows"),
        (["a"] * 4, "only 1 class, 'a'"),
        ([0, 1, np.nan, 1], "NaN"),
        (["a", "b", np.nan, "a"], "NaN"),
        (["a", "b", None, "a"], "None"),
        (pd.Series(["a", "b", None, "a"], dtype="string"), "None"),
        (pd.Series([0, 1, None, 1], dtype="Int64"), "NaN"),
        (np.ma.masked_equal([0, 1, 2, 1], 2), "masked"),
        (np.array(["a", 1, 1, "a"], object), "mixes strings and numbers"),
        ([0.5, 1, 2, 3], "continuous"),
        (np.eye(4), r"shape is \(4, 4\)"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(DataError, match=message):
        FeatureSelector().fit(np.eye(4), y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_features_to_select": 10}, "input has 9 feature"),
        ({"n_features_to_select": 0.5}, "whole number"),
        ({"method": "chi2"}, "method must be"),
        ({"method": "wrapper"}, "needs a classifier"),
        ({"estimator": GaussianNB()}, "no other method takes"),
        ({"covariance": "per_class"}, "search='forward'"),
        ({"n_bins": 257}, "at most 256"),
        ({"min_gain": -1}, "min_gain must be"),
        (WRAPPER | {"search": "rank"}, "search must be"),
        (WRAPPER | {"max_samples": 5}, "Raise max_samples"),
    ],
)
def test_bad_settings(options, message):
    with pytest.raises(ValueError, match=message):
        FeatureSelector(**options).fit(*correlated())


@pytest.mark.parametrize("options", [*FILTERS[:3], FILTERS[-1], WRAPPER | {"max_samples": 9}])
def test_a_late_nan_is_located(options, held, small_bands):
    x, y = correlated()
    x[288, 5] = np.nan
    for bad in (held(x), sparse.csr_array(x)):
        with pytest.raises(DataError, match=r"NaN.* row 288, column 5"):
            FeatureSelector(**options).fit(bad, y)


@pytest.mark.parametrize("options", [*FILTERS[:3], WRAPPER])
def test_what_cannot_fit_is_refused_before_any_read(options):
    unreadable = da.zeros((1000, 10**6), chunks=(1, -1)).map_blocks(
        pytest.fail, dtype=float, meta=np.eye(0)
    )
    with pytest.raises(BudgetError, match=r"needs .* the limit is 100 MB"):
        FeatureSelector(memory_limit="100MB", **options).fit(unreadable, np.arange(1000) % 2)


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_the_wrapper_is_scikit_learns_search(direction, store):
    x, y = correlated(d=6)
    folds = StratifiedKFold(2, shuffle=True, random_state=0)
    peer = SequentialFeatureSelector(
        GaussianNB(), n_features_to_select=3, direction=direction, cv=folds
    )
    selector = FeatureSelector(3, search=direction, **WRAPPER).fit(store(x), NAMES[y])
    assert_array_equal(selector.support_, peer.fit(x, y).get_support())


@pytest.mark.parametrize(
    ("search", "rules", "size", "reason"),
    [
        ("forward", {}, 2, "no_gain"),
        ("forward", {"max_iter": 1}, 1, "max_iter"),
        ("forward", {"n_features_to_select": 3, "min_gain": 0.01}, 2, "no_gain"),
        ("forward", {"n_features_to_select": 4}, 4, "n_features"),
        ("backward", {}, 2, "no_gain"),
        ("backward", {"max_iter": 1}, 3, "max_iter"),
        ("backward", {"n_features_to_select": 3, "min_gain": 0.01}, 3, "n_features"),
    ],
)
def test_the_wrappers_stopping_rules(search, rules, size, reason):
    x = np.random.default_rng(0).integers(2, size=(20_000, 4))
    x = x[np.argsort(y := 2 * x[:, 1] + x[:, 3])]
    options = WRAPPER | {"estimator": DecisionTreeClassifier(random_state=0), "max_samples": 200}
    selector = FeatureSelector(search=search, **options, **rules).fit(
        sparse.csr_array(x), np.sort(y)
    )
    assert (selector.support_.sum(), selector.stop_reason_) == (size, reason)
    assert selector.support_[[1, 3]].sum() == min(size, 2)
    if not rules:  # where every feature helps, all are kept
        assert selector.fit(x[:, [1, 3]], np.sort(y)).support_.all()


@given(st.lists(st.integers(1, 400), min_size=2, max_size=5), st.integers(25, 300), st.booleans())
def test_the_sample_is_bounded_and_covers_rows_and_classes(counts, size, shuffled):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(len(counts)), counts)
    y = rng.permutation(y) if shuffled else y
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sample, "RUN", 37)
        rows = sample.stratified_rows(read_labels(y, len(y)), size, 5, rng)
    assert min(size - len(counts), len(y)) <= len(rows) <= size
    assert (np.diff(rows) > 0).all()
    for label, count in enumerate(counts):
        ranks = np.flatnonzero(np.isin(np.flatnonzero(y == label), rows))
        assert len(ranks) >= min(count, 5)
        assert np.diff([-1, *ranks, count]).max() <= 2 * np.ceil(count / len(ranks))


def test_transform_keeps_type_form_and_laziness(held, small_bands):
    x, y = planted()
    x = np.rint(4 * x).astype(np.int16)
    selector, kept = FeatureSelector(3).fit(x, y), x[:, [3, 11, 28]]
    result = selector.transform(given := held(x))
    assert isinstance(result, np.ndarray if given is x else da.Array)
    assert_array_equal(np.asarray(result), kept, strict=True)
    assert_array_equal(selector.transform(sparse.csc_array(x)).toarray(), kept, strict=True)
    lazy = selector.transform(da.from_array(x, (300, 7)).map_blocks(sparse.csr_array))
    assert_array_equal(lazy.compute().toarray(), kept)
    assert_allclose(
        PCA(2).fit(lazy).singular_values_,
        np.linalg.svd(kept - kept.mean(axis=0), compute_uv=False)[:2],
    )
    with pytest.raises(DataError, match="29 features, but FeatureSelector is expecting 30"):
        selector.transform(held(x[:, 1:]))


@pytest.mark.parametrize("options", [{}, FILTERS[2], WRAPPER | {"max_iter": 1}])
def test_scikit_learn_conventions(options):
    check_estimator(FeatureSelector(**options), on_skip=None)


def test_names_pickles_and_pipelines():
    x, y = planted()
    pipeline = make_pipeline(FeatureSelector(9), FeatureSelector(search="forward"))
    pipeline = pickle.loads(pickle.dumps(clone(pipeline).set_output(transform="pandas").fit(x, y)))
    assert list(pipeline.get_feature_names_out()) == ["x3", "x11", "x28"]
    assert_array_equal(pipeline.transform(x).to_numpy(), x[:, [3, 11, 28]])


def test_named_columns_and_row_labels_carry_through():
    x, y = planted(d=4, columns=(0, 1, 3))
    table = pd.DataFrame(np.exp(x), index=np.arange(2000)[::-1], columns=list("abcd"))
    pipeline = make_pipeline(Tfidf(norm=None), FeatureSelector(3)).set_output(transform="pandas")
    table[table < 0.3] = 0
    result = pipeline.fit_transform(table, y)
    assert list(result.columns) == list(pipeline.get_feature_names_out()) == ["a", "b", "d"]
    assert result.index.equals(table.index)
    with pytest.raises(DataError, match="same order"):
        pipeline[1].transform(table[list("dcba")])
    assert not hasattr(pipeline[1].fit(x, y), "feature_names_in_")


@pytest.mark.parametrize("options", FILTERS[:3])
def test_planted_features_in_a_store_larger_than_the_limit(options, large_store):
    tracemalloc.start()
    try:
        selector = FeatureSelector(memory_limit="110MB", **options).fit(*large_store)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert list(selector.get_support(indices=True)) == [3, 500, 999]
    assert peak < 110e6


@pytest.fixture(scope="module")
def large_store(tmp_path_factory):
    """128 MB, with rows sorted by class."""
    path, rng = tmp_path_factory.mktemp("large") / "x.zarr", np.random.default_rng(0)
    y = np.arange(32_000) * 3 // 32_000
    array = zarr.create_array(
        path, shape=(32_000, 1000), chunks=(1000, 1000), dtype="f4", compressors=None
    )
    for start in range(0, 32_000, 1000):
        block = rng.random((1000, 1000), np.float32)
        block[:, [3, 500, 999]] += 0.1 * np.eye(3)[y[start : start + 1000]]
        array[start : start + 1000] = block
    return path, y


def test_on_a_cluster(store, small_bands):
    x, y = planted(600, 8, (1, 4, 6))
    x = np.maximum(x, 0)
    settings = [*FILTERS[:3], FILTERS[-1], WRAPPER]
    weighted = Tfidf().fit_transform(x)
    expected = [FeatureSelector(2, **each).fit_transform(weighted, y) for each in settings]
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(dashboard_address=None, **options) as cluster, Client(cluster):
        for lazy in (store(x), da.from_array(x, (100, 5)).map_blocks(sparse.csr_array)):
            weighted, labels = Tfidf().fit_transform(lazy), da.from_array(NAMES[y], 77)
            for each, kept in zip(settings, expected, strict=True):
                result = FeatureSelector(2, **each).fit_transform(weighted, labels).compute()
                assert_allclose(sparse.csr_array(result).toarray(), kept)
