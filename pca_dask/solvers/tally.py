"""An exact summary of a stream, whatever its batches and their order.

A batch cannot be read again, so each goes to the cheapest part that is safe for it: a scatter
matrix while the variances that are wanted stand clear of its rounding, an R factor otherwise,
and plain rows while there are few. More rows only raise variances, so what is safe stays safe.
"""

import contextlib
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import linalg

from pca_dask.blocks import Array
from pca_dask.kernels.rows import multiply
from pca_dask.kernels.threads import blas_threads_for
from pca_dask.kernels.tiles import norm
from pca_dask.kernels.triangle import empty_triangle, stacked
from pca_dask.moments import Centre
from pca_dask.solvers import covariance, sketch
from pca_dask.solvers.base import Goal, OutOfRangeError, Precision, Solution, squaring_error
from pca_dask.solvers.covariance import Scatter, ScatterPass
from pca_dask.solvers.sketch import Sketch
from pca_dask.solvers.tsqr import Triangle, TrianglePass

_SAFE_ERROR = {Precision.SINGLE: 7e-7, Precision.DOUBLE: 1e-9}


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
    axes: Array | None = None  # the scatter's components, when last looked at
    weight_then: float = 0.0
    retry_at: tuple[float, ...] = (0.0, 0.0)  # for each precision, the weight to try it again at

    @property
    def weight(self) -> float:
        parts = self.recent, self.triangle, self.scatter
        return sum(part.centre.weight for part in parts if part)

    def merge(self, other: "Tally") -> "Tally":
        d = len(self.recent.norms)
        recent = self.recent.join(other.recent)
        triangles = [self.triangle, other.triangle]
        if len(recent.rows) > recent_rows(d):
            triangles.append(Triangle(recent.centre, stacked(empty_triangle(d), recent.rows)))
            recent = Sketch.empty(d)
        triangle = _merged(TrianglePass(d), triangles)
        scatter = _merged(ScatterPass(d, Precision.DOUBLE), [self.scatter, other.scatter])
        return replace(self, recent=recent, triangle=triangle, scatter=scatter)

    def merge_checked(self, other: "Tally", goal: Goal) -> "Tally":
        """Two scatters are added only if the distance between their means can be squared too."""
        if self.scatter is None or other.scatter is None:
            return self.merge(other)
        rest, nothing = (
            self.merge(replace(other, scatter=None)),
            Sketch.empty(len(self.recent.norms)),
        )
        with contextlib.suppress(OutOfRangeError):
            if joint := rest.with_scatter(other.scatter, goal, Precision.DOUBLE):
                return joint
        factor = stacked(empty_triangle(len(self.recent.norms)), _factor(other.scatter.matrix))
        return rest.merge(Tally(nothing, Triangle(other.scatter.centre, factor)))

    def may_try(self, precision: Precision) -> bool:
        has_axes = self.axes is not None or precision is Precision.DOUBLE
        return has_axes and self.weight >= self.retry_at[precision]

    def having_failed(self, precision: Precision) -> "Tally":
        """A failed try wastes a read, so the next waits until the stream has doubled."""
        later = (
            2 * self.weight + 1 if p == precision else at for p, at in enumerate(self.retry_at)
        )
        return replace(self, retry_at=tuple(later))

    def with_scatter(self, batch: Scatter, goal: Goal, precision: Precision) -> "Tally | None":
        """None if squaring this batch in that precision would spoil a variance that is wanted."""
        joint = self.merge(Tally(Sketch.empty(len(batch.matrix)), scatter=batch))
        scatter = joint.scatter
        assert scatter is not None
        if covariance.has_underflowed(batch, precision):
            return None
        if joint.axes is None or scatter.centre.weight >= 2 * joint.weight_then:
            with blas_threads_for(len(scatter.matrix) ** 3):
                axes = covariance.decompose(scatter, goal, Precision.DOUBLE).components
            joint = replace(joint, axes=axes, weight_then=scatter.centre.weight)
        assert joint.axes is not None
        with blas_threads_for(scatter.matrix.size * len(joint.axes)):
            error = _error(scatter, joint.axes, goal, precision)
        return joint if error <= _SAFE_ERROR[precision] else None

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
        values, gain = (
            np.maximum(solution.singular_values, 1e-100 * size or 1),
            goal.gain(solution.moments),
        )
        errors = solution.errors + squaring_error(values, size)
        if self.scatter.slip.any():
            errors += self.scatter.float32_error(solution.components * gain, gain, values)
        return replace(solution, errors=errors)

    def _by_squaring(self, goal: Goal) -> Solution | None:
        """An eigensolver is several times faster than the SVD, where it is accurate enough."""
        d = len(self.recent.norms)
        if d < 200 or not (self.scatter or self.triangle):
            return None
        parts = [self.scatter, _squared(self.recent.centre, self.recent.rows)]
        if self.triangle:
            parts.append(_squared(self.triangle.centre, self.triangle.factor))
        whole = _merged(ScatterPass(d, Precision.DOUBLE), parts)
        precision = Precision.SINGLE if whole.slip.any() else Precision.DOUBLE
        try:
            solution = covariance.decompose(whole, goal, precision)
        except OutOfRangeError:
            return None
        worst = max(solution.errors.max(initial=0), solution.rest_error / 1000)
        return solution if worst < _SAFE_ERROR[precision] else None


def _error(scatter: Scatter, axes: Array, goal: Goal, precision: Precision) -> float:
    """The worst relative error, by earlier axes, whose variances can only be low."""
    gain = goal.gain(scatter.moments)
    size = norm(scatter.moments.norms * gain)
    if not size or not len(axes):
        return 0.0
    axes = axes * gain
    if len(axes) > 100 and precision is Precision.DOUBLE:  # the last few hold the least
        axes = axes[-100:]
    squares, turn = linalg.eigh(multiply(multiply(axes, scatter.matrix), axes.T))
    values = np.sqrt(np.maximum(squares, 1e-100 * size**2))
    if precision is Precision.DOUBLE:
        return float(squaring_error(values, size)[0])
    if squares.sum() > (1 - 1e-3) * size**2:  # the noise variance would be lost
        return np.inf
    return float(scatter.float32_error(turn.T @ axes, gain, values).max())


def _merged(task: Any, parts: list[Any]) -> Any:
    present = [part for part in parts if part is not None]
    return reduce(task.merge, present) if present else None


def _squared(centre: Centre, rows: Array) -> Scatter:
    return Scatter(
        centre, np.dot(rows.T, rows), np.zeros(rows.shape[1]), np.asarray(rows.any(axis=0))
    )


def _factor(matrix: Array) -> Array:
    """Rows whose scatter is `matrix`, each column as accurate as it was there."""
    norms = np.sqrt(np.maximum(matrix.diagonal(), 0))
    divisor = np.where(norms > 0, norms, 1)
    values, vectors = linalg.eigh(matrix / divisor / divisor[:, None], driver="evd")
    return (vectors * np.sqrt(np.maximum(values, 0))).T * norms  # type: ignore[no-any-return]
