"""What a report on 10 million rows adds to a run: seconds, peak memory and the page's size.

python benchmarks/report.py FOLDER [--memory-limit 250MB] [--labels]
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from measure import measured
from workloads import Workload, write_store

import pca_dask
from pca_dask.cli import run

WORKLOAD = Workload(10_000_000, 64, 200_000)


def prepare(folder: Path) -> None:
    write_store(WORKLOAD, folder / "x.zarr")
    pca_dask.to_zarr(np.arange(WORKLOAD.rows) % 10, folder / "labels.zarr")
    pca_dask.PCA(20).fit(folder / "x.zarr").save(folder / "model.zarr")


def measure(folder: Path, options: list[str]) -> None:
    """As after a fit, the engine is already imported. matplotlib is not, and its import counts."""
    import pca_dask.fitting.fit
    import pca_dask.readers.zarr_store
    import pca_dask.storage.model_file  # noqa: F401

    os.chdir(folder)
    command = ["report", "model.zarr", "x.zarr", "-o", "report.html", "--overwrite", *options]
    status, seconds, peak = measured(lambda: run(command))
    if status:
        sys.exit(status)
    size = Path("report.html").stat().st_size
    print(f"{seconds:.1f} s, {peak / 1e6:.0f} MB at the peak, a page of {size / 1e6:.2f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the 2.4 GB store is kept between runs")
    parser.add_argument("--memory-limit", default="250MB")
    parser.add_argument("--labels", action="store_true", help="colour the scores by 10 classes")
    given = parser.parse_args()
    if (given.folder / "model.zarr").exists():
        colour = ["--color-by", "labels.zarr"] * given.labels
        measure(given.folder, ["--memory-limit", given.memory_limit, *colour])
    else:
        prepare(given.folder)
        subprocess.run([sys.executable, *sys.argv], check=True)  # a process with nothing cached
