"""Two worker processes beside two threads, what a fit moves, and a store of 100,000 chunks.

python benchmarks/cluster.py FOLDER [tall | big | chunks ...]
"""

import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import dask
import numpy as np
import psutil
import zarr
from distributed import Client, Nanny, SpecCluster
from workloads import WORKLOADS, K, prepare

import pca_dask

RUNS = 3
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


def two_workers() -> SpecCluster:
    """The scheduler has a process of its own, so that its time and memory can be told."""
    from distributed.deploy.subprocess import SubprocessScheduler

    worker = {
        "cls": Nanny,
        "options": {"nthreads": 1, "memory_limit": "1GB", "silence_logs": 40, **LOOPBACK},
    }
    scheduler = {"cls": SubprocessScheduler, "options": {"scheduler_kwargs": LOOPBACK}}
    return SpecCluster({0: worker, 1: worker}, scheduler)


def worker_counts(dask_worker) -> list[float]:
    spilled = dask_worker.data.cumulative_metrics["disk-write", "bytes"]
    return [dask_worker.state.executed_count, dask_worker.transfer_outgoing_bytes_total, spilled]


def scheduler_process(client: Client) -> psutil.Process:
    return psutil.Process(client.run_on_scheduler(lambda: psutil.Process().pid))


def counts(client: Client) -> np.ndarray:
    """So far: tasks, bytes that workers sent, bytes spilled, and the scheduler's CPU seconds."""
    totals = np.sum(list(client.run(worker_counts).values()), axis=0)
    return np.append(totals, sum(scheduler_process(client).cpu_times()[:2]))


def peak_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith("VmHWM")).split()[1])


def timed_fit(path: Path, **options) -> tuple[float, pca_dask.PCA]:
    start = time.perf_counter()
    pca = pca_dask.PCA(K, **options).fit(path)
    return time.perf_counter() - start, pca


def compare(name: str, folder: Path, client: Client) -> None:
    path, truth = prepare(name, WORKLOADS[name], folder)
    first, threaded, clustered, used = timed_fit(path)[0], [], [], []
    for _ in range(RUNS):
        with dask.config.set(scheduler="threads", num_workers=2):
            threaded.append(timed_fit(path, memory_limit="1GB")[0])
        before = counts(client)
        seconds, pca = timed_fit(path)
        clustered.append(seconds)
        used.append(counts(client) - before)
    threads, workers = statistics.median(threaded), statistics.median(clustered)
    tasks, sent, _, scheduling = np.median(used, axis=0)
    peak = max(map(peak_bytes, client.run(lambda: psutil.Process().pid).values()))
    print(
        f"{name}: threads {threads:.2f} s, workers {workers:.2f} s ({workers / threads:.2f}x; "
        f"{first:.2f} s at first), {pca.solver_} in {pca.n_passes_} passes, "
        f"error {np.abs(pca.explained_variance_ / truth - 1).max():.0e}\n"
        f"  {tasks:.0f} tasks, workers sent {sent / 1e6:.1f} MB, "
        f"spilled {counts(client)[2]:.0f} B, peak {peak / 1e6:.0f} MB; "
        f"scheduler {1e3 * scheduling:.0f} ms, "
        f"{1e3 * scheduling / tasks:.1f} ms a task"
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
        f"{(peak_bytes(scheduler.pid) - memory) / 1e6:.0f} MB more"
    )


def main(folder: str, *names: str) -> None:
    with two_workers() as cluster, Client(cluster) as client:
        for name in names or ("tall", "big", "chunks"):
            many_chunks(client) if name == "chunks" else compare(name, Path(folder), client)


if __name__ == "__main__":
    main(*sys.argv[1:])
