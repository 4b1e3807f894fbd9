"""Time pca_dask beside its fastest peer and the hardware's floor, and print one Markdown table.

The cells are listed in cells.py. FOLDER keeps their data, about 20 GB. Run nothing else meanwhile.
"""

import argparse
import contextlib
import os
import platform
import re
from functools import cache
from importlib import import_module, metadata
from pathlib import Path

import floor
import numpy as np
from answers import true_variances
from cells import DATA, GROUPS, WORKS, Cell, public_data
from contenders import OURS, TOOLS, import_all_of_ours
from dask.utils import parse_bytes
from job import Job, Run
from measure import RunError, apart
from threadpoolctl import threadpool_info
from workloads import K, written

SLOW = 12  # seconds beyond which a run is not repeated
ACCURATE = 1e-6
LIBRARIES = ["numpy", "scipy", "zarr", "dask", "scikit-learn", "scanpy", "dask-ml"]
FITS = "fit", "command", "truncated", "feed", "approximate"  # the tasks that need an answer
HEADER = """\
| work | data | interface | method | s | MB | error | fastest peer | s | MB | error | ratio \
| ratio at equal accuracy | floor, s | over the floor |
|---|---|---|---|--:|--:|--:|---|--:|--:|--:|--:|--:|--:|--:|"""


class Grid:
    """Data, answers and floors are made once, however many cells use them."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.data = DATA | (public_data(options.data) if options.data else {})
        self.once = cache(apart)

    def job(self, cell: Cell) -> Job:
        """Writes the data and its answer, if they are not there yet."""
        if cell.data not in self.data:
            raise RunError("skipped: needs --data")
        work, workload = WORKS[cell.work], self.data[cell.data]
        path = self.once(written, cell.data, workload, self.options.folder)
        problem = work.problem
        if problem.k == K:
            problem = problem._replace(k=min(K, workload.columns // 2))
        if work.task in FITS:
            self.once(true_variances, path, problem)
        settings = {"memory_limit": cell.limit} | (work.settings or {})
        return Job(path, workload, cell.via, problem, settings)

    def median_runs(self, cell: Cell, job: Job) -> dict[str, Run | RunError]:
        """The tools take turns, so that a slow spell of the machine falls on all of them."""
        tools = TOOLS[WORKS[cell.work].task]
        runs = {name: [] for name in [OURS, *([] if self.options.no_peers else cell.peers)]}
        failures = {}
        for _ in range(self.options.repeats):
            for name, done in runs.items():
                if name in failures or (done and done[0].seconds > SLOW):
                    continue
                try:
                    done.append(apart(job.run, tools[name], timeout=self.options.timeout))
                except RunError as error:
                    failures[name] = error
        by_time = {name: sorted(done, key=lambda run: run.seconds) for name, done in runs.items()}
        return {name: done[len(done) // 2] for name, done in by_time.items() if done} | failures

    def floor_seconds(self, cell: Cell, job: Job, ours: Run, decoding: float) -> float:
        """Later passes decode again what the limit cannot keep."""
        kept = min(1, parse_bytes(cell.limit) / job.workload.nbytes) if cell.limit else 1
        seconds = decoding * (1 + (ours.passes - 1) * (1 - kept))
        if cell.via == "command":
            seconds += self.once(floor.start_seconds)
        if not ours.method:
            return seconds
        if ours.method not in floor.SPARE_VECTORS:
            size = min(job.workload.rows, job.workload.columns)
            seconds += self.once(floor.eigen_seconds, size, ours.components)
        route = ours.method, ours.passes, ours.components
        return seconds + self.once(floor.blas_seconds, job.workload, *route)

    def figures(self, cell: Cell) -> list[str]:
        job = self.job(cell)
        peers = self.median_runs(cell, job)
        if isinstance(ours := peers.pop(OURS), RunError):
            raise ours
        failed = [name for name, run in peers.items() if isinstance(run, RunError)]
        failures = [f"({name} {peers.pop(name)})" for name in failed]
        decoding = 0 if cell.via == "memory" else self.once(floor.decoding_seconds, job.path)
        least = self.floor_seconds(cell, job, ours, decoding)
        method = ours.method + f" x{ours.passes}" * (ours.passes > 1)
        name, *comparison = compared(ours, peers)
        above = [figure(least, 2), f"{ours.seconds / least:.1f}"] if least else ["", ""]
        return [method, *shown(ours), " ".join([name, *failures]), *comparison, *above]

    def row(self, cell: Cell) -> str:
        try:
            figures = self.figures(cell)
        except RunError as error:
            figures = [str(error)] + [""] * 11
        return f"| {' | '.join([*cell[:3], *figures])} |"


def figure(value: float, digits: int) -> str:
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def shown(run: Run) -> list[str]:
    error = "" if run.error is None else f"{run.error:.0e}" if run.error else "0"
    return [figure(run.seconds, 3), f"{run.peak / 1e6:.0f}", error]


def compared(ours: Run, peers: dict[str, Run]) -> list[str]:
    """The fastest peer and its figures; its time over ours, and that of the fastest as accurate."""
    if not peers:
        return [""] * 6
    name = min(peers, key=lambda name: peers[name].seconds)
    enough = max(ACCURATE, ours.error or 0)
    equal = [run.seconds for run in peers.values() if (run.error or 0) <= enough]
    ratios = [
        f"{s / ours.seconds:.2f}" if s else "" for s in (peers[name].seconds, min(equal or [0]))
    ]
    return [name, *shown(peers[name]), *ratios]


def machine() -> str:
    versions = [f"Python {platform.python_version()}"]
    for name in LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(name)}")
    blas = {
        f"{library['internal_api']} {library['version']} ({library.get('architecture')} kernels)"
        for library in threadpool_info()
        if library["user_api"] == "blas"
    }
    return f"{floor.CORES} cores; {', '.join(sorted(blas))}; {', '.join(versions)}"


def import_tools(peers: set[str]) -> None:
    """Every run is forked from this process, so none times an import."""
    import_all_of_ours()
    for peer, module in ("scanpy", "scanpy"), ("dask-ml", "dask_ml.decomposition"):
        if any(name.startswith(peer) for name in peers):
            with contextlib.suppress(ImportError):  # its cells will say so
                import_module(module)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path)
    add("filters", nargs="*", help="regular expressions; run the cells whose line matches any")
    add("--data", type=Path, default=os.getenv("PCA_DASK_DATA"), help="holds mnist_70000.npz")
    add("--repeats", type=int, default=3, help="the median is shown; 0 only writes the data")
    add("--no-peers", action="store_true")
    add("--timeout", type=float, default=120, help="seconds for one run")
    add("--list", action="store_true", help="print the cells' lines, and run nothing")
    return parser.parse_intermixed_args()


def main() -> None:
    options = parse_arguments()
    lines = [(f"{group}: {' / '.join(c[:3])}", c) for group in GROUPS for c in GROUPS[group]]
    chosen = [(line, cell) for line, cell in lines if re.search("|".join(options.filters), line)]
    grid = Grid(options)
    if options.list or not options.repeats:
        for line, cell in chosen:
            print(line, flush=True)
            if not options.list and cell.data in grid.data:
                grid.job(cell)
        return
    import_tools({peer for _, cell in chosen for peer in cell.peers if not options.no_peers})
    print(f"{machine()}\n\n{HEADER}", flush=True)
    for _, cell in chosen:
        print(grid.row(cell), flush=True)


if __name__ == "__main__":
    main()
