"""The small dense decompositions that end a fit, and what they cost."""

import contextlib

import numpy as np
from scipy import linalg

from pca_dask.blocks import Array
from pca_dask.kernels.tiles import norm
from pca_dask.moments import Moments
from pca_dask.solvers.base import Goal, OutOfRangeError, Precision
from pca_dask.solvers.selection import check_shape, count_kept


def _wants_few(count: int | None, size: int) -> bool:
    return count is not None and size >= 100 and 0 < count <= size // 6


def eigen_cost(goal: Goal, size: int) -> tuple[float, float]:
    """Seconds and bytes to decompose a symmetric matrix, beyond the matrix."""
    if _wants_few(goal.settings.count, size):
        return size**3 / 45e9 + size**2 * 2e-8, 8 * size * (2 * goal.rank + 64)
    return size**3 / 10e9 + size**2 * 5e-8, 16 * size**2


def svd_cost(size: int) -> tuple[float, float]:
    return size**3 / 4e9 + size**2 * 1e-7, 48 * size**2


def roots_of_eigenpairs(matrix: Array, count: int | None) -> tuple[Array, Array]:
    """Square roots of the leading eigenvalues, and the eigenvectors as rows. Destroys `matrix`."""
    size = len(matrix)
    if not np.isfinite(matrix.trace()):
        raise OutOfRangeError
    few = count is not None and _wants_few(count, size)
    wanted = {"subset_by_index": (size - (count or 0), size - 1)} if few else {"driver": "evd"}
    diagonal = matrix.diagonal().copy()
    values = None
    with contextlib.suppress(linalg.LinAlgError):
        values, vectors = linalg.eigh(matrix.T, overwrite_a=True, check_finite=False, **wanted)
    if values is None or (few and len(values) != count):  # bisection can fail in a tight cluster
        np.fill_diagonal(matrix, diagonal)
        values, vectors = linalg.eigh(matrix.T, lower=False, overwrite_a=True, driver="ev")
    return np.sqrt(np.maximum(values[::-1], 0)), vectors.T[::-1]


def singular_triplets(matrix: Array) -> tuple[Array, Array, Array]:
    if not np.isfinite(matrix).all():
        raise OutOfRangeError
    try:
        return linalg.svd(matrix, full_matrices=False, check_finite=False)  # type: ignore[no-any-return]
    except linalg.LinAlgError:  # divide and conquer fails now and then; QR iteration is slower
        return linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")  # type: ignore[no-any-return]


def choose_count(goal: Goal, moments: Moments, singular_values: Array) -> int:
    n_samples = goal.n_samples(moments)
    check_shape(goal.settings, n_samples, len(moments.mean))
    return count_kept(goal.settings, singular_values, norm(goal.norms(moments)), n_samples)


def rest_by_difference(
    goal: Goal, moments: Moments, kept: Array, precision: Precision
) -> tuple[float, float]:
    """The length of what the kept components leave out, and the relative error of its square."""
    total = norm(goal.norms(moments))
    if not total or len(kept) >= min(
        goal.n_samples(moments) - goal.settings.center, len(moments.mean)
    ):
        return 0.0, 0.0
    share = max(1 - float(((kept / total) ** 2).sum()), 0)
    return total * np.sqrt(share), float(np.finfo(precision.dtype).eps) / max(share, 1e-100)


def underflowed(mean_squares: Array, precision: Precision) -> Array:
    return mean_squares < (1e-30 if precision is Precision.SINGLE else 1e-280)
