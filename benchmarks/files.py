"""The formats other than plain Zarr: how each is written, and read whole by its own library."""

from collections.abc import Callable
from typing import NamedTuple

import anndata
import h5py
import numpy as np
import pyarrow as pa
import xarray as xr
from pyarrow import csv, parquet
from scipy import sparse

PACKED = {"dtype": "int16", "scale_factor": 0.002, "add_offset": 5.0, "_FillValue": -32768}


class Format(NamedTuple):
    write: Callable
    read: Callable
    raw: bool = True  # the numbers lie in the file as they do in memory


def _table(x):
    return pa.table({f"c{i}": column for i, column in enumerate(x.T)})


def _columns(table):
    return np.array([column.to_numpy() for column in table.columns]).T


def _field(x):
    return xr.Dataset({"x": (("time", "lat", "lon"), x.reshape(len(x), 8, -1))})


def _read_field(path):
    values = xr.open_dataset(path).x.values
    return values.reshape(len(values), -1)


def _write_hdf5(path, x, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=x, **options)


def _read_hdf5(path):
    with h5py.File(path) as file:
        return file["x"][:]


def _read_npz(path):
    return np.load(path)["x"]


FILES = {
    "c.npy": Format(np.save, np.load),
    "fortran.npy": Format(lambda path, x: np.save(path, np.asfortranarray(x)), np.load),
    "stored.npz": Format(lambda path, x: np.savez(path, x=x), _read_npz),
    "deflated.npz": Format(lambda path, x: np.savez_compressed(path, x=x), _read_npz, raw=False),
    "contiguous.h5": Format(_write_hdf5, _read_hdf5),
    "gzip.h5": Format(
        lambda path, x: _write_hdf5(path, x, compression="gzip"), _read_hdf5, raw=False
    ),
    "classic.nc": Format(
        lambda path, x: _field(x).to_netcdf(path, format="NETCDF3_64BIT"), _read_field
    ),
    "four.nc": Format(lambda path, x: _field(x).to_netcdf(path), _read_field),
    "packed.zarr": Format(
        lambda path, x: _field(x).to_zarr(path, encoding={"x": PACKED}), _read_field
    ),
    "table.parquet": Format(
        lambda path, x: parquet.write_table(_table(x), path),
        lambda path: _columns(parquet.read_table(path)),
        raw=False,
    ),
    "table.csv": Format(
        lambda path, x: csv.write_csv(_table(x), path),
        lambda path: _columns(csv.read_csv(path)),
        raw=False,
    ),
    "csr.h5ad": Format(
        lambda path, x: anndata.AnnData(x).write_h5ad(path), lambda path: anndata.read_h5ad(path).X
    ),
    "words.npz": Format(
        lambda path, x: sparse.save_npz(path, x, compressed=False), sparse.load_npz
    ),
}
FILES["tiny.csv"] = FILES["table.csv"]
