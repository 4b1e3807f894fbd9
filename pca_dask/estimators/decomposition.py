"""What every fitted decomposition can do to rows."""

from typing import Any

from sklearn.base import TransformerMixin

from pca_dask import projection
from pca_dask.estimators.base import Fitted
from pca_dask.features import check_features
from pca_dask.fitting.apply import apply, check_scores
from pca_dask.readers import open_noisily


class Decomposition(TransformerMixin, Fitted):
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
        return apply(
            source, projection.Reconstruction(model, source.layout.dtype), self.memory_limit
        )

    def reconstruction_error(self, X: Any) -> Any:
        """Each row's squared distance from its reconstruction, in the input's units."""
        return self._map_rows(projection.ReconstructionError, X)
