"""The one pass behind every picture of rows, against NumPy on the whole matrix."""

import copy

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pca_dask import PCA, BudgetError, TruncatedSVD
from pca_dask.readers import open_source
from pca_dask.report import cloud
from pca_dask.report.cloud import Cloud
from pca_dask.report.colouring import Census, Classes, Gradient, choose_colouring
from pca_dask.report.frame import binned, frame_of
from pca_dask.report.gathering import gather
from pca_dask.report.measures import PageMeasures, judging


def cloud_of(points, colouring=None):
    made = Cloud(np.zeros(2), 160, colouring)
    made.add(points)
    return made


def spreading_points(n=30_000):
    """Later points reach ever farther, so that the grid has to coarsen."""
    rng = np.random.default_rng(0)
    xy = rng.standard_t(3, (2, n)) * np.geomspace(1e-3, 1, n) * [[1], [50]]
    return np.vstack([xy, rng.integers(3, size=n)])


def in_order(dots):
    table = np.vstack([dots.xy, dots.weights, dots.channels])
    return table[:, np.lexsort(table[:2])]


@given(st.lists(st.integers(0, 30_000), max_size=5), st.booleans())
def test_a_cloud_does_not_depend_on_the_blocks(cuts, merging):
    points, classes = spreading_points(), Classes(("a", "b", "c"))
    total, *rest = np.split(points, sorted(cuts), axis=1)
    total = cloud_of(total, classes)
    for part in rest:
        if merging:
            total = total.joined(cloud_of(part, classes))
        else:
            total.add(part)
    expected = cloud_of(points, classes).dots()
    np.testing.assert_allclose(in_order(total.dots()), in_order(expected), rtol=1e-12)


def test_joining_changes_neither_cloud():
    parts = [cloud_of(part) for part in np.split(spreading_points(60_000), 2, axis=1)]
    before = copy.deepcopy(parts)
    assert parts[0].joined(parts[1]).dots().weights.sum() == 60_000
    for part, old in zip(parts, before, strict=True):
        np.testing.assert_array_equal(in_order(part.dots()), in_order(old.dots()))


@pytest.mark.parametrize("unit", [1, 1e160, 1e-160])
def test_pixels_hold_exact_counts(unit):
    points = np.random.default_rng(1).normal(size=(3, 50_000)) * unit
    dots = cloud_of(points).dots()
    pixels, (left, right, bottom, top) = binned(dots, frame_of(dots))
    limits = [(bottom, top), (left, right)]
    expected = np.histogram2d(points[1], points[0], pixels.weights.shape, limits)[0]
    np.testing.assert_array_equal(pixels.weights, expected)
    assert expected.sum() == 50_000


def test_outliers_do_not_coarsen_the_grid():
    points = np.random.default_rng(2).normal(size=(3, 50_000))
    clean = cloud_of(points).dots()
    points[0, :20] = 1e12
    dots = cloud_of(points).dots()
    np.testing.assert_array_equal(dots.cell, clean.cell)
    assert np.abs(frame_of(dots).limits).max() < 6


@pytest.mark.parametrize(
    "estimator",
    [PCA(3), PCA(3, standardize=True, whiten=True), TruncatedSVD(3)],
    ids=["plain", "standardised", "uncentred"],
)
def test_the_rows_that_stand_out(estimator, held, small_bands, monkeypatch):
    monkeypatch.setattr(cloud, "MOST_DOTS", 100)
    x = np.random.default_rng(3).normal(5, np.arange(1, 9), (3000, 8))
    model, source = estimator.fit(x)._fitted_model(), open_source(held(x))
    found = gather(source, PageMeasures(model, x.dtype))

    scores = estimator.transform(x)
    distances = np.linalg.norm(
        (scores - scores.mean(0)) / scores.std(0, ddof=model.centered), axis=1
    )
    errors = ((x - estimator.inverse_transform(scores)) ** 2).sum(axis=1)
    for leaders, sizes in zip(found.leaders, (distances, errors), strict=True):
        np.testing.assert_array_equal(leaders.rows, np.argsort(-sizes)[:10])
        np.testing.assert_allclose(leaders.sizes, sizes[leaders.rows])
        np.testing.assert_array_equal(leaders.values, x[leaders.rows])
        assert leaders.total == pytest.approx(sizes.sum())
    assert [each.dots().weights.sum() for each in found.clouds] == [3000, 3000]


def test_each_block_is_read_once():
    x, reads = np.random.default_rng(4).normal(size=(4000, 6)), []

    def noted(block, block_id=None):
        reads.append(block_id)
        return block

    lazy = da.from_array(x, chunks=(500, 6)).map_blocks(noted, meta=x[:0])
    gather(open_source(lazy), PageMeasures(PCA(4).fit(x)._fitted_model(), x.dtype))
    assert sorted(reads) == [(block, 0) for block in range(8)]


def test_a_limit_that_is_too_small_is_refused(store):
    x = np.random.default_rng(5).normal(size=(100, 6))
    measures = PageMeasures(PCA(4).fit(x)._fitted_model(), x.dtype)
    with pytest.raises(BudgetError, match="Reading the rows to draw them needs"):
        gather(open_source(store(x)), measures, memory_limit="1MB")


def test_a_complete_model_is_judged_by_fewer_components():
    x = np.random.default_rng(6).normal(0, [10, 5, 1, 0.1], (500, 4))
    assert judging(PCA().fit(x)._fitted_model()).n_components == 2
    assert judging(PCA(3).fit(x)._fitted_model()).n_components == 3
    assert judging(PCA().fit(x[:, :1])._fitted_model()) is None


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([10, 2, 2, 1], Classes(("1", "2", "10"))),
        ([1.0, np.nan, 2.5], Classes(("1", "2.5"), has_gaps=True)),
        ([True, False], Classes(("False", "True"))),
        (["c 10", None, "c 2", ""], Classes(("c 2", "c 10"), has_gaps=True)),
        ([b"a", b"b"], Classes(("a", "b"))),
        (range(21), Gradient(0, 20)),
        (np.arange(30).astype("datetime64[D]"), Gradient(0, 29, is_time=True)),
        ([str(i) for i in range(200)], Gradient(0, 199)),
        ([f"{day}T00:00Z" for day in np.arange(200).astype("M8[D]")], Gradient(0, 199, True)),
        ([*map(str, range(30)), *map(str, range(19))], Classes(tuple(map(str, range(19))), 11)),
    ],
)
def test_labels_choose_their_colouring(labels, expected):
    parts = np.array_split(np.array(labels), 2)
    assert choose_colouring(map(Census.of, parts)) == expected


def test_labels_that_all_differ_take_bounded_memory():
    labels = np.array([f"cell {i}" for i in range(20_000)] + ["common"] * 3)
    assert len(Census.of(labels).counts) <= 4096
    colouring = choose_colouring([Census.of(labels)])
    assert "common" in colouring.names and colouring.legend[-1] == "others"
