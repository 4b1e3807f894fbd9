"""From rows to scores, and back."""

from typing import Any

import numpy as np

from pca_dask.blocks import Array, Block, is_sparse
from pca_dask.features import Features
from pca_dask.kernels.finite import require_finite
from pca_dask.kernels.lapack import add_product
from pca_dask.kernels.tiles import Scratch, column_norms
from pca_dask.model import Model
from pca_dask.projection.model_map import ModelMap, inverse
from pca_dask.projection.row_map import output_dtype


class Scores(ModelMap):
    name = "transform"

    def __init__(self, model: Model, dtype: np.dtype[Any]) -> None:
        super().__init__(model)
        self.dtype, self.row_shape = output_dtype(dtype), (model.n_components,)
        axes = np.multiply(model.components.T, model.gain[:, None], order="C")
        if model.whiten:
            axes *= np.where(model.null, 0, 1 / np.where(model.null, 1, model.score_deviation))
        work = np.float32 if self.dtype == np.float32 and self._float32_is_enough() else np.float64
        self._shift = model.origin.astype(work)
        self._offset = ((model.origin - self._shift) @ axes).astype(work)
        self._axes = axes.astype(work, copy=False)

    def _float32_is_enough(self) -> bool:
        """Rounding grows with the length of a row, and must stay small beside the last score."""
        model = self.model
        row = np.hypot(model.deviation, np.nan_to_num(model.mean) - model.origin)
        length = column_norms((row * model.gain)[:, None])[0]
        in_range = 1e-15 < length < 1e15 and 1e-15 < model.scale.min() <= model.scale.max() < 1e15
        return bool(in_range and length < 100 * model.score_deviation.min(initial=np.inf))

    def __call__(self, block: Block) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            project = self._sparse if is_sparse(block.values) else self._dense
            return self._checked(project(block), block)

    def _dense(self, block: Block) -> Array:
        scores = np.empty((block.values.shape[0], *self.row_shape), self.dtype)
        scratch = Scratch(self._axes.dtype)
        for rows, tile in self._centred_tiles(block, self._shift):
            product = scratch.shaped(len(tile), *self.row_shape)
            add_product(product, tile, self._axes, beta=0.0)
            np.subtract(product, self._offset, out=scores[rows], casting="same_kind")
        return scores

    def _sparse(self, block: Block) -> Array:
        """Centre after the product, but for columns whose mean would swamp their spread."""
        values, shift = self._without_gaps(block).values, self._shift
        far = np.abs(shift) > 8 * self.model.deviation
        scores = -self._offset - np.where(far, 0, shift) @ self._axes
        if far.any():
            scores = scores + (values[:, far].toarray() - shift[far]) @ self._axes[far]
            return (scores + values[:, ~far] @ self._axes[~far]).astype(self.dtype)
        return (scores + values @ self._axes).astype(self.dtype, copy=False)


class Reconstruction(ModelMap):
    name = "inverse-transform"

    def __init__(self, model: Model, dtype: np.dtype[Any]) -> None:
        super().__init__(model)
        self.dtype, self.row_shape = output_dtype(dtype), model.features.shape
        axes = model.components * inverse(model.gain)
        if model.whiten:
            axes *= model.score_deviation[:, None]
        self._axes = axes.astype(self.dtype, copy=False)
        self._origin = np.where(model.present, model.origin, np.nan).astype(self.dtype)

    @property
    def features(self) -> Features:
        return self.model.features

    def __call__(self, block: Block) -> Array:
        require_finite(block)
        values = block.values
        rows = values @ self._axes if is_sparse(values) else np.dot(values, self._axes)
        rows += self._origin
        return rows.astype(self.dtype, copy=False).reshape(len(rows), *self.row_shape)
