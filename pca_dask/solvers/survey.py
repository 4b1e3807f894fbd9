"""What a sample foretells: the precision that a fit needs, its rank, and how Krylov would fare."""

import contextlib
from dataclasses import dataclass

import numpy as np

from pca_dask.blocks import Block
from pca_dask.errors import NonFiniteError
from pca_dask.kernels.finite import require_finite
from pca_dask.kernels.threads import blas_threads_for
from pca_dask.kernels.tiles import norm
from pca_dask.solvers.base import Goal, OutOfRangeError, Precision, Start, squaring_error
from pca_dask.solvers.krylov.sizes import n_guesses
from pca_dask.solvers.rounding import FLOAT32_FLOOR
from pca_dask.solvers.sample import draw, shape_of
from pca_dask.solvers.sample_pca import SamplePCA, decompose

_FLAT, _FLAT_PASSES = 1.7, 7  # a sample spreads even equal variances by about 1.5


@dataclass(frozen=True)
class Forecast:
    precision: Precision
    rank: int
    start: Start | None = None
    krylov_passes: int = 0  # at least


def survey(blocks: list[Block], goal: Goal, wants_start: bool, spare_bytes: float) -> Forecast:
    sample = draw(blocks, goal, wants_start, spare_bytes)
    if shape_of(sample)[0] < 2 or not any(part.weight for part in sample):
        return Forecast(max(goal.precision, Precision.DOUBLE), goal.rank)
    try:
        with blas_threads_for(50 * sum(part.values.size for part in sample)):
            return _forecast(sample, goal, wants_start)
    except NonFiniteError:
        for block in blocks:  # to name its place in the input
            require_finite(block)
        raise


def _forecast(sample: list[Block], goal: Goal, wants_start: bool) -> Forecast:
    rank, start = goal.rank, None
    for precision in (Precision.SINGLE, Precision.DOUBLE)[min(goal.precision, Precision.DOUBLE) :]:
        with contextlib.suppress(OutOfRangeError):
            found = decompose(sample, goal, precision, n_guesses(goal) * wants_start)
            rank, start = _rank(goal, found), found.start if wants_start else None
            if precision >= goal.precision and _is_enough(precision, goal, found, rank):
                return Forecast(precision, rank, start, _FLAT_PASSES * _is_flat(goal, found))
    return Forecast(Precision.FULL, rank, start)


def _rank(goal: Goal, found: SamplePCA) -> int:
    if goal.settings.fraction is None:
        return goal.rank
    explained = np.cumsum((found.values / (found.total or 1)) ** 2)
    return min(int(np.searchsorted(explained, goal.settings.fraction)) + 1, *goal.layout.shape)


def _is_flat(goal: Goal, found: SamplePCA) -> bool:
    """Whether the variances hardly fall between the last wanted one and the end of a block."""
    last, values = n_guesses(goal), found.values
    if not goal.rank < last <= min(len(values), found.n_rows // 4):
        return False
    return bool(values[goal.rank - 1] < np.sqrt(_FLAT) * values[last - 1])


def _is_enough(precision: Precision, goal: Goal, found: SamplePCA, rank: int) -> bool:
    # A sample says nothing of values past its rows, and its own last ones are too small.
    values = found.values[: min(rank, found.n_rows // 2)]
    if not len(values):
        return True
    if rank >= goal.layout.shape[0] and goal.settings.center:  # the last value is zero
        return False
    share_left = 1 - (norm(values) / (found.total or np.inf)) ** 2
    has_noise = len(values) == rank < min(goal.layout.shape) - 1
    if has_noise and np.finfo(precision.dtype).eps > share_left * np.sqrt(goal.tol):
        return False
    if precision is Precision.DOUBLE:
        return bool(squaring_error(values)[-1] < goal.tol)
    if found.float32_errors is not None and len(values) == rank:
        # All the rows need more components for a fraction than a sample does, and smaller ones.
        margin = 0.8 if goal.settings.fraction is None else 0.4
        return bool(found.float32_errors[:rank].max() < margin * goal.tol)
    # Gram and Krylov round to about a thirtieth of this against the first variance.
    return bool(values[0] ** 2 * FLOAT32_FLOOR / 30 <= (goal.tol - FLOAT32_FLOOR) * values[-1] ** 2)
