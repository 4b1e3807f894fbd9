"""The matrices that the benchmarks run on, each written once."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import anndata
import numpy as np
import zarr
from files import FILES
from scipy import sparse
from zarr.codecs import BloscCodec, GzipCodec

K = 20
CLASSES = 10
PLANTED = np.arange(CLASSES - 1) * 21 + 7
CODECS = {"default": "auto", "lz4": BloscCodec(cname="lz4"), "gzip": GzipCodec(), "none": None}


@dataclass(frozen=True)
class Workload:
    rows: int
    columns: int
    chunk_rows: int
    density: float | None = None
    decay: float = 0.7
    dtype: str = "float32"
    values: Callable | None = None  # yields chunks of rows, in place of the usual ones
    chunk_columns: int | None = None
    shard_rows: int | None = None
    codec: str = "default"
    zarr_format: int = 3

    @property
    def nbytes(self) -> float:
        entry = 8 * self.density if self.density else np.dtype(self.dtype).itemsize
        return self.rows * self.columns * entry


WORKLOADS = {
    "tall": Workload(1_000_000, 512, 25_000),
    "skinny": Workload(8_000_000, 64, 200_000),
    "big": Workload(40_000, 12_000, 1_000),
    "wide": Workload(2_000, 200_000, 100),
    "sparse": Workload(300_000, 2_000, 20_000, density=0.06),
}


def dense_chunks(workload: Workload, seed: int = 0):
    """A rank-200 signal with falling singular values, plus noise, plus column means."""
    rng, d = np.random.default_rng(seed), workload.columns
    rank = min(200, d)
    strengths = 0.3 * np.sqrt(d) * np.arange(1, rank + 1) ** -workload.decay
    axes = (np.linalg.qr(rng.standard_normal((d, rank)))[0] * strengths).T.astype(np.float32)
    mean = rng.normal(5, 2, d).astype(np.float32)
    for start in range(0, workload.rows, workload.chunk_rows):
        n = min(workload.chunk_rows, workload.rows - start)
        chunk = rng.standard_normal((n, rank), np.float32) @ axes
        chunk += 0.3 * rng.standard_normal((n, d), np.float32) + mean
        yield (chunk * 12 + 60).clip(0, 255) if workload.dtype == "uint8" else chunk


def sparse_chunks(workload: Workload, seed: int = 0):
    """Log counts of cells from 40 clusters, each with its own rate for every gene."""
    rng = np.random.default_rng(seed)
    rates = rng.lognormal(0, 1, workload.columns) * rng.lognormal(0, 0.8, (40, workload.columns))
    for _ in range(20):
        rates *= workload.density / np.mean(1 - np.exp(-rates))
    step = max(1, 10_000_000 // workload.columns)
    for start in range(0, workload.rows, step):
        counts = rng.poisson(rates[rng.integers(40, size=min(step, workload.rows - start))])
        yield sparse.csr_matrix(np.log1p(counts, dtype=np.float32))


def gappy_chunks(workload: Workload):
    """One entry in a hundred is NaN."""
    rng = np.random.default_rng(1)
    for chunk in dense_chunks(workload):
        yield np.where(rng.random(chunk.shape) < 0.01, np.nan, chunk)


def labels(rows: int) -> np.ndarray:
    return np.arange(rows) * CLASSES // rows


def planted_chunks(workload: Workload):
    """Noise sorted by class, in which nine columns each lift one class."""
    x = np.random.default_rng(0).standard_normal((workload.rows, workload.columns), np.float32)
    x[:, PLANTED] += 0.5 * np.eye(CLASSES)[labels(len(x)), :-1]
    yield x


def word_chunks(workload: Workload):
    """Counts of 150 words a row, by Zipf's law."""
    n, d = workload.rows, workload.columns
    words = (d ** np.random.default_rng(0).random(n * 150)).astype(np.int32) - 1
    bounds = np.arange(n + 1, dtype=np.int32) * 150
    counts = sparse.csr_matrix((np.ones(len(words), np.float32), words, bounds), (n, d))
    counts.sum_duplicates()
    yield counts


def mnist_chunks(path: Path, by_class: bool, workload: Workload):
    data = np.load(path)
    yield data["X"][np.argsort(data["y"], kind="stable")] if by_class else data["X"]


def write_store(workload: Workload, path: Path) -> None:
    """In the format that `FILES` has under the path's name, or else as Zarr."""
    chunks = (workload.values or (sparse_chunks if workload.density else dense_chunks))(workload)
    if path.name in FILES or workload.density:
        parts = list(chunks)
        x = sparse.vstack(parts, "csr") if workload.density else np.concatenate(parts)
        if path.name in FILES:
            FILES[path.name].write(path, x)
        else:
            anndata.AnnData(x).write_zarr(path)
        return
    store = zarr.create_array(
        path,
        shape=(workload.rows, workload.columns),
        chunks=(workload.chunk_rows, workload.chunk_columns or workload.columns),
        shards=workload.shard_rows and (workload.shard_rows, workload.columns),
        dtype=workload.dtype,
        compressors=CODECS[workload.codec],
        zarr_format=workload.zarr_format,
    )
    start = 0
    for chunk in chunks:
        store[start : start + len(chunk)] = chunk
        start += len(chunk)


def written(name: str, workload: Workload, folder: Path) -> Path:
    path = folder.absolute() / (name if name in FILES else f"{name}.zarr")
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as staging:
            write_store(workload, Path(staging, path.name))
            Path(staging, path.name).rename(path)
    return path


def load_whole(path: Path):
    if path.name in FILES:
        return FILES[path.name].read(path)
    store = zarr.open(path, mode="r")
    return store[:] if isinstance(store, zarr.Array) else anndata.io.read_elem(store["X"])
