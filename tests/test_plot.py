"""Each plot draws the right numbers, and renders."""

import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.decomposition import PCA as TheirPCA
from sklearn.exceptions import NotFittedError

from pca_dask import PCA, DataError, plot
from pca_dask.report.colouring import COLOURS

AWKWARD = ["_hidden", r"$\nonsense$ and $5", "<b>" + "long" * 100, "bell\x07"]


@pytest.fixture
def ax():
    """Rendered after the test, since that is when matplotlib parses text."""
    figure = Figure(layout="constrained")
    yield figure.add_subplot()
    figure.draw_without_rendering()


@pytest.fixture(scope="module")
def x():
    rng = np.random.default_rng(0)
    return rng.normal(size=(200, 12)) @ rng.normal(size=(12, 12)) + 7


@pytest.fixture(scope="module")
def pca(x):
    return PCA(5).fit(x)


def texts(artists):
    return [artist.get_text() for artist in artists]


def sorted_rows(points):
    return np.asarray(points)[np.lexsort(np.asarray(points).T)]


@pytest.mark.parametrize("k", [1, 5])
def test_variance(x, k, ax):
    shares = TheirPCA(k).fit(x).explained_variance_ratio_
    assert plot.variance(PCA(k).fit(x), ax=ax) is ax
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], shares)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), shares.cumsum())


def test_without_axes_a_figure_is_made(pca):
    pyplot.switch_backend("agg")
    figure = plot.variance(pca).figure
    assert pyplot.fignum_exists(figure.number)
    pyplot.close(figure)


def test_loadings_are_the_largest_by_name(pca, ax):
    names = [f"feature {i}" for i in range(12)]
    plot.loadings(pca, 1, top=4, names=names, ax=ax)
    drawn = dict(zip(texts(ax.get_yticklabels()), [b.get_width() for b in ax.patches], strict=True))
    largest = np.argsort(-np.abs(pca.components_[1]))[:4]
    assert drawn == {names[i]: pca.components_[1, i] for i in largest}


def test_feature_names_stay_text(x, ax):
    plot.loadings(PCA(2).fit(pd.DataFrame(x[:, :4], columns=AWKWARD)), ax=ax)
    shown = texts(ax.get_yticklabels())
    assert {"_hidden", r"\$\nonsense\$ and \$5", r"bell\x07"} < set(shown)
    assert max(map(len, shown)) <= 30


def test_few_scores_are_a_scatter(pca, x, held, ax):
    scores = pca.transform(x)
    plot.scores(held(scores), components=(2, 0), pca=pca, ax=ax)
    drawn = ax.collections[0].get_offsets()
    np.testing.assert_array_equal(sorted_rows(drawn), sorted_rows(scores[:, [2, 0]]))
    assert ax.get_xlabel() == f"PC3 ({pca.explained_variance_ratio_[2]:.1%})"


def test_many_scores_are_a_density(held, small_bands, ax):
    plot.scores(held(np.random.default_rng(1).normal(size=(40_000, 3))), ax=ax)
    assert not ax.collections and ax.images[0].get_array().sum() == 40_000


@pytest.mark.parametrize("kind", ["list", "numpy", "pandas", "zarr", "dask", "filtered"])
def test_labels_colour_their_own_rows(kind, held, store, small_bands, ax):
    classes = np.random.default_rng(2).integers(3, size=500)
    scores = np.column_stack([classes, np.arange(500.0)])
    lazy = da.from_array(classes, 70)
    labels = {
        "list": classes.tolist(),
        "numpy": classes,
        "pandas": pd.Series(classes.astype(str), dtype="category"),
        "zarr": store(classes),
        "dask": lazy,
        "filtered": lazy[lazy >= 0],
    }[kind]
    plot.scores(held(scores), labels, ax=ax)
    points = ax.collections[0]
    expected = COLOURS[np.asarray(points.get_offsets()[:, 0], int)]
    np.testing.assert_allclose(points.get_facecolors()[:, :3], expected)
    assert texts(ax.get_legend().get_texts()) == ["0", "1", "2"]


@pytest.mark.filterwarnings("ignore::pca_dask.InputWarning")
def test_labels_by_the_name_of_their_column(tmp_path, ax):
    pd.DataFrame({"kind": list("aba"), "x": [1, 5, 2.5], "y": 0.5}).to_parquet(
        tmp_path / "s.parquet"
    )
    legend = plot.scores(tmp_path / "s.parquet", "kind", ax=ax).get_legend()
    assert texts([legend.get_title(), *legend.get_texts()]) == ["kind", "a", "b"]


def test_a_density_takes_the_colour_of_each_class(ax):
    classes = np.arange(30_000) // 15_000
    scores = np.random.default_rng(3).random((30_000, 2)) + 2 * classes[:, None]
    picture = plot.scores(scores, classes, ax=ax).images[0].get_array()
    for half, colour in zip(np.array_split(picture, 2), COLOURS, strict=False):
        assert np.abs(half[half[..., 3] > 0][:, :3] - 255 * colour).max() <= 1


def test_labels_stay_text(pca, x, ax):
    plot.scores(pca.transform(x), pd.Series(AWKWARD * 50, name="$_$"), ax=ax)
    shown = texts(ax.get_legend().get_texts())
    assert len(shown) == 4 and "_hidden" in shown


def test_hundreds_of_labels_keep_a_short_legend(pca, x, ax):
    plot.scores(pca.transform(x), [f"name {i}" for i in range(200)], ax=ax)
    shown = texts(ax.get_legend().get_texts())
    assert len(shown) == 20 and shown[-1] == "181 others"


@pytest.mark.parametrize("labels", [np.linspace(3, 9, 200), pd.date_range("2001", periods=200)])
@pytest.mark.parametrize("components", [0, (0, 1)])
def test_many_numbers_or_dates_are_a_scale(pca, x, labels, components, ax):
    plot.scores(pca.transform(x), labels, components=components, ax=ax)
    assert ax.get_legend() is None and len(ax.collections[0].get_offsets()) == 200
    assert len(ax.child_axes) == (components != 0)


@pytest.mark.parametrize("n", [300, 30_000])
def test_one_component_is_a_histogram_by_class(n, ax):
    classes = np.arange(n) % 3 == 0
    plot.scores(np.random.default_rng(4).normal(size=(n, 1)), classes, ax=ax)
    assert [patch.get_data().values.sum() for patch in ax.patches[::2]] == [2 * n / 3, n / 3]


def test_far_outliers_are_marked_at_the_edge(pca, x, ax):
    scores = pca.transform(x)
    scores[3, 0] = 1e9
    plot.scores(scores, ax=ax)
    assert ax.get_xlim()[1] < 100 and ax.get_title("right").endswith("1 row off the scale")
    assert ax.collections[1].get_offsets().tolist() == [[ax.get_xlim()[1], scores[3, 1]]]


@pytest.mark.parametrize("n", [1, 30_000])
def test_scores_that_are_all_the_same(n, ax):
    plot.scores(np.full((n, 2), 3.0), ax=ax)
    assert ax.get_xlim()[0] < 3 < ax.get_xlim()[1]


def test_a_filtered_dask_array(ax):
    lazy = da.from_array(np.arange(400.0).reshape(200, 2), (10, 2))
    plot.scores(lazy[lazy[:, 0] >= 300], ax=ax)
    assert len(ax.collections[0].get_offsets()) == 50


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_directions_end_two_deviations_from_the_mean(x, standardize, form, ax):
    pca = PCA(2, standardize=standardize, whiten=True).fit(x)
    plot.directions(pca, form(x), da.zeros(200), features=(4, 1), ax=ax)
    arrows = [note for note in ax.texts if note.arrow_patch]
    tips = pca.inverse_transform(2 * np.eye(2))[:, [4, 1]]
    np.testing.assert_allclose([arrow.xy for arrow in arrows], tips)
    np.testing.assert_allclose(arrows[0].xyann, x.mean(axis=0)[[4, 1]])
    drawn = ax.collections[0].get_offsets()
    np.testing.assert_array_equal(sorted_rows(drawn), sorted_rows(x[:, [4, 1]]))


def test_plain_rows_are_curves(pca, x, ax):
    plot.mean(pca, ax=ax)
    plot.component(pca, 2, ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), x.mean(axis=0))
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), pca.components_[2])


def test_a_field_is_a_map_without_its_land(x, ax):
    values = x.reshape(200, 1, 3, 4).copy()
    values[..., 0, 1] = np.nan
    coords = {"lat": [30, 20, 10], "lon": [0, 10, 20, 30]}
    pca = PCA(2).fit(xr.DataArray(values, coords, ("time", "depth", "lat", "lon")))
    drawn = plot.component(pca, 1, ax=ax).collections[0].get_array()
    assert np.argwhere(drawn.mask).tolist() == [[0, 1]]
    np.testing.assert_array_equal(drawn.filled(0).ravel(), pca.components_[1])
    assert (ax.get_xlabel(), ax.get_ylim()) == ("lon", (5, 35))


@pytest.mark.parametrize("shape", [(3, 4), (2, 2, 3), (3, 2, 2), (1, 3, 4), (1, 12)])
def test_a_grid_of_components(pca, shape, ax):
    plot.components(pca, shape=shape, ax=ax)
    assert len(ax.images) == 6 and texts(ax.texts)[0] == "mean"


def test_reconstructions(x, held, ax):
    pca = PCA(whiten=True).fit(x.reshape(200, 3, 4))
    plot.reconstructions(pca, held(x), [150, 7], k=[2, 12], ax=ax)
    two = TheirPCA(2).fit(x)
    rows = x[[150, 7]]
    versions = np.stack([rows, two.inverse_transform(two.transform(rows)), rows], axis=1)
    greys = 255 * ((versions - rows.min()) / np.ptp(rows)).clip(0, 1)
    drawn = np.array([image.get_array()[..., 0] for image in ax.images])
    np.testing.assert_allclose(drawn.reshape(greys.shape), greys, atol=2)  # 8-bit colour
    assert texts(ax.get_yticklabels()) == ["row 150", "row 7"]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda pca, x: plot.variance(PCA()), NotFittedError, "not fitted"),
        (lambda pca, x: plot.variance(x), TypeError, "fitted decomposition"),
        (lambda pca, x: plot.variance(PCA(0).fit(x)), ValueError, "no components"),
        (lambda pca, x: plot.loadings(pca, 5), ValueError, "from 0 to 4"),
        (lambda pca, x: plot.loadings(pca, names=["a"]), ValueError, "1 names for 12"),
        (lambda pca, x: plot.components(pca), ValueError, "Pass shape="),
        (lambda pca, x: plot.mean(pca, shape=(5, 5)), ValueError, "row of 12 features"),
        (lambda pca, x: plot.scores(x, [1, 2]), DataError, "each of the 200 rows"),
        (lambda pca, x: plot.scores(x, da.zeros(3)), DataError, "each of the 200 rows"),
        (lambda pca, x: plot.scores(x, components=(0, 1, 2)), ValueError, "one or two"),
        (lambda pca, x: plot.scores(x, "kind"), ValueError, "neither a label column"),
        (lambda pca, x: plot.scores(x[:0]), DataError, "no rows"),
        (lambda pca, x: plot.scores(x * np.inf), DataError, "inf at row 0"),
        (lambda pca, x: plot.directions(pca, x[:, :3]), DataError, "3 features"),
        (lambda pca, x: plot.directions(pca, x, features=("a", "b")), ValueError, "named 'a'"),
        (lambda pca, x: plot.reconstructions(pca, x, k=6, shape=(3, 4)), ValueError, "k must"),
        (lambda pca, x: plot.reconstructions(pca, x, [200], shape=(3, 4)), ValueError, "no row"),
    ],
)
def test_bad_arguments_leave_no_figure(pca, x, call, error, words):
    figures = pyplot.get_fignums()
    with pytest.raises(error, match=words):
        call(pca, x)
    assert pyplot.get_fignums() == figures


def test_a_missing_matplotlib_names_the_extra():
    code = "import sys; sys.modules['matplotlib'] = None; import pca_dask.plot"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: Plots and reports need matplotlib" in run.stderr
    assert "pca-dask[plot]" in run.stderr
