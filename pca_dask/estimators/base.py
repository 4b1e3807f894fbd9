"""An estimator's attributes and saved form, all read from its `Model`."""

import inspect
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from pca_dask.blocks import Array
from pca_dask.estimators.arguments import settings_from
from pca_dask.model import Model
from pca_dask.settings import Settings
from pca_dask.storage.destination import check_destination
from pca_dask.storage.model_file import SavedModel, save_model


def fitted(read: Callable[[Model], Any]) -> Any:
    """An attribute read from the model. Before `fit` it raises, so `hasattr` is false."""
    return property(lambda self: read(self._fitted_model()))


def _assignable(field: str) -> Any:
    """For programs that flip a component's sign or reset the mean."""

    def assign(self: "Fitted", values: Any) -> None:
        old = getattr(self._fitted_model(), field)
        if np.shape(values) != old.shape:
            raise ValueError(f"{field}_ must keep its shape, {old.shape}.")
        self._change(**{field: np.array(values, old.dtype)})

    return fitted(lambda model: getattr(model, field)).setter(assign)


def _feature_names(model: Model) -> Array:
    if model.features.names is None:
        raise AttributeError("The input that was fitted had no feature names.")
    return np.array(model.features.names, object)


class Fitted(BaseEstimator):
    _saved_as: str
    _model: Model
    _fitted_settings: Settings
    memory_limit: str | float | None
    checkpoint: Any
    checkpoint_key: str | None

    components_ = _assignable("components")
    singular_values_ = fitted(lambda model: model.singular_values)
    explained_variance_ = fitted(lambda model: model.explained_variance)
    explained_variance_ratio_ = fitted(lambda model: model.explained_variance_ratio)
    mean_ = _assignable("mean")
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

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _fitted_model(self) -> Model:
        self._require_fitted()
        return self._model

    def _change(self, **fields: Any) -> None:
        self._model = replace(self._model, **fields)

    def _settings(self) -> Settings:
        return settings_from(vars(self))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the score columns: "pca0", "pca1" and so on."""
        model, prefix = self._fitted_model(), type(self).__name__.lower()
        if input_features is not None:
            if model.features.names not in (None, tuple(input_features)):
                raise ValueError("input_features is not equal to feature_names_in_")
            if len(input_features) != model.n_features:
                raise ValueError(
                    f"input_features should have length equal to number of features "
                    f"({model.n_features}), got {len(input_features)}"
                )
        return np.array([f"{prefix}{i}" for i in range(model.n_components)], object)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        overwrite: bool = False,
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        """Save at a path or URL as a Zarr group that `pca_dask.load` reads, all or nothing."""
        saved = self._as_saved()
        where = check_destination(
            path, "model", overwrite=overwrite, storage_options=storage_options
        )
        save_model(saved, where)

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
        estimator._restore(saved)
        return estimator

    def _restore(self, saved: SavedModel) -> None:
        self._model, self._fitted_settings = saved.model, saved.settings
