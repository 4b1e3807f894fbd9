"""One number a row, from its scores and from what the components leave of it."""

from functools import cached_property
from typing import Any

import numpy as np

from pca_dask.blocks import Array, Block, Matrix, is_sparse, with_data
from pca_dask.kernels.tiles import spans
from pca_dask.model import Model
from pca_dask.projection.model_map import ModelMap, inverse, tile_rows

_LEAST_SHARE = 1e-4  # of the terms that a residual is the difference of, or digits are lost


class ResidualMap(ModelMap):
    """`weights` scale a centred row into the units in which its residual is measured."""

    dtype, row_shape = np.dtype(np.float64), ()

    def __init__(self, model: Model, weights: Array) -> None:
        super().__init__(model)
        self._axes = np.ascontiguousarray(model.components.T, np.float64)
        self._weights, self._from_gain = weights, weights * inverse(model.gain)

    def _measure(self, scores: Array, squared_residuals: Array) -> Array:
        return squared_residuals

    def __call__(self, block: Block) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            measure = self._sparse if is_sparse(block.values) else self._centred
            return self._checked(measure(block.values), block)

    def _centred(self, values: Matrix) -> Array:
        result = np.empty(values.shape[0])
        for rows, tile in self._centred_tiles(Block(values), self.model.origin):
            scores = np.dot(tile * self.model.gain, self._axes)
            explained = np.dot(scores, self._axes.T)
            explained *= self._from_gain
            tile *= self._weights
            tile -= explained
            result[rows] = self._measure(scores, _row_products(tile, tile))
        return result

    def _sparse(self, values: Matrix) -> Array:
        """Rows that the components all but explain are measured as dense rows are."""
        result, (n, d) = np.empty(values.shape[0]), values.shape
        row_entries = max(self.model.n_components, values.nnz // max(n, 1), 1)
        for rows in spans(n, max(tile_rows(d) * d // (4 * row_entries), 1)):
            part = self._without_gaps(Block(values[rows])).values
            scores, squares, terms = self._expanded(part)
            result[rows] = self._measure(scores, squares)
            unsure = np.flatnonzero(~(squares > _LEAST_SHARE * terms))
            result[rows.start + unsure] = self._centred(part[unsure])
        return result

    def _expanded(self, values: Matrix) -> tuple[Array, Array, Array]:
        """The scores, |row - explained|^2 multiplied out, and the size of that sum's terms."""
        origin, overlaps, origin_scores, origin_along = self._sparse_constants
        scores = _scaled(values, self.model.gain) @ self._axes - origin_scores
        weighted = _scaled(values, self._weights)
        along = _scaled(weighted, self._from_gain) @ self._axes - origin_along
        cross = weighted @ origin + _row_products(scores, along)
        weighted.data **= 2
        terms = weighted.sum(axis=1) + origin @ origin + _row_products(scores @ overlaps, scores)
        return scores, terms - 2 * cross, terms

    @cached_property
    def _sparse_constants(self) -> tuple[Array, Array, Array, Array]:
        origin, axes = self.model.origin * self._weights, self._axes * self._from_gain[:, None]
        return (
            origin,
            axes.T @ axes,
            (self.model.origin * self.model.gain) @ self._axes,
            origin @ axes,
        )


def _scaled(values: Matrix, factors: Array) -> Matrix:
    return with_data(values, values.data * factors[values.indices])


def _row_products(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, b)


class ReconstructionError(ResidualMap):
    name = "reconstruction-error"

    def __init__(self, model: Model, dtype: np.dtype[Any]) -> None:
        super().__init__(model, model.present.astype(np.float64))
