"""Fit and project a store larger than memory from the command line, beside one a tenth its size.

    python benchmarks/beyond_memory.py FOLDER [GIGABYTES]

Both stores are dropped from the page cache first, and deleted afterwards (Linux).
"""

import os
import shutil
import sys
from pathlib import Path

import zarr
from measure import measured_python
from workloads import Workload, write_store

CHUNK_ROWS, COLUMNS, DISTINCT_CHUNKS = 25_000, 512, 20


def write_repeating_store(path: Path, n_chunks: int) -> None:
    """Copies of a few chunks: they cost as much to read and decode as distinct ones."""
    write_store(Workload(DISTINCT_CHUNKS * CHUNK_ROWS, COLUMNS, CHUNK_ROWS), path)
    zarr.open_array(path).resize((n_chunks * CHUNK_ROWS, COLUMNS))
    for i in range(DISTINCT_CHUNKS, n_chunks):
        shutil.copytree(path / "c" / str(i % DISTINCT_CHUNKS), path / "c" / str(i))
    os.sync()


def drop_from_cache(path: Path) -> None:
    for chunk in path.glob("c/*/*"):
        with chunk.open("rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def run_cold(store: Path, *arguments) -> tuple[float, float]:
    """Seconds and the whole process's peak MB, imports included."""
    drop_from_cache(store)
    _, seconds, peak = measured_python("-m", "pca_dask", *arguments, "--memory-limit", "1GB")
    return seconds, peak / 1e6


def main(folder: str, gigabytes: str = "30") -> None:
    work = Path(folder) / "beyond-memory"
    store, model, scores = work / "x.zarr", work / "model.zarr", work / "scores.zarr"
    print("| GB | step | seconds | microseconds a row | process peak MB |\n|--:|---|--:|--:|--:|")
    for size in float(gigabytes) / 10, float(gigabytes):
        n_chunks = round(size * 1e9 / (4 * CHUNK_ROWS * COLUMNS))
        work.mkdir(parents=True)
        try:
            write_repeating_store(store, n_chunks)
            steps = (
                ("fit", store, "-k", 20, "--model", model),
                ("transform", model, store, "-o", scores),
            )
            for step in steps:
                seconds, peak = run_cold(store, *step)
                per_row = 1e6 * seconds / (n_chunks * CHUNK_ROWS)
                print(
                    f"| {size:g} | {step[0]} | {seconds:.1f} | {per_row:.2f} | {peak:.0f} |",
                    flush=True,
                )
        finally:
            shutil.rmtree(work)


if __name__ == "__main__":
    main(*sys.argv[1:])
