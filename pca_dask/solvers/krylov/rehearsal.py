"""Improve a sample's guesses by products with the first rows, which the first pass then reuses."""

import numpy as np

from pca_dask.blocks import Array
from pca_dask.kernels.rows import threads_for_rows
from pca_dask.solvers.base import Attempt, Goal, OutOfRangeError, Precision, Rehearsals, Start
from pca_dask.solvers.krylov.basis import Basis
from pca_dask.solvers.krylov.operator import ScatterOperator
from pca_dask.solvers.sample import wanted_rows

_SPARSE_STEPS = 3
_MOST_ROWS, _SAVING_ROWS = 30_000, 9000
_SPARSE_SHARE, _DENSE_SHARE = 0.1, 0.3  # of the rows, at most
_MOST_SAVING_RANK = 32


def wanted_rehearsals(goal: Goal, precision: Precision) -> Rehearsals:
    if precision is Precision.FULL:
        return Rehearsals((), 0, 0)
    sampled, density = wanted_rows(goal), goal.layout.density
    if density is None:
        saving = _SAVING_ROWS if goal.rank <= _MOST_SAVING_RANK else np.inf
        return Rehearsals((2 * sampled, _MOST_ROWS), 4 * sampled, _DENSE_SHARE, saving)
    least = max(4 * sampled, int(4 * goal.rank / density))  # more entries than the guesses have
    return Rehearsals((least,) * _SPARSE_STEPS, least, _SPARSE_SHARE)


def rehearsed(start: Start, goal: Goal, attempt: Attempt) -> Start:
    """The error of a start falls as one over the rows that it has seen."""
    if not (attempt.rehearsals and start.is_sampled and len(rows := start.components)):
        return start
    moments, measured_rows = start.moments, 0
    try:
        for rehearsal in attempt.rehearsals:
            if measured_rows:
                rows = _orthonormal(rows, attempt.precision)
            if rehearsal.n_rows > measured_rows:  # a better mean saves the fit digits
                operator = ScatterOperator(goal, attempt.precision, moments)
            rows = operator.apply(rows, rehearsal.run)
            moments, measured_rows = operator.moments, rehearsal.n_rows
    except OutOfRangeError:
        return start
    return Start(moments, rows)


def _orthonormal(rows: Array, precision: Precision) -> Array:
    basis = Basis(len(rows), rows.shape[1], precision.dtype)
    with threads_for_rows(*rows.shape):
        basis.add_rows(rows)
    return basis.pending
