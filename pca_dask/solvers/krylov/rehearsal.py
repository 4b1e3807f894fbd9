"""Learn from products with the first rows, which cost no read of their own."""

import numpy as np

from pca_dask.blocks import Array
from pca_dask.kernels.rows import multiply, threads_for_rows
from pca_dask.solvers.base import (
    Attempt,
    Goal,
    OutOfRangeError,
    Precision,
    Rehearsal,
    Rehearsals,
    Start,
)
from pca_dask.solvers.krylov.assessment import Assessment
from pca_dask.solvers.krylov.basis import Basis
from pca_dask.solvers.krylov.needs import Needs, passes_to_go
from pca_dask.solvers.krylov.operator import ScatterOperator
from pca_dask.solvers.sample import wanted_rows

_SPARSE_STEPS = 3
_MOST_ROWS, _SAVING_ROWS = 30_000, 9000
_SPARSE_SHARE, _DENSE_SHARE = 0.1, 0.3  # of the rows, at most
_MOST_SAVING_RANK = 32
_WORTH_FORESIGHT = 0.7  # passes to go
_LEAST_SIGNAL = 8  # over the noise of the sampling, for foresight to gain more than it spoils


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


def foreseen(
    needs: Needs, now: Assessment, basis: Basis, operator: ScatterOperator, rehearsal: Rehearsal
) -> Array:
    """Directions that are a pass ahead of the needs, as far as the first rows can tell.

    The exact correction for a residual r is (value - A)^-1 r. If what is left of A lies between 0
    and b, the best linear stand-in for that is (value - b + A) r, and the first rows give A r.
    They only choose directions: every value and error still comes from whole passes.
    """
    found, n_samples = now.found, now.goal.layout.shape[0]
    n_guesses = len(found.ritz_values) - found.overlaps.shape[1]
    beyond = max(found.values[max(n_guesses - 1, 0)], found.largest_pending)
    noise = (operator.trace - found.values[:n_guesses].sum()) * (
        1 / rehearsal.n_rows - 1 / n_samples
    )
    if passes_to_go(now) < _WORTH_FORESIGHT or beyond < _LEAST_SIGNAL * noise:
        return needs.directions
    plain = needs.directions / np.maximum(np.linalg.norm(needs.directions, axis=0), 1e-300)
    with threads_for_rows(*basis.pending.shape):
        rows = multiply(plain.T, basis.pending)
    products, share = operator.apply_in_part(rows, rehearsal.run)
    with threads_for_rows(*basis.pending.shape):
        ahead = basis.widen(products) / (share or np.inf)
    ahead *= np.linalg.norm(ahead, axis=0) < 1.5 * beyond  # or those rows are unlike the rest
    ahead[: len(plain)] += plain * np.maximum(needs.values - beyond, beyond / 100)
    return ahead


def _orthonormal(rows: Array, precision: Precision) -> Array:
    basis = Basis(len(rows), rows.shape[1], precision.dtype)
    with threads_for_rows(*rows.shape):
        basis.add_rows(rows)
    return basis.pending
