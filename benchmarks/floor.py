"""The time that the hardware needs: decoding a store, and a method's BLAS work, on all cores.

Neither uses pca_dask. Products are timed on tiles that stay in cache, and scaled to all the rows.
"""

import math
import mmap
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numcodecs
import numpy as np
import scipy.linalg
import zarr
from files import FILES
from measure import best_seconds, measured_python
from scipy import sparse
from threadpoolctl import threadpool_limits
from workloads import Workload

CORES = len(os.sched_getaffinity(0))
SPARE_VECTORS = {"randomized": 44, "ccipca": 20, "project": 0, "reconstruct": 0}


def _on_all_cores(lane, budget: float) -> float:
    with ThreadPoolExecutor(CORES) as pool, threadpool_limits(1):
        return best_seconds(lambda: list(pool.map(lane, range(CORES))), budget)


def _mapped(path: Path) -> memoryview:
    with path.open("rb") as stream:
        flags = mmap.MAP_SHARED | mmap.MAP_POPULATE
        return memoryview(mmap.mmap(stream.fileno(), 0, flags, mmap.PROT_READ))


def _encoded_chunks(array: zarr.Array, file: Path) -> list[memoryview]:
    stored = _mapped(file)
    if not array.shards:
        return [stored]
    count = math.prod(array.shards) // math.prod(array.chunks)
    index = np.frombuffer(stored[-16 * count - 4 : -4], "<u8").reshape(count, 2).tolist()
    return [stored[start : start + size] for start, size in index if start < len(stored)]


def _array_seconds(array: zarr.Array, folder: Path) -> float:
    files = [file for file in folder.rglob("[0-9]*") if file.is_file()]
    names = [type(codec).__name__.lower().removesuffix("codec") for codec in array.compressors]
    codecs = [numcodecs.get_codec({"id": name}) for name in names]
    buffers = np.empty((CORES, math.prod(array.chunks) * array.dtype.itemsize), np.uint8)

    def lane(core: int) -> None:
        for file in files[core::CORES]:
            for chunk in _encoded_chunks(array, file):
                for codec in codecs:
                    codec.decode(chunk, out=buffers[core])

    return _on_all_cores(lane, budget=0)


def decoding_seconds(path: Path) -> float:
    """A file that is not Zarr is only mapped or, if it is encoded, read by its own library."""
    if path.is_file():
        form = FILES[path.name]
        return best_seconds(lambda: (_mapped if form.raw else form.read)(path), budget=0)
    store = zarr.open(path, mode="r")
    if isinstance(store, zarr.Array):
        return _array_seconds(store, path)
    arrays = [member for _, member in store.members(None) if isinstance(member, zarr.Array)]
    return sum(_array_seconds(array, path / array.path) for array in arrays)


def start_seconds() -> float:
    return min(measured_python("-c", "import numpy")[1] for _ in range(3))


def _tiled_seconds(rows: int, tile, product) -> float:
    """`product` of every tile of the rows, of which each core times a few."""
    count = min(8, rows // (CORES * tile.shape[0]))
    if not count:  # too few rows to share out
        return best_seconds(lambda: product(tile), 0.02) * rows / tile.shape[0]
    seconds = _on_all_cores(lambda _: [product(tile) is None for _ in range(count)], 0.1)
    return seconds * rows / (CORES * count * tile.shape[0])


def _scatter_seconds(n: int, d: int, dtype) -> float:
    """On one core, and shared out evenly: SciPy's call holds the GIL, and NumPy's does more."""
    tile = np.ones((min(n, max(2000, 250_000 // d)), d), dtype).T
    syrk, out = scipy.linalg.get_blas_funcs("syrk", [tile]), np.zeros((d, d), dtype, order="F")
    with threadpool_limits(1):
        seconds = best_seconds(lambda: syrk(1.0, tile, c=out, overwrite_c=True), 0.05)
    return seconds * n / tile.shape[1] / CORES


def eigen_seconds(size: int, k: int) -> float:
    """Call it in a process of its own: NumPy's BLAS threads would spin against SciPy's."""
    matrix = np.random.default_rng(0).random((size, size))
    top = None if k > size // 4 else (size - k, size - 1)
    return best_seconds(lambda: scipy.linalg.eigh(matrix, subset_by_index=top), 0.02)


def _product_seconds(workload: Workload, width: int, dtype, back: bool) -> float:
    """The data times a basis and, if `back`, its transpose times that."""
    n, d = workload.rows, workload.columns
    basis = np.ones((d, width), dtype)
    if workload.density:
        tile = sparse.random_array((5000, d), density=workload.density, format="csr", dtype=dtype)
    else:
        tile = np.ones((min(n, max(200, 500_000 // d)), d), dtype)
    return _tiled_seconds(n, tile, lambda a: (a.T @ (a @ basis)) if back else a @ basis)


def blas_seconds(workload: Workload, method: str, passes: int, k: int) -> float:
    """In float32 if that holds the data, whatever precision the fit took."""
    dtype = np.result_type(workload.dtype, np.float32)
    short, long = sorted((workload.rows, workload.columns))
    if method in SPARE_VECTORS:
        width = k + SPARE_VECTORS[method]
        first = _product_seconds(workload, width, dtype, back=method != "project")
        if method != "randomized":
            return passes * first
        return first + (passes - 1) * _product_seconds(workload, k, dtype, back=True)
    if method == "tsqr":  # twice a scatter's arithmetic, in float64
        return 2 * _scatter_seconds(long, short, np.float64)
    return _scatter_seconds(long, short, dtype)
