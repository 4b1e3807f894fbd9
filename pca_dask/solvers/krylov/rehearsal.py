"""Improve a sample's guesses by products with the first rows, which cost no read of their own.

The error of a start falls as one over the rows that it has seen, and so does that of every pass
after it.
"""

from collections.abc import Callable, Sequence
from typing import Any

from pca_dask.blocks import Array, Pass
from pca_dask.kernels.rows import threads_for_rows
from pca_dask.solvers.base import Goal, Lead, OutOfRangeError, Precision, Start
from pca_dask.solvers.krylov.basis import Basis
from pca_dask.solvers.krylov.operator import ScatterOperator
from pca_dask.solvers.sample import wanted_rows

_SPARSE_STEPS = 3
_USUAL_ROWS, _HASTY_ROWS, _LEAST_HASTY_ROWS = 6000, 30_000, 12_000


def lead(goal: Goal, unused_bytes: tuple[float, ...]) -> Lead:
    sampled, density = wanted_rows(goal), goal.layout.density
    if goal.hasty:
        return Lead(sampled, (5 * sampled, _HASTY_ROWS), _LEAST_HASTY_ROWS, 0.36, unused_bytes)
    if density is None:
        return Lead(sampled, (_USUAL_ROWS,), 4 * sampled, 0.2, unused_bytes)
    least = max(4 * sampled, int(4 * goal.rank / density))  # more entries than the guesses have
    return Lead(sampled, (least,) * _SPARSE_STEPS, least, 0.1, unused_bytes)


def rehearsed(
    start: Start, steps: Sequence[Callable[[Pass[Any]], Any]], goal: Goal, precision: Precision
) -> Start:
    """Each step runs a pass over some of the first rows."""
    if not len(rows := start.components):
        return start
    coming = iter(steps)
    operator = ScatterOperator(
        lambda task, sweep=0: next(coming)(task), goal, precision, start.moments
    )
    try:
        rows = operator.apply(rows)
        for _ in steps[1:]:
            rows = operator.apply(_orthonormal(rows, precision))
    except OutOfRangeError:
        return start
    return Start(operator.moments, rows)


def _orthonormal(rows: Array, precision: Precision) -> Array:
    basis = Basis(len(rows), rows.shape[1], precision.dtype)
    with threads_for_rows(*rows.shape):
        basis.add_rows(rows)
    return basis.pending
