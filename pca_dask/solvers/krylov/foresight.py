"""Aim the second pass by one more product with the first rows.

The exact correction for a residual r is (value - A)^-1 r. If what is left of A lies between 0 and
b, the best linear stand-in for that is (value - b + A) r, and the first rows give about A r. They
only choose directions: every value and error still comes from whole passes.
"""

import numpy as np

from pca_dask.blocks import Array
from pca_dask.kernels.rows import multiply, threads_for_rows
from pca_dask.solvers.base import Rehearsal
from pca_dask.solvers.krylov.assessment import Assessment
from pca_dask.solvers.krylov.basis import Basis
from pca_dask.solvers.krylov.needs import Needs, passes_to_go
from pca_dask.solvers.krylov.operator import ScatterOperator

_WORTH_FORESIGHT = 0.7  # passes to go
_LEAST_SIGNAL = 8  # over the noise of the sampling, for foresight to gain more than it spoils


def foreseen(
    needs: Needs, now: Assessment, basis: Basis, operator: ScatterOperator, rehearsal: Rehearsal
) -> Array:
    """Better directions than the needs' own, in the pending rows, which this adds to."""
    found, n_samples = now.found, now.goal.layout.shape[0]
    n_guesses = len(found.ritz_values) - found.n_random
    beyond = max(found.values[max(n_guesses - 1, 0)], found.largest_pending)
    rest = operator.trace - found.values[:n_guesses].sum()
    noise = rest * (1 / rehearsal.n_rows - 1 / n_samples)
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
