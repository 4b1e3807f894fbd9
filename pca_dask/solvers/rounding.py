"""What float32 products did to a scatter matrix's eigenvalues, from its measured diagonal.

Repeated values, duplicate columns and outliers make rounding add up instead of cancel, so how far
it cancels is measured, not assumed.
"""

import numpy as np

from pca_dask.blocks import Array
from pca_dask.kernels.lapack import add_product
from pca_dask.kernels.tiles import spans

FLOAT32_FLOOR = 1.2e-7  # rounding in the shift, which no check sees
_NOISE_IN_ONE_ROW = 1e-5  # rounding that is only noise stays under this over sqrt(rows)
_LEAST_SHARED = 1 / 16
_DEVIATIONS = 7


def float32_error(
    matrix: Array, slip: Array, n_rows: float, axes: Array, gain: Array, kept: Array
) -> Array:
    """The relative error in each kept variance. `slip` is the rounding in the diagonal.

    Every entry is given the diagonal's relative rounding. The share of it that columns have in
    common gets the worst signs, and the rest adds up as independent errors do.
    """
    diagonal = matrix.diagonal()
    if not (varies := diagonal > 0).any():
        return np.full(len(kept), FLOAT32_FLOOR)
    signed = slip / np.where(varies, diagonal, np.inf)
    relative = np.maximum(np.abs(signed), np.median(np.abs(signed[varies])))
    variances = np.maximum(kept**2, 1e-100)
    worst, residuals = _with_worst_signs(matrix, np.sqrt(relative), axes, gain)
    on_diagonal = np.einsum("ij,ij,j->i", axes, axes, relative * diagonal)
    errors = on_diagonal + (shared := _shared(signed[varies], n_rows)) * (worst - on_diagonal)
    if shared < 1:
        scattered = np.einsum("ij,ij,j->i", axes, axes, relative * diagonal * _n_copies(matrix))
        errors = np.minimum(errors + _DEVIATIONS * scattered, worst)
    return np.maximum(errors / variances, np.minimum(residuals / variances, 1) ** 2) + FLOAT32_FLOOR


def _with_worst_signs(matrix: Array, roots: Array, axes: Array, gain: Array) -> tuple[Array, Array]:
    """Bounds on v'E v and on the length of E v."""
    weighted, spread = np.abs(axes) * roots, np.zeros(axes.shape)
    for rows in spans(len(matrix), 256):
        add_product(spread, weighted[:, rows], np.abs(matrix[rows]))
    lengths = np.linalg.norm(spread * (roots * gain), axis=1)
    return np.einsum("ij,ij->i", spread, weighted), lengths


def _shared(signed: Array, n_rows: float) -> float:
    """Twice what may be bias, which can be larger off the diagonal than on it."""
    size = np.abs(signed).mean()
    is_noise = 0 < size < _NOISE_IN_ONE_ROW / np.sqrt(max(n_rows, 2048))
    return float(2 * (abs(signed.mean()) / size if is_noise else 1) + _LEAST_SHARED)


def _n_copies(matrix: Array) -> Array:
    """How many columns are multiples of each, and may thus round alike."""
    norms = np.sqrt(np.maximum(matrix.diagonal(), 0))
    bands = spans(len(matrix), 64)
    return np.concatenate(
        [(np.abs(matrix[r]) > np.outer((1 - 1e-5) * norms[r], norms)).sum(axis=1) for r in bands]
    )
