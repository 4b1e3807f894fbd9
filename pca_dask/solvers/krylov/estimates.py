"""The eigenpairs that a Krylov basis Q of an operator A shows, from Q'A Q alone."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from pca_dask.blocks import Array

TIED = 1e-5  # values that differ by less may be equal but for rounding


@dataclass(frozen=True)
class Estimates:
    """Eigenpairs, largest first. Vectors are columns of coordinates in the basis."""

    ritz_values: Array
    ritz_vectors: Array
    residuals: Array  # of the Ritz vectors, in the coordinates of the pending rows
    overlaps: Array  # of the Ritz vectors with the random start, a row for each
    pending_overlaps: Array  # the same for the pending rows
    values: Array  # Nystrom's, from A Q (Q'A Q)^-1 Q'A: half a pass better than Ritz's
    vectors: Array
    outside: Array  # the part of each of those vectors that A has not been applied to
    asymmetry: Array  # the rounding that shows in each value
    largest_pending: float  # A is at least this large where it has not been applied

    @property
    def n_random(self) -> int:
        """How many rows of the start were random."""
        return int(self.overlaps.shape[1])

    def folded_probe(self, first: int, value: float) -> Array:
        """For an eigenvector u of that eigenvalue, u'v = u'r / (value - ritz) for a Ritz pair."""
        gaps = np.maximum(value - self.ritz_values[first:], 1e-16 * value + 1e-150)
        return self.pending_overlaps + (self.residuals[:, first:] / gaps) @ self.overlaps[first:]

    def hidden_overlap(self, n_found: int, value: float) -> float:
        """The most that an unfound eigenvector above `value` can overlap the random start.

        Any fixed direction overlaps r standard normal vectors by about sqrt(r), so a bound well
        under that shows that no such eigenvector exists. Residuals alone cannot show this.
        """
        folded = self.folded_probe(n_found, value)
        return float(np.linalg.norm(folded, 2)) if folded.size else 0.0


def estimate(projected: Array, probe: Array, eps: float) -> Estimates:
    """Both have a row for each row of the basis. `projected` has a column for each applied one."""
    n_known = projected.shape[1]
    measured = projected[:n_known]
    ritz, turn = descending((measured + measured.T) / 2)
    residuals = projected[n_known:] @ turn
    skew = turn.T @ (measured - measured.T) @ turn
    # Dividing by a Ritz value that is only rounding would invent variance.
    floor = np.abs(skew).max(initial=0) + eps * ritz.max(initial=0) + 1e-300
    corner = (residuals / (ritz + floor)) @ residuals.T
    values, vectors = descending(np.block([[np.diag(ritz), residuals.T], [residuals, corner]]))
    inside, outside = vectors[:n_known], vectors[n_known:]
    return Estimates(
        ritz,
        turn,
        residuals,
        turn.T @ probe[:n_known],
        probe[n_known:].copy(),
        values,
        np.vstack([turn @ inside, outside]),
        np.linalg.norm(outside, axis=0),
        _rounding(skew @ inside, ritz, values),
        float(np.linalg.eigvalsh(corner).max(initial=0)),
    )


def _rounding(skew: Array, ritz: Array, values: Array) -> Array:
    """Rounding between tied values spreads them, and the more the wider the tie is."""
    tied = np.abs(ritz[:, None] - values) < TIED * values
    return np.maximum(np.linalg.norm(skew, np.inf, axis=0), np.linalg.norm(skew * tied, axis=0))


def descending(matrix: Array) -> tuple[Array, Array]:
    values, vectors = linalg.eigh(matrix, driver="evd", check_finite=False)
    return np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1])
