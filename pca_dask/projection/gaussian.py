"""Probabilistic PCA (Tipping and Bishop, 1999): a model as its components plus even noise."""

from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.model import Model
from pca_dask.projection.residuals import ResidualMap


class LogLikelihood(ResidualMap):
    """Without a features-by-features matrix."""

    name = "score-samples"

    def __init__(self, model: Model, dtype: np.dtype[Any]) -> None:
        self._deviation, noise = _gaussian_axes(model)
        n_features = int(model.present.sum())
        n_noise, self._constant = n_features - model.n_components, np.inf
        if _is_singular(model):
            self._deviation, noise = np.ones(model.n_components), 1.0
        else:
            volume = np.log(self._deviation).sum() + n_noise * np.log(noise or 1)
            self._constant = volume + n_features * np.log(2 * np.pi) / 2
        super().__init__(model, model.gain / noise if n_noise else np.zeros(model.n_features))

    def _measure(self, scores: Array, squared_residuals: Array) -> Array:
        distance = ((scores / self._deviation) ** 2).sum(axis=1) + squared_residuals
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
