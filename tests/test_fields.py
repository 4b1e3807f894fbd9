"""N-dimensional input, packed values and coordinates."""

import dask.array as da
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from oracle import assert_exact, signal

import pca_dask
from pca_dask import PCA
from pca_dask.cli import run

X = signal(40, 30)
OCEAN = np.arange(30) % 7 != 2


@pytest.fixture
def sst():
    coords = {
        "time": pd.date_range("2001-01-01", periods=40),
        "lat": ("lat", np.linspace(-60, 60, 5), {"units": "degrees_north"}),
        "lon": list("abcdef"),
        "area": (("lat", "lon"), np.arange(30.0).reshape(5, 6)),
        "since": ("lat", pd.date_range("1990-01-01", periods=5)),
    }
    values = np.where(OCEAN, X, np.nan).reshape(40, 5, 6)
    return xr.DataArray(values, coords, ("time", "lat", "lon"), name="sst")


def save(data, path, encoding=None):
    options = {"encoding": {"sst": dict(encoding or {})}}
    if path.suffix == ".zarr":
        data.to_zarr(path, zarr_format=int(path.stem), consolidated=False, **options)
        return xr.open_zarr(path, consolidated=False).sst
    data.to_netcdf(path, format={"3": "NETCDF3_64BIT", "4": "NETCDF4"}[path.stem], **options)
    return xr.load_dataset(path).sst


def test_images_come_back_in_their_shape(held):
    images = X.reshape(40, 5, 6)
    pca = PCA().fit(da.from_array(images, (9, 2, 4)) if held(X) is not X else images)
    assert_exact(pca, X)
    np.testing.assert_allclose(pca.inverse_transform(held(pca.transform(images))), images)
    np.testing.assert_array_equal(
        pca.unflatten(pca.components_)[2], pca.components_[2].reshape(5, 6)
    )
    np.testing.assert_allclose(pca.unflatten(pca.mean_), images.mean(axis=0))
    with pytest.raises(ValueError, match=r"shape \(6, 5\)"):
        pca.transform(images.reshape(40, 6, 5))


@pytest.mark.filterwarnings("ignore:.*does not have a Zarr V3 specification")
@pytest.mark.parametrize("name", ["2.zarr", "3.zarr", "3.nc", "4.nc"])
@pytest.mark.parametrize(
    "encoding",
    [
        {"dtype": "int16", "scale_factor": 0.01, "add_offset": 273.15, "_FillValue": -32767},
        {"dtype": "float32", "_FillValue": -999.9},
        {"dtype": "float64", "missing_value": 1e20, "_FillValue": None},
        {"dtype": "int32", "_FillValue": -999},
    ],
)
def test_packed_values_are_decoded(sst, name, encoding, tmp_path):
    decoded = save(sst, tmp_path / name, encoding).values
    np.testing.assert_allclose(pca_dask.open(tmp_path / name), decoded, rtol=1e-12)
    pca = PCA(3).fit(tmp_path / name)
    expected = PCA(3).fit(decoded.reshape(40, 30)[:, OCEAN].astype(float))
    np.testing.assert_allclose(pca.explained_variance_, expected.explained_variance_, rtol=1e-6)
    xr.testing.assert_equal(pca.unflatten(pca.mean_).area, sst.area)
    if name.endswith("zarr"):
        for array in (tmp_path / name / "sst", zarr.open_array(tmp_path / name / "sst")):
            np.testing.assert_allclose(pca_dask.open(array), decoded, rtol=1e-12)


@pytest.mark.parametrize("chunks", [None, {"time": 7}])
def test_a_field_that_xarray_left_packed_is_decoded(sst, chunks, tmp_path):
    packing = {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -99}
    decoded = save(sst, tmp_path / "4.nc", packing)
    with xr.open_dataset(tmp_path / "4.nc", mask_and_scale=False, chunks=chunks) as raw:
        np.testing.assert_allclose(PCA(2).fit(raw).mean_, decoded.mean("time").values.ravel())


def test_unsigned_bytes_unwritten_records_and_times_that_xarray_cannot_decode(tmp_path):
    values = np.random.default_rng(0).integers(0, 255, (20, 4)).astype(np.uint8)
    with netCDF4.Dataset(path := tmp_path / "x.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("time", 20), file.createDimension("x", 4)
        file.createVariable("time", "f8", "time")[:] = np.arange(20)
        file["time"].units = "months since 1960-01-01"
        file.createVariable("bytes", "i1", ("time", "x"))[:] = values.view(np.int8)
        file["bytes"]._Unsigned = "true"
        file.createVariable("short", "f4", ("time", "x"))[:15] = values[:15]
    pca = PCA(2).fit(opened := pca_dask.open(path, key="bytes"))
    assert_exact(pca, values)
    pca_dask.api.to_table(pca.transform(opened), tmp_path / "s.csv")
    assert list(pd.read_csv(tmp_path / "s.csv").time) == list(range(20))
    with pytest.raises(ValueError, match="row 15"):
        PCA(2).fit(pca_dask.open(path, key="short"))


@pytest.mark.parametrize("form", ["memory", "dask", "file", "dataset"])
def test_a_data_array_gives_data_arrays_also_after_loading(sst, form, tmp_path):
    save(sst, tmp_path / "4.nc")
    with xr.open_dataarray(tmp_path / "4.nc") as lazy:
        data = {"memory": sst, "dask": sst.chunk(9), "file": lazy, "dataset": sst.to_dataset()}[
            form
        ]
        PCA().fit(data).save(tmp_path / "model")
        pca = pca_dask.load(tmp_path / "model")
        scores = pca.transform(data)
        assert scores.dims == ("time", "component")
        assert (scores.chunks is not None) == (form in ("dask", "file"))
        xr.testing.assert_allclose(PCA().fit_transform(data), scores)
        xr.testing.assert_allclose(pca.inverse_transform(scores.T), sst)
        xr.testing.assert_equal(pca.reconstruction_error(data).time, sst.time)
        pca_dask.to_zarr(pca.reconstruction_error(data), tmp_path / "errors.zarr")
    patterns = pca.unflatten(pca.components_)
    assert patterns.dims == ("component", "lat", "lon")
    assert patterns.lat.attrs == {"units": "degrees_north"}
    xr.testing.assert_allclose(pca.unflatten(pca.mean_), sst.mean("time"))
    assert (patterns.isnull() == sst.isnull().all("time")).all()


@pytest.mark.parametrize("name", [None, "4.nc", "2.zarr"])
def test_samples_along_a_named_dimension(sst, name, tmp_path, small_bands, solver):
    data = sst.transpose("lat", "lon", "time")
    if name:
        save(data, tmp_path / name)
        data = tmp_path / name
    pca = PCA(3, svd_solver=solver).fit(pca_dask.open(data, sample_dim="time"))
    expected = PCA(3).fit_transform(X[:, OCEAN])
    for same in (data, sst, sst.transpose("lon", "time", "lat")):
        np.testing.assert_allclose(pca.transform(same), expected, atol=1e-3 * expected.std())
    with pytest.raises(ValueError, match=r"no dimension 'day'.*lat, lon, time"):
        pca_dask.open(data, sample_dim="day")


def test_a_file_with_strings_that_the_caller_has_open_too(sst, tmp_path):
    save(sst, path := tmp_path / "4.nc")
    with netCDF4.Dataset(path):
        for _ in range(3):
            assert PCA(2).fit(path).transform(path).compute().shape == (40, 2)


def test_another_grid_is_refused(sst):
    pca = PCA(2).fit(sst)
    with pytest.raises(ValueError, match="coordinate 'lat'"):
        pca.transform(sst.sortby("lat", ascending=False))
    pca.transform(sst.assign_coords(lat=sst.lat.astype(np.float32)))


def test_the_command_line_keeps_times_and_shape(sst, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(sst.transpose("lat", "time", "lon"), tmp_path / "4.nc")
    assert run(["fit", "4.nc", "--sample-dim", "time", "--model", "m", "--scores", "s.pq"]) == 0
    assert list(pd.read_parquet("s.pq").time) == list(sst.time.values)
    assert run(["reconstruct", "m", "s.pq", "-o", "r.zarr"]) == 0
    np.testing.assert_allclose(zarr.open_array("r.zarr")[:], sst)


def test_sea_surface_temperature(real_data):
    path = real_data / "sst_ndjfm_anom.nc"
    with netCDF4.Dataset(path) as file:
        weights = np.sqrt(np.cos(np.deg2rad(file["latitude"][:].astype(float))))
    pca = PCA(3, feature_weights=weights[:, None]).fit(path)
    np.testing.assert_allclose(pca.explained_variance_, [58.193699, 15.346943, 8.471452], atol=1e-6)
    ratios = [0.489863, 0.129188, 0.071311]
    np.testing.assert_allclose(pca.explained_variance_ratio_, ratios, atol=1e-6)
    assert pca.unflatten(pca.mean_).isnull().sum() == 90


def test_a_gap_is_named_by_its_place_in_the_field():
    values = np.random.default_rng(0).random((6, 2, 3))
    values[:, 0, 0] = values[4, 1, 2] = np.nan
    with pytest.raises(ValueError, match=r"row 4 .*, index \(1, 2\) of the sample"):
        PCA().fit(values)
    with pytest.raises(ValueError, match=r"row 4 .*, lat 12\.5, lon index 2"):
        PCA().fit(xr.DataArray(values, {"lat": [10, 12.5]}, ("time", "lat", "lon")))


def test_netcdf_integers_that_were_never_written_are_gaps(tmp_path):
    with netCDF4.Dataset(tmp_path / "x.nc", "w") as file:
        file.createDimension("time", 5)
        file.createDimension("x", 2)
        file.createVariable("v", "i2", ("time", "x"))[:3] = [[1, 2], [5, 3], [0, 9]]
    with pytest.raises(ValueError, match="NaN or a masked entry at row 3"):
        PCA().fit(tmp_path / "x.nc")


@pytest.mark.parametrize("unlimited", [[], ["time"]])
def test_a_classic_netcdf_file_that_lost_its_last_value(unlimited, tmp_path):
    path, x = tmp_path / "x.nc", np.random.default_rng(0).random((9, 3))
    field = xr.DataArray(x, {"x": [1, 2, 3]}, ("time", "x"), "v", {"units": "µm", "at": [1.5, 2]})
    field.to_netcdf(path, format="NETCDF3_CLASSIC", unlimited_dims=unlimited)
    assert_exact(PCA().fit(path), x)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(OSError, match="ends too soon"):
        PCA().fit(path)
