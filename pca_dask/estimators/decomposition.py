"""What every fitted decomposition can do to rows."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from pca_dask.errors import DataError
from pca_dask.estimators.base import Fitted
from pca_dask.features import COMPONENT, SCORES, Features, check_features
from pca_dask.fitting.apply import apply, check_scores
from pca_dask.fitting.labelled import along_samples, as_field
from pca_dask.projection.residuals import ReconstructionError
from pca_dask.projection.scores import Reconstruction, Scores
from pca_dask.readers import comes_from, open_noisily
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import Source
from pca_dask.readers.xarrays import chosen_array


class _Transformer(TransformerMixin, BaseEstimator):
    """Puts the mixin behind `Fitted`, which refines the tags that the mixin creates."""


class Decomposition(Fitted, _Transformer):
    def _map_rows(self, kind: Any, X: Any, source: Source | None = None) -> Any:
        model = self._fitted_model()
        options = ReadOptions(like=model.features)
        source = source or open_noisily(X, options)
        check_features(model.features, source.features, type(self).__name__)
        result = apply(source, kind(model, source.layout.dtype), self.memory_limit)
        return _like_input(result, X, options)

    def transform(self, X: Any) -> Any:
        """The scores of X: a NumPy array if X is in memory, and otherwise a lazy Dask array.

        A DataArray gives a DataArray, with the coordinates of its samples.
        """
        return self._map_rows(Scores, X)

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """The same as `fit(X).transform(X)`."""
        source = open_noisily(X)
        return self.fit(source, y, **fit_params)._map_rows(Scores, X, source)

    def inverse_transform(self, X: Any) -> Any:
        """The samples that the scores X stand for, in the input's units and shape. Lazy if X is."""
        options = ReadOptions(like=SCORES)
        model, source = self._fitted_model(), open_noisily(X, options)
        check_scores(model, source)
        row_map = Reconstruction(model, source.layout.dtype)
        return _like_input(apply(source, row_map, self.memory_limit), X, options, model.features)

    def reconstruction_error(self, X: Any) -> Any:
        """Each row's squared distance from its reconstruction, in the input's units."""
        return self._map_rows(ReconstructionError, X)

    def unflatten(self, values: Any) -> Any:
        """`components_`, `mean_` or `scale_` in the shape of a sample.

        Features that were left out are NaN. If the input had named dimensions, the result is a
        DataArray on its coordinates.
        """
        model, values = self._fitted_model(), np.asarray(values)
        if values.ndim not in (1, 2) or values.shape[-1] != model.n_features:
            raise DataError(
                f"Expected one value for each of {model.n_features} features, or rows of them, "
                f"not the shape {values.shape}."
            )
        shaped = np.where(model.present, values, np.nan)
        shaped = shaped.reshape(*values.shape[:-1], *model.features.shape)
        if model.features.dims is None:
            return shaped
        leading = {COMPONENT: np.arange(len(values))} if values.ndim == 2 else {}
        return as_field(shaped, model.features, tuple(leading), leading)


def _like_input(result: Any, X: Any, options: ReadOptions, features: Features | None = None) -> Any:
    if comes_from(X, "xarray") and hasattr(X, "coords"):
        return along_samples(result, chosen_array(X, options), features)
    return result
