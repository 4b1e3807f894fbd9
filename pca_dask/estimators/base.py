"""What every fitted decomposition can do, given its `Model`."""

import inspect
import os
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError

from pca_dask import projection
from pca_dask.blocks import Array
from pca_dask.fitting.apply import apply, check_features, check_scores
from pca_dask.model import Model
from pca_dask.readers import open_noisily
from pca_dask.settings import Settings
from pca_dask.storage.destination import check_destination
from pca_dask.storage.model_file import SavedModel, save_model


def fitted(read: Callable[[Model], Any]) -> Any:
    """An attribute read from the model. Before `fit` it raises, so `hasattr` is false."""
    return property(lambda self: read(self._fitted_model()))


def _feature_names(model: Model) -> Array:
    if model.features.names is None:
        raise AttributeError("The input that was fitted had no feature names.")
    return np.array(model.features.names, object)


class Decomposition(TransformerMixin, BaseEstimator):
    _saved_as: str
    _model: Model
    _fitted_settings: Settings
    memory_limit: str | float | None

    components_ = fitted(lambda model: model.components)
    singular_values_ = fitted(lambda model: model.singular_values)
    explained_variance_ = fitted(lambda model: model.explained_variance)
    explained_variance_ratio_ = fitted(lambda model: model.explained_variance_ratio)
    mean_ = fitted(lambda model: model.mean)
    scale_ = fitted(lambda model: model.scale)
    n_components_ = fitted(lambda model: model.n_components)
    n_samples_ = fitted(lambda model: model.n_samples)
    n_features_in_ = fitted(lambda model: model.n_features)
    feature_names_in_ = fitted(_feature_names)
    solver_ = fitted(lambda model: model.solver)
    n_passes_ = fitted(lambda model: model.n_passes)
    error_estimate_ = fitted(lambda model: model.error_estimate)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = getattr(self, "missing", None) == "mean"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _fitted_model(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._model

    def _map_rows(self, kind: Any, X: Any) -> Any:
        model, source = self._fitted_model(), open_noisily(X)
        check_features(model.features, source.features, type(self).__name__)
        return apply(source, kind(model, source.layout.dtype), self.memory_limit)

    def transform(self, X: Any) -> Any:
        """The scores of X: a NumPy array if X is in memory, and otherwise a lazy Dask array."""
        return self._map_rows(projection.Scores, X)

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """The same as `fit(X).transform(X)`."""
        source = open_noisily(X)
        return self.fit(source, y, **fit_params)._map_rows(projection.Scores, source)

    def inverse_transform(self, X: Any) -> Any:
        """The rows that the scores X stand for, in the input's units. Lazy if X is."""
        model, source = self._fitted_model(), open_noisily(X)
        check_scores(model, source)
        return apply(source, projection.Reconstruction(model, source.layout.dtype), self.memory_limit)

    def reconstruction_error(self, X: Any) -> Any:
        """Each row's squared distance from its reconstruction, in the input's units."""
        return self._map_rows(projection.ReconstructionError, X)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Save as a Zarr group that `pca_dask.load` reads, all or nothing."""
        save_model(self._as_saved(), check_destination(path, "model", overwrite=overwrite))

    def _as_saved(self) -> SavedModel:
        model = self._fitted_model()
        return SavedModel(self._saved_as, self._fitted_settings, model)

    @classmethod
    def from_saved(cls, saved: SavedModel) -> Self:
        known = vars(saved.settings) | {"random_state": saved.settings.seed or None}
        known["algorithm"] = saved.settings.svd_solver
        known["memory_limit"] = None  # it described the machine that did the fit
        names = inspect.signature(cls).parameters
        estimator = cls(**{name: known[name] for name in names if name in known})
        estimator._model, estimator._fitted_settings = saved.model, saved.settings
        return estimator
