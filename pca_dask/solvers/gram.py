"""Exact PCA of wide input, through its rows-by-rows Gram matrix or the QR of its transpose.

The first pass reads bands of whole columns, so it is slow on a store in chunks of whole rows
that is many times the budget; Krylov suits that. The second pass turns the left singular
vectors into components.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pca_dask.blocks import COLUMNS, ROWS, Array, Block, is_sparse
from pca_dask.kernels.finite import require_finite
from pca_dask.kernels.lapack import add_product, add_rows_to_triangle, weighted_sums
from pca_dask.kernels.scatter import ScatterSum
from pca_dask.kernels.threads import side_by_side, team_size
from pca_dask.kernels.tiles import (
    Scratch,
    column_norms,
    column_squares,
    dense,
    norm,
    root_weights,
    rough_mean,
    shares,
    shift_into,
    spans,
)
from pca_dask.kernels.triangle import empty_triangle, stacked
from pca_dask.moments import Moments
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
    squaring_error,
)
from pca_dask.solvers.rounding import FLOAT32_FLOOR
from pca_dask.solvers.tsqr import qr_seconds

_TILE_ROWS, _TILE_ENTRIES = 512, 1 << 20  # for the loadings


def tile_columns(n_rows: int) -> int:
    return max(2000, min(16_000, (1 << 18) // max(n_rows, 1)))


@dataclass(frozen=True)
class RowProducts:
    moments: Moments  # of the columns so far
    matrix: Array  # X X', or the R factor of X'
    roots: Array  # of the rows' weights


@dataclass(frozen=True)
class RowProductsPass:
    goal: Goal
    precision: Precision

    def summarize(self, blocks: Iterable[Block]) -> RowProducts:
        n, by_qr = self.goal.layout.shape[0], self.precision is Precision.FULL
        triangle = empty_triangle(n if by_qr else 0)
        gram = ScatterSum(0 if by_qr else n, self.precision.dtype)
        scratch, parts, roots = Scratch(self.precision.dtype), [], None
        for band in _narrow_bands(blocks, tile_columns(n)):
            roots = root_weights(band, np.float64)
            tile, moments = self._prepared(band, scratch)
            parts.append(moments)
            if by_qr:
                add_rows_to_triangle(triangle, tile.T)
            else:
                gram.add(tile.T)
        matrix = triangle if by_qr else gram.symmetric()
        return RowProducts(_side_by_side(parts), matrix, np.ones(n) if roots is None else roots)

    def _prepared(self, band: Block, scratch: Scratch) -> tuple[Array, Moments]:
        """Whole columns are at hand, so they are centred and scaled exactly, in this pass."""
        dtype = self.precision.dtype
        shift, roots = rough_mean(band, dtype), root_weights(band, dtype)
        tile = shift_into(scratch.shaped(*band.values.shape), band.values, shift, roots)
        roots = np.ones(len(tile), dtype) if roots is None else roots
        offset = weighted_sums(roots, tile) / dtype.type(band.weight)
        add_product(tile, roots[:, None], offset[None, :], alpha=-1.0)
        norms = column_norms(tile) if dtype == np.float64 else np.sqrt(column_squares(tile))
        if not np.isfinite(norms).all():
            require_finite(band)
            raise OutOfRangeError
        if self.precision is not Precision.FULL:
            faint = spectrum.underflowed(norms**2 / band.weight, self.precision)
            if faint.any() and tile[:, faint].any():
                raise OutOfRangeError
        moments = Moments(band.weight, shift + offset.astype(np.float64), norms)
        if not self.goal.settings.center:
            add_product(tile, roots[:, None], moments.mean[None, :].astype(dtype))
        gain = self.goal.gain(moments, band.columns)
        if (gain != 1).any():
            tile *= gain.astype(dtype)
        return tile, moments

    def merge(self, a: RowProducts, b: RowProducts) -> RowProducts:
        by_qr = self.precision is Precision.FULL
        matrix = stacked(a.matrix, b.matrix) if by_qr else a.matrix + b.matrix
        return RowProducts(_side_by_side([a.moments, b.moments]), matrix, a.roots)


def _narrow_bands(blocks: Iterable[Block], step: int) -> Iterator[Block]:
    for block in blocks:
        values = block.values.tocsc() if is_sparse(block.values) else block.values
        for columns in spans(values.shape[1], step):
            part = dense(values[:, columns])
            yield replace(block, values=part, column=block.column + columns.start)


def _side_by_side(parts: list[Moments]) -> Moments:
    mean, norms = (
        np.concatenate(both) for both in zip(*((p.mean, p.norms) for p in parts), strict=True)
    )
    return Moments(parts[0].weight, mean, norms)


@dataclass(frozen=True)
class Loadings:
    values: Array


@dataclass(frozen=True)
class LoadingsPass:
    """left (X - shift), from bands of either kind."""

    left: Array
    shift: Array
    sum_type: Any

    def summarize(self, blocks: Iterable[Block]) -> Loadings:
        total = np.zeros((len(self.left), len(self.shift)), self.sum_type)
        scratches = [[Scratch(self.shift.dtype) for _ in range(2)] for _ in range(team_size())]
        for block in blocks:
            each = zip(shares(block.values.shape[1], team_size()), scratches, strict=False)
            side_by_side(partial(self._add, total, block), list(each))
        return Loadings(total)

    def _add(self, total: Array, block: Block, share: tuple[slice, list[Scratch]]) -> None:
        columns, (tiles, products) = share
        left = self.left[:, block.rows]
        for rows in spans(left.shape[1], _TILE_ROWS):
            run = Block(block.values[rows, columns], column=block.column + columns.start)
            for band in _narrow_bands([run], min(_TILE_ENTRIES // run.values.shape[0], 16_000)):
                tile = tiles.shaped(*band.values.shape)
                shift_into(tile, band.values, self.shift[band.columns])
                if total.dtype == tile.dtype:
                    add_product(total[:, band.columns], left[:, rows], tile)
                else:
                    product = products.shaped(len(left), tile.shape[1])
                    add_product(product, left[:, rows], tile, beta=0.0)
                    total[:, band.columns] += product

    def merge(self, a: Loadings, b: Loadings) -> Loadings:
        return Loadings(a.values + b.values)


@dataclass
class Gram:
    name: str
    precisions: tuple[Precision, ...]
    iterates = False

    def cost(self, goal: Goal, precision: Precision) -> Cost:
        (n, d), k, size = goal.layout.shape, goal.rank, precision.dtype.itemsize
        columns = min(d, tile_columns(n))
        densified = 0 if goal.layout.density is None else goal.layout.dtype.itemsize
        touches = n * d * (size + densified) * ENTRY_SECONDS / 2
        if precision is Precision.FULL:
            seconds, (finish_seconds, workspace) = qr_seconds(d, n), spectrum.svd_cost(n)
        else:
            seconds = n * n * d * size / 8 / PRODUCT_FLOPS
            finish_seconds, workspace = spectrum.eigen_cost(goal, n)
        tile_bytes = columns * (n * (size + densified) + 1000)
        first = Sweep(
            seconds + touches,
            lane_bytes=n * n * (12 if size == 4 else 8) + tile_bytes + 32 * d,
            summary_bytes=8 * n * n + 16 * d,
            good_step=min(d, 1000),
            axes=(COLUMNS,),
        )
        second = Sweep(
            2 * n * d * k * size / 8 / PRODUCT_FLOPS + touches / 2,
            lane_bytes=8 * k * d
            + min(n * d, _TILE_ENTRIES) * (size + densified)
            + k * 16_000 * size,
            summary_bytes=8 * k * d,
            good_step=64,
            axes=(ROWS, COLUMNS),
        )
        finish_bytes = max(16 * n * n + workspace, 32 * k * d + 48 * k * k) + 16 * k * n
        finish_seconds += d * k * (k + 40) / 8e9
        return Cost((first, second), finish_seconds, finish_bytes, held_bytes=24 * k * n + 48 * d)

    def solve(self, run: Run, goal: Goal, attempt: Attempt) -> Solution:
        precision = attempt.precision
        moments, roots, values, left = left_vectors(run, goal, precision)
        count = spectrum.choose_count(goal, moments, values)
        left = left[:count].copy()
        centred = _blind_to_constants(left, roots)
        task = loadings_pass(goal, moments, roots, left, precision.dtype)
        loadings = scaled(run(task, 1).values, goal, moments)
        vectors, kept, turn = spectrum.singular_triplets(loadings.T)
        score_norms = kept if goal.settings.center else kept * column_norms((turn @ centred).T)
        if precision is Precision.FULL:
            errors, rest, rest_error = rounding_error(kept), norm(values[count:]), 0.0
        else:
            # The second pass measures each value again, and better than the first did.
            errors = squaring_error(kept) + np.abs(values[:count] ** 2 - kept**2) / np.maximum(
                kept**2, 1e-300
            )
            errors += FLOAT32_FLOOR * (precision is Precision.SINGLE)
            rest, rest_error = spectrum.rest_by_difference(goal, moments, kept, precision)
        return Solution(moments, kept, vectors.T, score_norms, rest, errors, rest_error)


def _blind_to_constants(left: Array, roots: Array) -> Array:
    unit = roots / norm(roots)
    return left - np.outer(left @ unit, unit)


def loadings_pass(
    goal: Goal, moments: Moments, roots: Array, left: Array, dtype: Any, sum_type: Any = np.float64
) -> LoadingsPass:
    """Once `scaled`, its result is the components times their singular values."""
    shift = np.zeros(len(moments.mean), dtype)
    if goal.settings.center:  # so that rounding in the shift drops out of the product
        left, shift = _blind_to_constants(left, roots), moments.mean.astype(dtype)
    return LoadingsPass((left * roots).astype(dtype), shift, sum_type)


def scaled(loadings: Array, goal: Goal, moments: Moments) -> Array:
    gain = goal.gain(moments)
    return loadings * gain if (gain != 1).any() else loadings


def left_vectors(run: Run, goal: Goal, precision: Precision) -> tuple[Moments, Array, Array, Array]:
    products = run(RowProductsPass(goal, precision))
    if precision is Precision.FULL:
        values, left = spectrum.singular_triplets(products.matrix)[1:]
    else:
        values, left = spectrum.roots_of_eigenpairs(products.matrix.copy(), goal.settings.count)
    return products.moments, products.roots, values[: goal.layout.n_features], left
