"""What a tool is handed: the data through one interface, the problem, and the means to be timed."""

import contextlib
import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import anndata
import dask.array as da
import numpy as np
import zarr
from answers import Problem, true_variances, worst_error
from distributed import Client, Nanny, SpecCluster
from distributed.deploy.subprocess import SubprocessScheduler
from measure import best_seconds, measured, read_into_page_cache
from workloads import Workload, load_whole

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
SMALL = 1e6  # bytes


class Run(NamedTuple):
    seconds: float
    peak: int
    error: float | None = None
    method: str = ""
    passes: int = 1
    components: int = 0


def two_workers(memory: str) -> SpecCluster:
    """The scheduler has a process of its own, so that its time and memory can be told."""
    logging.disable(logging.INFO)
    options = {"nthreads": 1, "memory_limit": memory, "silence_logs": 40, **LOOPBACK}
    worker = {"cls": Nanny, "options": options}
    scheduler = {"cls": SubprocessScheduler, "options": {"scheduler_kwargs": LOOPBACK}}
    return SpecCluster({0: worker, 1: worker}, scheduler)


@dataclass
class Job:
    path: Path
    workload: Workload
    via: str  # "path", "from_zarr", "Dask array", "memory", "command" or "cluster"
    problem: Problem
    settings: dict  # for pca_dask alone
    held: Any = None
    out: Path | None = None

    def run(self, tool) -> Run:
        read_into_page_cache(self.path)
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory(dir=self.path.parent))
            self.out = Path(folder, "out.zarr")
            if self.via == "memory":
                self.held = load_whole(self.path)
            if self.via == "cluster":
                stack.enter_context(Client(stack.enter_context(two_workers("2GB"))))
            return tool(self)

    def source(self):
        """The input as pca_dask gets it."""
        if self.via in ("from_zarr", "Dask array"):
            return self.lazy()
        return self.held if self.via == "memory" else self.path

    def whole(self):
        if self.via == "Dask array":
            return self.lazy().compute()
        return self.held if self.via == "memory" else load_whole(self.path)

    def lazy(self) -> da.Array:
        if self.workload.density:
            matrix = zarr.open_group(self.path, mode="r")["X"]
            return anndata.experimental.read_elem_lazy(matrix, (self.workload.chunk_rows, -1))
        x = da.from_zarr(self.path)
        return x.map_blocks(np.asarray) if self.via == "Dask array" else x

    def head(self):
        return self.lazy()[:2000].compute()

    def on_workers(self, prepare) -> None:
        if self.via == "cluster":
            Client.current().run(lambda: prepare() and None)

    def timed(self, call) -> tuple[Any, float, int]:
        """Calls too brief to time once are repeated."""
        result, seconds, peak = measured(call)
        if self.via == "cluster":  # the first call also made the scheduler import
            seconds = measured(call)[1]
        if seconds < 1 and (self.via == "memory" or self.workload.nbytes < SMALL):
            seconds = best_seconds(call)
        return result, seconds, peak

    def error(self, variances) -> float:
        return worst_error(variances, true_variances(self.path, self.problem))
