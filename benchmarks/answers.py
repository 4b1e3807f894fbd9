"""The float64 variances that a fit should find, worked out once without pca_dask."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh
from threadpoolctl import threadpool_limits
from workloads import K, load_whole


class Problem(NamedTuple):
    """What is asked for, and so is the same for every tool."""

    k: int | float | None = K
    standardize: bool = False
    weighted: bool = False
    centred: bool = True
    scores: bool = False  # whether the command line writes them too


PLAIN = Problem()


def weights(rows: int) -> np.ndarray:
    return 1 + np.arange(rows) % 3


def _of_dense(x: np.ndarray, problem: Problem) -> np.ndarray:
    """These spectra are mild enough to square."""
    if np.isnan(x.sum()):
        x = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
    if problem.weighted:
        x = np.repeat(x, weights(len(x)), axis=0)
    if problem.centred:
        x -= x.mean(axis=0)
    if problem.standardize:
        x /= x.std(axis=0)
    with threadpool_limits(1):  # on threads, OpenBLAS crashes on so large a product
        product = x.T @ x if len(x) > x.shape[1] else x @ x.T
    variances = scipy.linalg.eigvalsh(product, overwrite_a=True)[::-1] / (len(x) - 1)
    if isinstance(problem.k, float):
        return variances[: np.searchsorted(variances.cumsum() / variances.sum(), problem.k) + 1]
    return variances[: problem.k]


def _of_sparse(x, problem: Problem) -> np.ndarray:
    assert not problem.standardize and not problem.weighted
    n, d = x.shape
    mean = np.ravel(x.mean(axis=0)) * problem.centred
    scatter = LinearOperator((d, d), lambda v: x.T @ (x @ v - mean @ v), dtype=float)
    return np.sort(eigsh(scatter, problem.k, return_eigenvectors=False))[::-1] / (n - 1)


def true_variances(path: Path, problem: Problem = PLAIN) -> np.ndarray:
    """Kept beside the data."""
    variant = "" if problem == PLAIN else "-" + "-".join(map(str, problem))
    answer = path.with_name(f"{path.name.removesuffix('.zarr')}{variant}.npy")
    if not answer.exists():
        x = load_whole(path).astype(np.float64)
        np.save(answer, (_of_sparse if sparse.issparse(x) else _of_dense)(x, problem))
    return np.load(answer)


def worst_error(variances, truth: np.ndarray) -> float:
    """Relative; the wrong number of components counts as 1."""
    return np.abs(np.divide(variances, truth) - 1).max() if len(variances) == len(truth) else 1.0
