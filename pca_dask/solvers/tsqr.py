"""Tall-skinny QR, then an SVD of R, from one read.

It does not square the data, so it resolves every singular value and any range of numbers, for
about twice the arithmetic of the float64 covariance.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pca_dask.blocks import Array, Block
from pca_dask.kernels.finite import require_finite
from pca_dask.kernels.lapack import add_rows_to_triangle
from pca_dask.kernels.tiles import Scratch, column_norms, norm, rough_mean, shifted_tiles
from pca_dask.kernels.triangle import TILE_ROWS, empty_triangle, stacked
from pca_dask.moments import Centre, Moments
from pca_dask.solvers import spectrum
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
    rounding_error,
)


@dataclass(frozen=True)
class Triangle:
    centre: Centre
    factor: Array  # R of the centred rows

    @property
    def moments(self) -> Moments:
        return Moments(self.centre.weight, self.centre.mean, column_norms(self.factor))


@dataclass(frozen=True)
class TrianglePass:
    n_features: int

    def summarize(self, blocks: Iterable[Block]) -> Triangle:
        """A leading column of ones makes the QR itself centre the other columns."""
        size = self.n_features + 1
        factor, shift, weight = empty_triangle(size), np.zeros(self.n_features), 0.0
        by_rows, by_columns = Scratch(np.float64), Scratch(np.float64)
        for block in blocks:
            shift = shift if weight else rough_mean(block)
            weight += block.weight
            for tile, roots in shifted_tiles(block, shift, by_rows, TILE_ROWS):
                widened = by_columns.shaped(size, len(tile)).T
                widened[:, 0] = roots
                for start in range(0, len(tile), 32):  # in strips, to transpose within the cache
                    widened[start : start + 32, 1:] = tile[start : start + 32]
                add_rows_to_triangle(factor, widened)
            if not np.isfinite(factor[0]).all():
                require_finite(block)
                raise OutOfRangeError
        centre = Centre(weight, shift, factor[0, 1:] / (factor[0, 0] or 1))
        return Triangle(centre, np.asfortranarray(factor[1:, 1:]))

    def merge(self, a: Triangle, b: Triangle) -> Triangle:
        centre, between = a.centre.join(b.centre)
        return Triangle(centre, stacked(a.factor, b.factor, between[None, :]))


def decompose(triangle: Triangle, goal: Goal) -> Solution:
    moments, factor = triangle.moments, triangle.factor
    gain = goal.gain(moments)
    if not goal.settings.center:
        factor = stacked(factor, np.sqrt(moments.weight) * moments.mean[None, :])
    values, vectors = spectrum.singular_triplets(factor * gain)[1:]
    count = spectrum.choose_count(goal, moments, values)
    kept, components = values[:count], vectors[:count].copy()
    score_norms = kept
    if not goal.settings.center:
        score_norms = column_norms(triangle.factor @ (components * gain).T)
    rest = norm(values[count : goal.n_samples(moments)])
    return Solution(moments, kept, components, score_norms, rest, rounding_error(kept))


def qr_seconds(rows: int, columns: int) -> float:
    return rows * columns * ((2 * columns + 100) / PRODUCT_FLOPS + 3 * ENTRY_SECONDS)


class Tsqr:
    name = "tsqr"
    iterates = False
    precisions: tuple[Precision, ...] = (Precision.FULL,)

    def cost(self, goal: Goal, precision: Precision) -> Cost:
        n, d = goal.layout.shape
        rows = min(n, TILE_ROWS)
        sweep = Sweep(qr_seconds(n, d), 16 * d * d + 24 * d * rows, 8 * d * d, good_step=rows)
        seconds, workspace = spectrum.svd_cost(d)
        return Cost((sweep,), seconds, 24 * d * d + workspace)

    def solve(self, run: Run, goal: Goal, attempt: Attempt) -> Solution:
        return decompose(run(TrianglePass(goal.layout.n_features)), goal)
