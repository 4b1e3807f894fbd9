"""An exact summary of a stream, whatever its batches and their order.

A batch cannot be read again, so each goes to the cheapest part that is safe for it: a scatter
matrix while the variances that are wanted stand well clear of its rounding, an R factor
otherwise, and plain rows while there are few.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import linalg

from pca_dask.blocks import Array
from pca_dask.kernels.tiles import norm
from pca_dask.kernels.triangle import empty_triangle, stacked
from pca_dask.moments import Centre
from pca_dask.solvers import covariance, sketch
from pca_dask.solvers.base import Goal, OutOfRangeError, Precision, Solution, squaring_error
from pca_dask.solvers.covariance import Scatter, ScatterPass
from pca_dask.solvers.sketch import Sketch
from pca_dask.solvers.tsqr import Triangle, TrianglePass

_SAFE_ERROR = 1e-9  # well under any tolerance, since later batches can only be guessed at


def tally_bytes(n_features: int) -> float:
    """Both matrices, their next versions, and an SVD."""
    return 90 * n_features**2


def recent_rows(n_features: int) -> int:
    return max(n_features // 2, min(1000, 250_000 // n_features))


@dataclass(frozen=True)
class Tally:
    recent: Sketch
    triangle: Triangle | None = None
    scatter: Scatter | None = None
    least_value: float = 0.0  # the smallest singular value that is wanted, when last looked at
    weight_then: float = 0.0

    def merge(self, other: "Tally") -> "Tally":
        d = len(self.recent.norms)
        recent = self.recent.join(other.recent)
        triangles = [self.triangle, other.triangle]
        if len(recent.rows) > recent_rows(d):
            triangles.append(Triangle(recent.centre, stacked(empty_triangle(d), recent.rows)))
            recent = Sketch.empty(d)
        return Tally(
            recent,
            _merged(TrianglePass(d), triangles),
            _merged(ScatterPass(d, Precision.DOUBLE), [self.scatter, other.scatter]),
            max(self.least_value, other.least_value),
            self.weight_then + other.weight_then,
        )

    def with_scatter(self, batch: Scatter, goal: Goal) -> "Tally | None":
        """None if squaring this batch would lose variances that are wanted."""
        joint = self.merge(Tally(Sketch.empty(len(batch.matrix)), scatter=batch))
        assert joint.scatter is not None
        moments = joint.scatter.moments
        if covariance.has_underflowed(joint.scatter, Precision.DOUBLE):
            return None
        size = norm(goal.norms(moments))
        if not joint._resolves(size) and moments.weight >= 2 * joint.weight_then:
            try:
                values = covariance.decompose(joint.scatter, goal, Precision.DOUBLE).singular_values
            except OutOfRangeError:
                return None
            joint = replace(joint, least_value=values.min(initial=size), weight_then=moments.weight)
        return joint if joint._resolves(size) else None

    def _resolves(self, size: float) -> bool:
        return bool(squaring_error(np.array([size, self.least_value]))[1] <= _SAFE_ERROR)

    def as_sketch(self) -> Sketch:
        whole = self.recent
        if self.triangle:
            whole = whole.join(Sketch.of_rows(self.triangle.centre, self.triangle.factor))
        if self.scatter:
            whole = whole.join(Sketch.of_rows(self.scatter.centre, _factor(self.scatter.matrix)))
        return whole

    def decompose(self, goal: Goal) -> Solution:
        if (quick := self._by_squaring(goal)) is not None:
            return quick
        solution = sketch.decompose(self.as_sketch(), goal)
        if self.scatter is None:
            return solution
        size = norm(self.scatter.moments.norms * goal.gain(solution.moments))
        squared = 2e-15 * (size / np.maximum(solution.singular_values, 1e-100 * size or 1)) ** 2
        return replace(solution, errors=solution.errors + squared)

    def _by_squaring(self, goal: Goal) -> Solution | None:
        """An eigensolver is several times faster than the SVD, where it is accurate enough."""
        d = len(self.recent.norms)
        if d < 200 or not (self.scatter or self.triangle):
            return None
        parts = [self.scatter, _squared(self.recent.centre, self.recent.rows)]
        if self.triangle:
            parts.append(_squared(self.triangle.centre, self.triangle.factor))
        try:
            whole = _merged(ScatterPass(d, Precision.DOUBLE), parts)
            solution = covariance.decompose(whole, goal, Precision.DOUBLE)
        except OutOfRangeError:
            return None
        return (
            solution
            if max(solution.errors.max(initial=0), solution.rest_error) < _SAFE_ERROR
            else None
        )


def _merged(task: Any, parts: list[Any]) -> Any:
    present = [part for part in parts if part is not None]
    return reduce(task.merge, present) if present else None


def _squared(centre: Centre, rows: Array) -> Scatter:
    return Scatter(centre, np.dot(rows.T, rows), np.zeros(rows.shape[1]), rows.any(axis=0))


def _factor(matrix: Array) -> Array:
    """Rows whose scatter is `matrix`, each column as accurate as it was there."""
    norms = np.sqrt(np.maximum(matrix.diagonal(), 0))
    divisor = np.where(norms > 0, norms, 1)
    values, vectors = linalg.eigh(matrix / divisor / divisor[:, None], driver="evd")
    return (vectors * np.sqrt(np.maximum(values, 0))).T * norms  # type: ignore[no-any-return]
