"""What a model does to a block of rows: scores, reconstructions, residuals and likelihoods."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pca_dask.blocks import Array, Block, is_sparse
from pca_dask.features import naming
from pca_dask.kernels.finite import require_finite
from pca_dask.kernels.gaps import filled
from pca_dask.kernels.lapack import add_product
from pca_dask.kernels.tiles import Scratch, column_norms, shift_into, spans
from pca_dask.model import Model

_TILE_ENTRIES = 1 << 17


def _tile_rows(n_features: int) -> int:
    """Cache-sized, but with enough rows to pay for streaming the components through."""
    return max(_TILE_ENTRIES // n_features, min(256, 32 * _TILE_ENTRIES // n_features), 1)


def output_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32 if dtype.char == "f" else np.float64)


class RowMap(ABC):
    """A function of rows that can be applied block by block."""

    name: str
    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]
    scratch_bytes: float = 0
    flops_per_entry: float = 1

    @abstractmethod
    def __call__(self, block: Block) -> Any: ...


class _ModelMap(RowMap):
    def __init__(self, model: Model) -> None:
        self.model = model
        self.flops_per_entry = 2 * model.n_components
        allowed = ~model.present | model.fills_gaps
        self._fill = np.where(allowed, np.nan_to_num(model.mean), np.nan) if allowed.any() else None
        self.scratch_bytes = 32 * _tile_rows(model.n_features) * model.n_features

    def _without_gaps(self, block: Block) -> Block:
        """Put the mean wherever the model allows a gap."""
        if self._fill is None:
            return block
        return replace(block, values=filled(block.values, self._fill))

    def _centred_tiles(self, block: Block, shift: Array) -> Iterator[tuple[slice, Array]]:
        scratch = Scratch(shift.dtype)
        for rows in spans(block.values.shape[0], _tile_rows(len(shift))):
            values = self._without_gaps(Block(block.values[rows])).values
            yield rows, shift_into(scratch.shaped(*values.shape), values, shift)

    def _checked(self, result: Array, block: Block) -> Array:
        if not np.isfinite(result.sum()):
            with naming(self.model.features):
                require_finite(self._without_gaps(block))
        return result


class Scores(_ModelMap):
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


class Reconstruction(_ModelMap):
    name = "inverse-transform"

    def __init__(self, model: Model, dtype: np.dtype[Any]) -> None:
        super().__init__(model)
        self.dtype, self.row_shape = output_dtype(dtype), model.features.shape
        axes = model.components * _inverse(model.gain)
        if model.whiten:
            axes *= model.score_deviation[:, None]
        self._axes = axes.astype(self.dtype, copy=False)
        self._origin = np.where(model.present, model.origin, np.nan).astype(self.dtype)

    def __call__(self, block: Block) -> Array:
        require_finite(block)
        values = block.values
        rows = values @ self._axes if is_sparse(values) else np.dot(values, self._axes)
        rows += self._origin
        return rows.astype(self.dtype, copy=False).reshape(len(rows), *self.row_shape)


def _inverse(gain: Array) -> Array:
    return np.divide(1, gain, out=np.zeros_like(gain), where=gain != 0)


class _ResidualMap(_ModelMap):
    """One number a row, from its scores and from what the components leave of it."""

    dtype, row_shape = np.dtype(np.float64), ()

    def __init__(self, model: Model, dtype: np.dtype[Any]) -> None:
        super().__init__(model)
        self._components = np.ascontiguousarray(model.components, np.float64)

    @abstractmethod
    def _measure(self, centred: Array) -> Array: ...

    def __call__(self, block: Block) -> Array:
        result = np.empty(block.values.shape[0])
        with np.errstate(invalid="ignore", over="ignore"):
            for rows, tile in self._centred_tiles(block, self.model.origin):
                result[rows] = self._measure(tile)
            return self._checked(result, block)


class ReconstructionError(_ResidualMap):
    name = "reconstruction-error"

    def _measure(self, centred: Array) -> Array:
        gain = self.model.gain
        explained = np.dot(np.dot(centred * gain, self._components.T), self._components)
        centred -= explained * _inverse(gain)
        centred[:, ~self.model.present] = 0
        return np.einsum("ij,ij->i", centred, centred)


class LogLikelihood(_ResidualMap):
    """Probabilistic PCA (Tipping and Bishop, 1999), without a features-by-features matrix."""

    name = "score-samples"

    def __init__(self, model: Model, dtype: np.dtype[Any]) -> None:
        super().__init__(model, dtype)
        self._deviation, self._noise = _gaussian_axes(model)
        n_features = int(model.present.sum())
        self._n_noise, self._constant = n_features - model.n_components, np.inf
        if _is_singular(model):
            self._deviation, self._noise = np.ones(model.n_components), 1.0
        else:
            volume = np.log(self._deviation).sum() + self._n_noise * np.log(self._noise or 1)
            self._constant = volume + n_features * np.log(2 * np.pi) / 2

    def _measure(self, centred: Array) -> Array:
        centred *= self.model.gain
        scores = np.dot(centred, self._components.T)
        distance = ((scores / self._deviation) ** 2).sum(axis=1)
        if self._n_noise:
            add_product(centred, scores, self._components, alpha=-1.0)
            centred /= self._noise
            distance += np.einsum("ij,ij->i", centred, centred)
        return -distance / 2 - self._constant


def _gaussian_axes(model: Model) -> tuple[Array, float]:
    """The model's deviations along the components and across them."""
    return np.maximum(model.score_deviation, model.noise_deviation), model.noise_deviation


def _is_singular(model: Model) -> bool:
    deviation, noise = _gaussian_axes(model)
    return not deviation.all() or (not noise and model.n_components < model.present.sum())


def _spiked(model: Model, along: Array, across: float) -> Array:
    components = model.components.astype(np.float64)
    matrix = (components.T * (along - across)) @ components
    matrix[np.diag_indices_from(matrix)] += across * model.present
    return matrix


def covariance(model: Model) -> Array:
    noise = model.noise_variance
    return _spiked(model, np.maximum(model.explained_variance, noise), noise)


def precision(model: Model) -> Array:
    if _is_singular(model):
        raise np.linalg.LinAlgError(
            "The components hold all of the variance, so the model's covariance has no inverse. "
            "Fit again with fewer components."
        )
    deviation, noise = _gaussian_axes(model)
    return _spiked(model, deviation**-2.0, noise**-2.0 if noise else 0.0)
