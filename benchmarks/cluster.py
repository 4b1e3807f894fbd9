"""What a fit on two workers moves and costs the scheduler, also for a store of 100,000 chunks.

python benchmarks/cluster.py FOLDER [tall | big | chunks ...]
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import psutil
import zarr
from distributed import Client
from job import two_workers
from measure import status_bytes
from workloads import WORKLOADS, K, written

import pca_dask


def worker_counts(dask_worker) -> list[float]:
    spilled = dask_worker.data.cumulative_metrics["disk-write", "bytes"]
    return [dask_worker.state.executed_count, dask_worker.transfer_outgoing_bytes_total, spilled]


def scheduler_process(client: Client) -> psutil.Process:
    return psutil.Process(client.run_on_scheduler(lambda: psutil.Process().pid))


def counts(client: Client) -> np.ndarray:
    """So far: tasks, bytes that workers sent, bytes spilled, and the scheduler's CPU seconds."""
    totals = np.sum(list(client.run(worker_counts).values()), axis=0)
    return np.append(totals, sum(scheduler_process(client).cpu_times()[:2]))


def traffic(name: str, folder: Path, client: Client) -> None:
    path, pca = written(name, WORKLOADS[name], folder), pca_dask.PCA(K)
    pca.fit(path)  # the workers import
    before = counts(client)
    pca.fit(path)
    tasks, sent, spilled, scheduling = counts(client) - before
    workers = client.run(lambda: psutil.Process().pid).values()
    peak = max(status_bytes(pid, "VmHWM") for pid in workers)
    print(
        f"{name}: {pca.solver_} in {pca.n_passes_} passes, {tasks:.0f} tasks, "
        f"workers sent {sent / 1e6:.1f} MB, spilled {spilled:.0f} B, peak {peak / 1e6:.0f} MB; "
        f"scheduler {1e3 * scheduling / tasks:.1f} ms a task"
    )


def many_chunks(client: Client) -> None:
    with tempfile.TemporaryDirectory() as folder:
        shape, rng = (10_000_000, 8), np.random.default_rng(0)
        zarr.create_array(folder, shape=shape, chunks=(100, 8), dtype="f4", compressors=None)
        for index in range(100_000):
            (chunk := Path(folder, "c", str(index))).mkdir(parents=True)
            (chunk / "0").write_bytes(rng.random((100, 8), np.float32).tobytes())
        watch("100,000 Zarr chunks", folder, client)


def watch(name: str, data, client: Client) -> None:
    scheduler, times = scheduler_process(client), []
    before, memory, start = counts(client), scheduler.memory_info().rss, time.perf_counter()

    def listen(progress) -> None:
        times.extend([time.perf_counter() - start] * (progress.done_bytes > 0))

    with pca_dask.progress(listen), warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # such as Dask's of a large graph
        pca_dask.PCA(2).fit(data)
    tasks, _, _, scheduling = counts(client) - before
    print(
        f"{name}: first block after {times[0]:.1f} s, last after {times[-1]:.1f} s, {tasks:.0f} "
        f"tasks, scheduler {scheduling:.2f} s and "
        f"{(status_bytes(scheduler.pid, 'VmHWM') - memory) / 1e6:.0f} MB more"
    )


def main(folder: str, *names: str) -> None:
    with two_workers("1GB") as cluster, Client(cluster) as client:
        for name in names or ("tall", "big", "chunks"):
            many_chunks(client) if name == "chunks" else traffic(name, Path(folder), client)


if __name__ == "__main__":
    main(*sys.argv[1:])
