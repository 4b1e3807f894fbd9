"""Fit about 2 GB in each format, beside the format's own library reading it whole first.

    python benchmarks/formats.py FOLDER [FORMAT ...] [--memory-limit 500MB] [--repeats N]

FOLDER keeps 2 GB for each format, and writing one takes about 6 GB of memory. Run nothing else
meanwhile.
"""

import argparse
import json
import subprocess
import sys
import warnings
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr
from measure import measured
from pyarrow import csv, parquet
from scipy import sparse
from workloads import K, Workload, dense_chunks

from pca_dask import PCA

COLUMNS, ROWS = 128, 4_000_000
PACKED = {"dtype": "int16", "scale_factor": 0.002, "add_offset": 5.0, "_FillValue": -32768}


def matrix(rows=ROWS):
    return np.concatenate(list(dense_chunks(Workload(rows, COLUMNS, 100_000))))


def table(rows=ROWS):
    return pa.table({f"c{i}": column for i, column in enumerate(matrix(rows).T)})


def field():
    return xr.Dataset({"x": (("time", "lat", "lon"), matrix().reshape(ROWS, 8, -1))})


def write_hdf5(path, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=matrix(), **options)


def write_cells(path):
    """A quarter of the entries are stored, in eight times as many columns."""
    chunks = dense_chunks(Workload(ROWS // 4, 8 * COLUMNS, 20_000))
    parts = [sparse.csr_matrix(chunk * (chunk > 6.4)) for chunk in chunks]
    anndata.AnnData(sparse.vstack(parts, "csr")).write_h5ad(path)


def read_hdf5(path):
    with h5py.File(path) as file:
        return file["x"][:]


def read_field(path):
    return xr.open_dataset(path).x.values


FORMATS = {  # how to write it, and how its library reads it whole
    "c.npy": (lambda path: np.save(path, matrix()), np.load),
    "fortran.npy": (lambda path: np.save(path, np.asfortranarray(matrix())), np.load),
    "stored.npz": (lambda path: np.savez(path, x=matrix()), lambda path: np.load(path)["x"]),
    "deflated.npz": (
        lambda path: np.savez_compressed(path, x=matrix()),
        lambda path: np.load(path)["x"],
    ),
    "contiguous.h5": (write_hdf5, read_hdf5),
    "chunked.h5": (lambda path: write_hdf5(path, chunks=(8192, COLUMNS)), read_hdf5),
    "classic.nc": (lambda path: field().to_netcdf(path, format="NETCDF3_64BIT"), read_field),
    "four.nc": (lambda path: field().to_netcdf(path), read_field),
    "packed.zarr": (
        lambda path: field().to_zarr(path, encoding={"x": PACKED | {"chunks": (50_000, 8, 16)}}),
        read_field,
    ),
    "csr.h5ad": (write_cells, lambda path: anndata.read_h5ad(path).X),
    "table.parquet": (lambda path: parquet.write_table(table(), path), pd.read_parquet),
    "table.csv": (lambda path: csv.write_csv(table(1_600_000), path), csv.read_csv),
}


def run_once(path: Path, memory_limit: str):
    """Out of core within the limit or, without one, read whole and then fitted."""
    if memory_limit:
        pca, seconds, peak = measured(lambda: PCA(K, memory_limit=memory_limit).fit(path))
        return seconds, 0, peak, pca.explained_variance_.tolist()
    data, reading, _ = measured(lambda: FORMATS[path.name][1](path))
    if isinstance(data, pa.Table | pd.DataFrame):  # not timed, so as not to flatter ourselves
        data = (data.to_pandas() if isinstance(data, pa.Table) else data).to_numpy()
    pca, seconds, peak = measured(lambda: PCA(K).fit(data))
    return seconds + reading, reading, peak, pca.explained_variance_.tolist()


def run_here(path: str, memory_limit: str, repeats: str) -> None:
    """In one process, since a virtual machine can take seconds to hand a new one 2 GB."""
    runs = [run_once(Path(path), memory_limit) for _ in range(int(repeats))]
    seconds, reading, _, variances = min(runs)
    print(json.dumps([seconds, reading, max(run[2] for run in runs), variances]))


def best_run(path: Path, memory_limit: str, repeats: int):
    command = [sys.executable, __file__, "--one", str(path), memory_limit, str(repeats)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("formats", nargs="*", default=list(FORMATS))
    parser.add_argument("--memory-limit", default="500MB")
    parser.add_argument("--repeats", type=int, default=5, help="0 only writes the files")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    print("| file | fit, s | read + fit in memory, s | ratio | added peak MB | variances differ |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in options.formats:
        if not (path := options.folder / name).exists():
            FORMATS[name][0](path)
        if options.repeats:
            bare, reading, _, truth = best_run(path, "", options.repeats)
            seconds, _, peak, variances = best_run(path, options.memory_limit, options.repeats)
            error = np.abs(np.divide(variances, truth) - 1).max()
            figures = f"{seconds:.2f} | {reading:.2f} + {bare - reading:.2f} | {seconds / bare:.2f}"
            print(f"| {name} | {figures} | {peak / 1e6:.0f} | {error:.0e} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_here(*sys.argv[2:]) if sys.argv[1:2] == ["--one"] else main()
