"""What float32 products did to a scatter matrix's eigenvalues, from its measured diagonal.

Repeated values, duplicate columns and outliers make rounding add up instead of cancel, so how far
it cancels is measured, not assumed. One column's rounding is one draw, which can be small by luck.
"""

import numpy as np

from pca_dask.blocks import Array
from pca_dask.kernels.lapack import add_product
from pca_dask.kernels.tiles import column_squares, spans

FLOAT32_FLOOR = 1.2e-7  # rounding in the shift, which no check sees
_NOISE_IN_ONE_ROW = 5e-6  # the usual rounding that is only noise is this over sqrt(rows)
_REPEATS_BIAS = 1e-6  # the usual rounding in sums of a few repeated products
_SUMS_ROUNDING = 1e-6
_SAMPLED_ROWS, _REPEATS = 32, 3
_FEW_COLUMNS = 8  # too few for their median to be trusted
_LEAST_SHARED = 1 / 16
_DEVIATIONS = 7
_LUCK = 3  # how much larger rounding may be off the diagonal than on it


def measured_slip(tile: Array, diagonal: Array) -> Array:
    """The rounding in the diagonal of a float32 tile' tile.

    A column of a few repeated values draws the same rounding in every row and tile, and a lucky
    draw says nothing of its products with other columns. So it gets at least the usual bias.
    """
    slip: Array = diagonal - column_squares(tile)
    sample = np.sort(tile[:: -(-len(tile) // _SAMPLED_ROWS)], axis=0)
    repeated = sample[_REPEATS:] == sample[:-_REPEATS]
    if not repeated.any():
        return slip
    inexact = sample[_REPEATS:].view(np.uint32) & 0xFFFF != 0  # 8 bits multiply and add exactly
    biased = (repeated & inexact).any(axis=0)
    return np.where(biased, np.maximum(np.abs(slip), _REPEATS_BIAS * diagonal), slip)


def with_poor_shifts(slip: Array, cancelled: Array, squares: Array) -> Array:
    """Where centring takes away most of the squares, the sums' own rounding counts too."""
    return slip + np.copysign(_SUMS_ROUNDING * cancelled * (cancelled > squares / 2), slip)


def float32_error(
    matrix: Array, slip: Array, n_rows: float, axes: Array, gain: Array, kept: Array
) -> Array:
    """The relative error in each kept variance. `slip` is the rounding in the diagonal.

    Every entry is given the diagonal's relative rounding. The share of it that columns have in
    common gets the worst signs, and the rest adds up as independent errors do. Columns that stand
    out from the noise, and components that rest on a few columns, are judged on their own too.
    """
    diagonal = matrix.diagonal()
    if not (rounded := (diagonal > 0) & (slip != 0)).any():
        return np.full(len(kept), FLOAT32_FLOOR)
    signed = slip / np.where(rounded, diagonal, np.inf)
    noise = _NOISE_IN_ONE_ROW / np.sqrt(max(n_rows, 2048))
    usual = max(np.median(np.abs(signed[rounded])), noise * (rounded.sum() < _FEW_COLUMNS))
    relative = np.maximum(np.abs(signed), usual) * rounded
    worst, residuals = _with_worst_signs(matrix, np.sqrt(relative), axes, gain)
    on_diagonal = np.einsum("ij,ij,j->i", axes, axes, relative * diagonal)
    errors = on_diagonal + (shared := _shared(signed[rounded], noise)) * (worst - on_diagonal)
    if shared < 1:
        scattered = np.einsum("ij,ij,j->i", axes, axes, relative * diagonal * _n_copies(matrix))
        errors = np.minimum(errors + _DEVIATIONS * scattered, worst)
    unmeasured = _between_pairs(matrix, relative, axes)
    if (biased := relative > 3 * noise).any():
        unmeasured += _between_biased(matrix, relative * biased, axes, gain)
    errors = np.maximum(errors, on_diagonal + _LUCK * unmeasured)
    variances = np.maximum(kept**2, 1e-100)
    return np.maximum(errors / variances, np.minimum(residuals / variances, 1) ** 2) + FLOAT32_FLOOR


def _with_worst_signs(matrix: Array, roots: Array, axes: Array, gain: Array) -> tuple[Array, Array]:
    """Bounds on v'E v and on the length of E v."""
    weighted, spread = np.abs(axes) * roots, np.zeros(axes.shape)
    for rows in spans(len(matrix), 256):
        add_product(spread, weighted[:, rows], np.abs(matrix[rows]))
    lengths = np.linalg.norm(spread * (roots * gain), axis=1)
    return np.einsum("ij,ij->i", spread, weighted), lengths


def _between_biased(matrix: Array, bias: Array, axes: Array, gain: Array) -> Array:
    """A bound on the part of v'E v that is off the diagonal."""
    worst: Array = _with_worst_signs(matrix, np.sqrt(bias), axes, gain)[0]
    worst -= np.einsum("ij,ij,j->i", axes, axes, bias * matrix.diagonal())
    return worst


def _between_pairs(matrix: Array, relative: Array, axes: Array) -> Array:
    """The deviation of v'E v if each entry off the diagonal rounds on its own."""
    norms = np.sqrt(np.maximum(matrix.diagonal(), 0))
    inverse, loadings = 1 / np.where(norms > 0, norms, np.inf), axes * norms
    unit = np.abs(loadings).max(axis=1, initial=1e-100)  # keeps fourth powers in range
    shares, total = (loadings / unit[:, None]) ** 2, np.zeros(axes.shape)
    for rows in spans(len(matrix), 256):
        sizes = matrix[rows] * inverse * inverse[rows, None]
        sizes *= np.maximum(relative[rows, None], relative)
        np.fill_diagonal(sizes[:, rows], 0)
        add_product(total, shares[:, rows], sizes**2)
    return unit**2 * np.sqrt(2 * np.einsum("ij,ij->i", total, shares))  # type: ignore[no-any-return]


def _shared(signed: Array, noise: float) -> float:
    """Twice what may be bias, which can be larger off the diagonal than on it."""
    size = np.abs(signed).mean()
    beyond_noise = 1 - min(2 * noise / size, 1) ** 2
    return float(2 * max(abs(signed.mean()) / size, beyond_noise) + _LEAST_SHARED)


def _n_copies(matrix: Array) -> Array:
    """How many columns are multiples of each, and may thus round alike."""
    norms = np.sqrt(np.maximum(matrix.diagonal(), 0))
    bands = spans(len(matrix), 64)
    return np.concatenate(
        [(np.abs(matrix[r]) > np.outer((1 - 1e-5) * norms[r], norms)).sum(axis=1) for r in bands]
    )
