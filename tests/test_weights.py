"""Sample and feature weights, through every solver."""

import tempfile
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import distributed
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracle import assert_decomposes, assert_exact, centred, signal
from scipy import sparse

import pca_dask
from pca_dask import PCA, IncrementalPCA, TruncatedSVD
from pca_dask.fitting import sample_weights
from pca_dask.fitting.feature_weights import check_feature_weights
from pca_dask.readers import open_source

SHAPES = [(300, 24), (30, 200)]


def repeats(n):
    """With a long run of zeros at the start, so that whole bands weigh nothing."""
    return np.random.default_rng(1).integers(0, 4, n) * (np.arange(n) > n // 3)


def weighted(x, weights):
    return (x - np.average(x, axis=0, weights=weights)) * np.sqrt(weights)[:, None]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("standardize", [False, True])
def test_whole_weights_are_repeats(shape, standardize, solver, held, small_bands):
    x, weights = signal(*shape), repeats(shape[0])
    pca = PCA(4, svd_solver=solver, standardize=standardize).fit(held(x), sample_weight=weights)
    repeated = np.repeat(x, weights, axis=0)
    assert_exact(pca, repeated)
    expected = PCA(4, standardize=standardize).fit(repeated)
    for name in ("explained_variance_", "mean_", "scale_", "noise_variance_"):
        np.testing.assert_allclose(getattr(pca, name), getattr(expected, name), rtol=1e-6)


@pytest.mark.parametrize("solver", ["auto", "covariance_eigh", "tsqr", "gram"])
def test_all_components_of_repeats_of_few_rows(solver):
    x, weights = signal(6, 40), np.array([3, 1, 2, 2, 1, 4])
    pca = PCA(svd_solver=solver).fit(x, sample_weight=weights)
    assert_exact(pca, np.repeat(x, weights, axis=0))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("total", [1, 1e-200, 1e9 / 7])
def test_other_weights_follow_numpy(shape, total, solver, store, small_bands):
    x, weights = signal(*shape), np.random.default_rng(0).random(shape[0])
    weights /= weights.sum()
    pca = PCA(4, svd_solver=solver).fit(store(x), sample_weight=total * weights)
    variances = np.linalg.eigvalsh(np.cov(x.T, aweights=weights))[::-1]
    np.testing.assert_allclose(pca.explained_variance_, variances[:4], rtol=1e-6)


def test_rows_of_no_weight_change_nothing_however_wild(solver, held, small_bands):
    x, weights = signal(120, 10), repeats(120)
    x[weights == 0] *= 1e12
    pca = PCA(3, svd_solver=solver).fit(held(x), sample_weight=weights)
    assert_exact(pca, np.repeat(x, weights, axis=0))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array, np.float32])
def test_weights_on_sparse_and_float32_input(form, solver, small_bands, float32_always):
    x, weights = signal(400, 40, dtype=np.float32), repeats(400)
    x[signal(400, 40, seed=2) < 6] = 0
    pca = PCA(3, svd_solver=solver).fit(form(x), sample_weight=weights)
    assert_exact(pca, np.repeat(x, weights, axis=0))


@pytest.fixture
def short_runs(monkeypatch, tmp_path):
    """Test-sized weights count as long, and temporary stores go where the test can see them."""
    monkeypatch.setattr(sample_weights, "_RUN", 8)
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return tmp_path / "temporary"


@pytest.mark.parametrize("solver", ["covariance_eigh", "gram"])
def test_lazy_and_stored_weights(solver, store, tmp_path, short_runs, small_bands):
    x, weights = signal(100, 6), (repeats(100) + 0.5) * np.geomspace(1, 100, 100)
    np.save(tmp_path / "w.npy", weights)
    pd.Series(weights).to_csv(tmp_path / "w.csv")
    pd.DataFrame({"v": 1.0, "w": weights}).to_parquet(tmp_path / "w.parquet", row_group_size=30)
    lazy, file = da.from_array(weights, 17), h5py.File(tmp_path / "w.h5", "w")
    variances = np.linalg.eigvalsh(np.cov(x.T, aweights=weights))[::-1]
    for form in (
        *(lazy, lazy[lazy > 0], xr.DataArray(lazy), dd.from_pandas(pd.Series(weights), 3)),
        *(store(weights), tmp_path / "w.npy", tmp_path / "w.csv"),
        *(
            list(weights),
            pd.Index(weights),
            pd.Series(weights, dtype="Float64"),
            file.create_dataset("w", data=weights),
        ),
        pca_dask.open(tmp_path / "w.parquet", columns="w"),
    ):
        pca = PCA(3, svd_solver=solver).fit(store(x), sample_weight=form)
        assert_decomposes(pca, weighted(x, weights))
        np.testing.assert_allclose(pca.explained_variance_, variances[:3], rtol=1e-6)
    assert not list(short_runs.iterdir())


def test_a_group_of_weights_lists_its_arrays(tmp_path):
    xr.DataArray(np.ones(9), name="area").to_zarr(tmp_path / "w.zarr", consolidated=False)
    with pytest.raises(ValueError, match=r"Zarr group.*'area'"):
        PCA(2).fit(signal(9, 3), sample_weight=tmp_path / "w.zarr")


@pytest.mark.parametrize("form", ["zarr", "dask"])
def test_lazy_weights_are_never_held_whole(form, store):
    n, pattern = 4_000_000, np.float64([1, 2, 0, 3])
    rows = np.int8([[0, 1], [5, 2], [9, 9], [1, 7]])
    x, weights = store(np.tile(rows, (n // 4, 1))), store(np.tile(pattern, n // 4), (50_000,))
    weights = weights if form == "zarr" else da.from_zarr(weights) * 1
    tracemalloc.start()
    try:
        pca = PCA(memory_limit="24MB").fit(x, sample_weight=weights)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 24e6 < 8 * n
    assert pca.n_samples_ == 6 * n // 4
    np.testing.assert_allclose(pca.mean_, np.average(rows, axis=0, weights=pattern))


def test_weights_on_worker_processes(store, tmp_path, small_bands):
    x, weights = signal(100, 6), repeats(100)
    np.save(tmp_path / "w.npy", weights)
    with distributed.Client(n_workers=1, host="127.0.0.1", dashboard_address=None):
        for form in (weights, store(weights), tmp_path / "w.npy", da.from_array(weights, 17)):
            assert_exact(PCA(3).fit(store(x), sample_weight=form), np.repeat(x, weights, axis=0))
        with pytest.raises(ValueError, match=r"on each worker.*to_zarr"):
            PCA(memory_limit="1GB").fit(da.ones((10**8, 2)), sample_weight=da.ones(10**8))


def test_a_stream_takes_stored_weights_and_skips_a_batch_of_none(store):
    x, weights = signal(60, 5), repeats(60)
    stream = IncrementalPCA(2).partial_fit(x[30:], sample_weight=store(weights[30:] + 1))
    stream.partial_fit(x[:9], sample_weight=da.zeros(9))
    assert_exact(stream, np.repeat(x[30:], weights[30:] + 1, axis=0))


@pytest.mark.parametrize("command", [["fit", "x.csv", "--model", "m"], ["update", "m", "x.csv"]])
@pytest.mark.parametrize(
    "flags",
    [
        "--weight-column n --feature-weights down.csv",
        "--exclude n --sample-weight n.npy --feature-weights across.csv",
        "--exclude n --sample-weight n.csv --feature-weights gains.npy",
    ],
)
def test_weights_on_the_command_line(command, flags, cli):
    x, weights, gains = signal(40, 3), repeats(40), pd.Series({"a": 1, "b": 5, "c": 0.5})
    pd.DataFrame(x, columns=gains.index).assign(n=weights).to_csv("x.csv", index=False)
    pd.DataFrame({"n": weights}).to_csv("n.csv", index=False)
    gains[::-1].rename("gain").to_csv("down.csv")
    gains[::-1].to_frame().T.to_csv("across.csv", index=False)
    np.save("n.npy", weights)
    np.save("gains.npy", gains)
    assert cli(*command, *flags.split())[0] == 0
    assert_decomposes(pca_dask.load("m"), centred(np.repeat(x, weights, axis=0)) * gains.values)
    assert cli("transform", "m", "x.csv", "-o", "s.csv")[0] == 0
    assert list(pd.read_csv("s.csv").n) == list(weights)


def test_the_command_line_guards_its_weights(cli):
    np.save("x.npy", signal(40, 3))
    np.save("y.npy", signal(40, 3, seed=1))
    pca_dask.to_zarr(np.ones(40), "w.zarr")
    flags = "--sample-weight", "w.zarr", "--scores", "w.zarr", "--overwrite"
    assert "is the input" in cli("fit", "x.npy", *flags)[2]
    pd.DataFrame(signal(40, 2), columns=["a", "b"]).to_csv("x.csv")
    pd.Series({"B": 1.5, "A": 2.5}, name="gain").to_csv("gains.csv")
    assert "no weight for 'a'" in cli("fit", "x.csv", "--feature-weights", "gains.csv")[2]
    np.save("gains.npy", [1, 2, 3])
    assert cli("update", "m", "x.npy")[0] == 0
    assert (
        "other feature weights" in cli("update", "m", "y.npy", "--feature-weights", "gains.npy")[2]
    )


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones(9), r"shape \(9,\).*10 rows"),
        (np.arange(10) - 1.0, r"sample_weight\[0\] is -1"),
        (np.ma.masked_equal(np.arange(10), 4), r"sample_weight\[4\] is nan"),
        (np.zeros(10), "all zero"),
        (np.full(10, 1e308), "overflows"),
        (np.ones(10) * 1j, "real numbers"),
        (np.eye(10)[0] / 2, "1 sample"),
    ],
)
def test_bad_sample_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        PCA(1).fit(signal(10, 3), sample_weight=weights)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("standardize", [False, True])
def test_feature_weights_multiply_centred_features(shape, standardize, solver, held, small_bands):
    x, gains = signal(*shape), np.linspace(0, 3, shape[1])
    pca = PCA(4, svd_solver=solver, standardize=standardize, feature_weights=gains).fit(held(x))
    matrix = centred(x, standardize) * gains
    assert_decomposes(pca, matrix)
    np.testing.assert_allclose(pca.transform(x), matrix @ pca.components_.T, atol=1e-10)


@pytest.mark.parametrize("shape", SHAPES)
def test_both_weights_with_gaps(shape, solver, held, small_bands):
    x, weights, gains = signal(*shape), repeats(shape[0]), np.linspace(1, 2, shape[1])
    x[np.random.default_rng(0).random(shape) < 0.1] = x[:, 2] = np.nan
    options = {"missing": "mean", "feature_weights": gains}
    pca = PCA(3, svd_solver=solver, **options).fit(held(x), sample_weight=weights)
    repeated = np.repeat(x, weights, axis=0)
    repeated[:, 2] = 0
    assert_decomposes(pca, np.nan_to_num(repeated - np.nanmean(repeated, axis=0)) * gains)


def test_truncated_svd_with_weights(solver):
    x, weights = signal(80, 10), repeats(80)
    fitted = TruncatedSVD(3, algorithm=solver).fit(x, sample_weight=weights)
    assert_decomposes(fitted, np.repeat(x, weights, axis=0))


def test_reconstruction_undoes_feature_weights(tmp_path):
    x, gains = signal(30, 12).reshape(30, 3, 4), np.array([[1.0], [2.0], [5.0]])
    PCA(feature_weights=gains).fit(x).save(tmp_path / "model")
    pca = pca_dask.load(tmp_path / "model")
    np.testing.assert_allclose(pca.inverse_transform(pca.transform(x)), x)
    with pytest.raises(ValueError, match="does not broadcast"):
        PCA(feature_weights=gains.ravel()).fit(x)


def test_labelled_feature_weights_go_by_their_labels():
    field = xr.DataArray(np.ones((4, 2, 2)), {"lat": [10, 20]}, ("time", "lat", "lon"))
    features = open_source(field).features
    assert list(check_feature_weights(field.lat, features)) == [10, 10, 20, 20]
    with pytest.raises(ValueError, match="coordinate 'lat'"):
        check_feature_weights(field.lat[::-1], features)
    features = open_source(pd.DataFrame({"a": [0.5], "b": [0.5]})).features
    assert list(check_feature_weights(pd.Series({"b": 2, "a": 3}), features)) == [3, 2]
    with pytest.raises(ValueError, match="no weight for 'b'"):
        check_feature_weights({"a": 3}, features)
