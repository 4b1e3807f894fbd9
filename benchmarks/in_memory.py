"""Arrays in memory beside scikit-learn's defaults and, given MNIST, CCIPCA beside IncrementalPCA.

    python benchmarks/in_memory.py [MNIST.npz]

The file holds `X`, 70,000 x 784, and `y`.
"""

import sys
import time

import numpy as np
from sklearn import decomposition
from workloads import Workload, dense_chunks

import pca_dask

SHAPES = [(150, 4), (1_797, 64), (1_000, 1_000), (400, 4_096), (20_000, 200), (70_000, 784)]


def best_time(call, budget=1.0):
    times = []
    while len(times) < 2 or (sum(times) < budget and len(times) < 200):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def fits() -> None:
    print("| shape | type | k | ours ms | error | scikit-learn ms | error |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for n, d in SHAPES:
        for dtype in np.float32, np.float64:
            x, k = next(dense_chunks(Workload(n, d, n))).astype(dtype), min(20, d // 2)
            centred = x - x.mean(axis=0, dtype=float)
            product = centred.T @ centred if n > d else centred @ centred.T
            truth, cells = np.linalg.eigvalsh(product)[: -k - 1 : -1] / (n - 1), []
            for kind in pca_dask.PCA, decomposition.PCA:
                time.sleep(0.3)  # for the other library's BLAS threads to stop spinning
                seconds, pca = best_time(lambda: kind(k).fit(x))  # noqa: B023
                cells += [
                    f"{1e3 * seconds:.1f}",
                    f"{np.abs(pca.explained_variance_ / truth - 1).max():.0e}",
                ]
            print(f"| {n:,} x {d:,} | {dtype.__name__} | {k} | {' | '.join(cells)} |", flush=True)


def streams(path: str) -> None:
    data = np.load(path)
    x = data["X"]
    covariance = np.cov(x.T)
    best = np.linalg.eigvalsh(covariance)[-20:].sum()
    print("\n| MNIST, k = 20 | seconds | variance lost |\n|---|--:|--:|")
    for name, model, rows in [
        ("CCIPCA", pca_dask.CCIPCA(20), x),
        (
            "CCIPCA, rows sorted by class",
            pca_dask.CCIPCA(20),
            x[np.argsort(data["y"], kind="stable")],
        ),
        ("scikit-learn IncrementalPCA", decomposition.IncrementalPCA(20), x),
    ]:
        seconds, axes = best_time(lambda: model.fit(rows).components_)  # noqa: B023
        print(f"| {name} | {seconds:.2f} | {1 - np.trace(axes @ covariance @ axes.T) / best:.0e} |")


if __name__ == "__main__":
    fits()
    if sys.argv[1:]:
        streams(sys.argv[1])
