"""Improve a sample's guesses by products with the first rows, which cost no read of their own.

The error of a start falls as one over the rows that it has seen, and so does that of every pass
after it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pca_dask.blocks import Array, Pass
from pca_dask.kernels.rows import threads_for_rows
from pca_dask.solvers.base import Goal, Lead, OutOfRangeError, Precision, Start
from pca_dask.solvers.krylov.basis import Basis
from pca_dask.solvers.krylov.operator import ScatterOperator
from pca_dask.solvers.krylov.sizes import block_width
from pca_dask.solvers.sample import survey_bytes, wanted_rows

_SPARSE_STEPS = 3
_USUAL_ROWS, _HASTY_ROWS, _LEAST_HASTY_ROWS = 6000, 30_000, 12_000
_SPARSE_SHARE, _USUAL_SHARE, _HASTY_SHARE = 0.1, 0.2, 0.36  # of the rows, at most
_MOST_HASTY_RANK = 32  # past it, the wider block costs more than the pass that it saves


def may_hasten(goal: Goal) -> bool:
    is_first_try = goal.krylov_passes == Goal.krylov_passes and goal.settings.fraction is None
    is_tall = goal.layout.shape[0] * _HASTY_SHARE >= _LEAST_HASTY_ROWS
    if not (is_first_try and is_tall and goal.rank <= _MOST_HASTY_RANK):
        return False
    return block_width(replace(goal, hasty=True)) > block_width(goal)


def lead(goal: Goal, start_bytes: float, unused_bytes: tuple[float, ...], growth: float) -> Lead:
    sampled, density = wanted_rows(goal), goal.layout.density
    with_sample = partial(Lead, sampled, survey_bytes(goal), start_bytes, unused_bytes, growth)
    if goal.hasty:
        return with_sample((5 * sampled, _HASTY_ROWS), _LEAST_HASTY_ROWS, _HASTY_SHARE)
    if density is None:
        return with_sample((_USUAL_ROWS,), 4 * sampled, _USUAL_SHARE)
    least = max(4 * sampled, int(4 * goal.rank / density))  # more entries than the guesses have
    return with_sample((least,) * _SPARSE_STEPS, least, _SPARSE_SHARE)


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
