"""Run pca_dask beside its peers, a process each, and print time, peak memory and error.

    python benchmarks/compare.py FOLDER [WORKLOAD ...] [--only TEXT] [--repeats N]

FOLDER gets about 2 GB for each workload. Run nothing else meanwhile.
"""

import argparse
import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
from workloads import WORKLOADS, prepare

TALL = ["pca_dask", "pca_dask, tsqr", "scanpy", "scikit-learn", "dask-ml", "dask-ml, full"]
DASK_INPUT = ["pca_dask, from_zarr", "pca_dask, any Dask array"]
STREAMS = ["pca_dask, IncrementalPCA", "scikit-learn, IncrementalPCA"]
LINEUPS = {
    "tall": [
        *TALL,
        *DASK_INPUT,
        "pca_dask, transform",
        "dask-ml, transform",
        *STREAMS,
        "pca_dask, checkpoint",
    ],
    "skinny": TALL,
    "big": ["pca_dask", "scikit-learn", "scikit-learn, copying", "dask-ml"],
    "wide": [
        "pca_dask",
        "pca_dask, checkpoint",
        "scikit-learn",
        "scikit-learn, copying",
        "dask-ml",
    ],
    "sparse": ["pca_dask", "scanpy", "scikit-learn"],
}


def run_here(contender: str, path: str) -> None:
    from contenders import CONTENDERS
    from measure import measured

    warnings.simplefilter("ignore")
    variances, seconds, peak = measured(CONTENDERS[contender](Path(path)))
    print(json.dumps([None if variances is None else list(map(float, variances)), seconds, peak]))


def run_apart(contender: str, path: Path):
    command = [sys.executable, __file__, "--one", contender, str(path)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("workloads", nargs="*", default=list(LINEUPS))
    parser.add_argument("--only", default="", help="run the tools whose name has this text")
    parser.add_argument("--repeats", type=int, default=3, help="the median run is shown")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    print("| workload | tool | seconds | added peak MB | worst relative error |")
    print("|---|---|--:|--:|--:|")
    for name in options.workloads:
        path, truth = prepare(name, WORKLOADS[name], options.folder)
        for contender in (c for c in LINEUPS[name] if options.only in c):
            for file in filter(Path.is_file, path.rglob("*")):  # into the page cache
                file.read_bytes()
            runs = [run_apart(contender, path)]
            while len(runs) < options.repeats and runs[0][1] < 6:  # long runs vary little
                runs.append(run_apart(contender, path))
            variances, seconds, peak = sorted(runs, key=lambda run: run[1])[len(runs) // 2]
            error = f"{np.abs(np.divide(variances, truth) - 1).max():.0e}" if variances else ""
            print(
                f"| {name} | {contender} | {seconds:.2f} | {peak / 1e6:.0f} | {error} |", flush=True
            )


if __name__ == "__main__":
    run_here(*sys.argv[2:]) if sys.argv[1:2] == ["--one"] else main()
