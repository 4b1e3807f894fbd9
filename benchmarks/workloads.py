"""The matrices that the benchmarks run on, written once, each with its float64 answer."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.linalg
import zarr
from scipy import sparse

K = 20


@dataclass(frozen=True)
class Workload:
    rows: int
    columns: int
    chunk_rows: int
    density: float | None = None
    decay: float = 0.7
    dtype: str = "float32"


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


def write_store(workload: Workload, path: Path) -> None:
    shape = workload.rows, workload.columns
    if workload.density:
        import anndata

        anndata.AnnData(sparse.vstack(list(sparse_chunks(workload)), "csr")).write_zarr(path)
        return
    chunks = workload.chunk_rows, workload.columns
    store = zarr.create_array(path, shape=shape, chunks=chunks, dtype=workload.dtype)
    for i, chunk in enumerate(dense_chunks(workload)):
        store[i * chunks[0] : i * chunks[0] + len(chunk)] = chunk


def load_whole(path: Path):
    store = zarr.open(path, mode="r")
    if isinstance(store, zarr.Array):
        return store[:]
    import anndata

    return anndata.io.read_elem(store["X"])


def true_variances(path: Path) -> np.ndarray:
    """From the centred data in float64. These spectra are mild enough to square."""
    x = load_whole(path)
    x = (x.toarray() if sparse.issparse(x) else x).astype(np.float64)
    x -= x.mean(axis=0)
    product = x.T @ x if len(x) > x.shape[1] else x @ x.T
    top = len(product) - min(K, len(product)), len(product) - 1
    return scipy.linalg.eigh(product, eigvals_only=True, subset_by_index=top)[::-1] / (len(x) - 1)


def prepare(name: str, workload: Workload, folder: Path) -> tuple[Path, np.ndarray]:
    path, answer = folder / f"{name}.zarr", folder / f"{name}.npy"
    if not answer.exists():
        shutil.rmtree(path, ignore_errors=True)
        write_store(workload, path)
        np.save(answer, true_variances(path))
    return path, np.load(answer)
