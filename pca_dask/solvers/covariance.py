"""Eigenvectors of the scatter matrix, from one read. The fastest route for tall input.

It needs memory of the order of columns squared, and squares the condition number: small
variances need TSQR, and many columns need Gram or Krylov.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pca_dask.blocks import Array, Block
from pca_dask.kernels.finite import require_finite
from pca_dask.kernels.lapack import add_product, add_scatter, weighted_sums
from pca_dask.kernels.scatter import ScatterSum
from pca_dask.kernels.threads import blas_threads
from pca_dask.kernels.tiles import Scratch, rough_mean, shifted_tiles
from pca_dask.moments import Centre, Moments
from pca_dask.solvers import rounding, spectrum
from pca_dask.solvers.base import (
    ENTRY_SECONDS,
    PRODUCT_FLOPS,
    Attempt,
    Cost,
    Goal,
    OutOfRangeError,
    Precision,
    Run,
    Solution,
    Sweep,
    squaring_error,
)

_BATCH = 32


def _tile_rows(n_features: int) -> int:
    return max(2048, min(8192, (1 << 18) // n_features))


@dataclass(frozen=True)
class Scatter:
    centre: Centre
    matrix: Array
    slip: Array  # the measured rounding in the diagonal
    varies: Array  # which columns are not constant, even if their squares underflow

    @property
    def moments(self) -> Moments:
        norms = np.sqrt(np.maximum(self.matrix.diagonal(), 0))
        return Moments(self.centre.weight, self.centre.mean, norms)

    def float32_error(self, axes: Array, gain: Array, kept: Array) -> Array:
        return rounding.float32_error(self.matrix, self.slip, self.centre.weight, axes, gain, kept)


class ScatterLane:
    """Adds blocks, each about its own shift, and corrects for the shifts in batches."""

    def __init__(
        self, n_features: int, precision: Precision, scratch: Scratch | None = None
    ) -> None:
        self._dtype, self._scratch = precision.dtype, scratch or Scratch(precision.dtype)
        self._sum = ScatterSum(n_features, self._dtype)
        self._centre = Centre(0.0, np.zeros(n_features), np.zeros(n_features))
        self._slip, self._varies = np.zeros(n_features), np.zeros(n_features, bool)
        self._excess: list[Array] = []
        self._between: list[Array] = []

    def add(self, block: Block) -> None:
        shift = rough_mean(block, self._dtype)
        sums, before = np.zeros(len(shift)), self._sum.lower.diagonal().copy()
        for tile, roots in shifted_tiles(block, shift, self._scratch, _tile_rows(len(shift))):
            sums += weighted_sums(roots, tile)
            diagonal = self._sum.add(tile)
            if self._dtype == np.float32:
                self._slip += rounding.measured_slip(tile, diagonal)
        if not np.isfinite(self._sum.lower.trace()):
            require_finite(block)
            raise OutOfRangeError
        centre = Centre.from_sums(block.weight, shift, sums)
        if self._dtype == np.float32:
            squares = self._sum.lower.diagonal() - before
            self._slip = rounding.with_poor_shifts(self._slip, sums * centre.offset, squares)
        self._centre, between = self._centre.join(centre)
        self._varies |= (sums != 0) | (between != 0)
        self._excess.append(np.sqrt(centre.weight) * centre.offset)
        self._between.append(between)
        if len(self._between) == _BATCH:
            self._correct()

    def _correct(self) -> None:
        if self._between:
            add_scatter(self._sum.lower, np.array(self._excess), alpha=-1.0)
            add_scatter(self._sum.lower, np.array(self._between))
        self._excess, self._between = [], []

    def finish(self) -> Scatter:
        self._correct()
        return Scatter(self._centre, self._sum.symmetric(), self._slip, self._varies)


@dataclass(frozen=True)
class ScatterPass:
    n_features: int
    precision: Precision

    def summarize(self, blocks: Iterable[Block]) -> Scatter:
        lane = ScatterLane(self.n_features, self.precision)
        for block in blocks:
            lane.add(block)
        return lane.finish()

    def merge(self, a: Scatter, b: Scatter) -> Scatter:
        centre, between = a.centre.join(b.centre)
        matrix = a.matrix + b.matrix
        with blas_threads(1):
            add_product(matrix, between[:, None], between[None, :])
        return Scatter(centre, matrix, a.slip + b.slip, a.varies | b.varies | (between != 0))


def has_underflowed(scatter: Scatter, precision: Precision) -> bool:
    mean_squares = scatter.matrix.diagonal() / (scatter.centre.weight or 1)
    return bool((scatter.varies & spectrum.underflowed(mean_squares, precision)).any())


def decompose(scatter: Scatter, goal: Goal, precision: Precision) -> Solution:
    moments = scatter.moments
    if has_underflowed(scatter, precision):
        raise OutOfRangeError
    gain = goal.gain(moments)
    matrix = scatter.matrix * gain
    matrix *= gain[:, None]
    if not goal.settings.center:
        mean = np.sqrt(moments.weight) * moments.mean * gain
        add_product(matrix, mean[:, None], mean[None, :])
    values, vectors = spectrum.roots_of_eigenpairs(matrix, goal.settings.count)
    del matrix
    count = spectrum.choose_count(goal, moments, values)
    kept, components = values[:count], vectors[:count].copy()
    del vectors
    errors = squaring_error(kept)
    if precision is Precision.SINGLE:
        errors += scatter.float32_error(components * gain, gain, kept)
    if goal.settings.wants_mle and squaring_error(values)[-1] > np.sqrt(goal.tol):
        errors = np.maximum(errors, 1)  # the choice rests on the smallest variances too
    score_norms = kept
    if not goal.settings.center:
        axes = components * gain
        score_norms = np.sqrt(np.maximum(np.einsum("ij,ij->i", axes @ scatter.matrix, axes), 0))
    rest, rest_error = spectrum.rest_by_difference(goal, moments, kept, precision)
    return Solution(moments, kept, components, score_norms, rest, errors, rest_error)


class Covariance:
    name = "covariance_eigh"
    iterates = False
    precisions: tuple[Precision, ...] = (Precision.SINGLE, Precision.DOUBLE)

    def cost(self, goal: Goal, precision: Precision) -> Cost:
        (n, d), size = goal.layout.shape, precision.dtype.itemsize
        densified = 0 if goal.layout.density is None else goal.layout.dtype.itemsize
        rows = min(n, _tile_rows(d))
        sweep = Sweep(
            seconds=n * d * size / 8 * (d / PRODUCT_FLOPS + (2 + densified) * ENTRY_SECONDS),
            lane_bytes=d * d * (12 if size == 4 else 8) + d * (rows * (size + densified) + 3000),
            summary_bytes=8 * d * d,
            good_step=rows,
        )
        seconds, workspace = spectrum.eigen_cost(goal, d)
        return Cost((sweep,), seconds, 16 * d * d + max(workspace, 32 * d * (goal.rank + 64)))

    def solve(self, run: Run, goal: Goal, attempt: Attempt) -> Solution:
        scatter = run(ScatterPass(goal.layout.n_features, attempt.precision))
        return decompose(scatter, goal, attempt.precision)
