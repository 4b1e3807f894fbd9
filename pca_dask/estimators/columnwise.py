"""What the transformers that weight or drop columns have in common."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from pca_dask.features import check_features
from pca_dask.fitting.columnwise import apply_in_form
from pca_dask.projection.row_map import FormMap
from pca_dask.readers import open_noisily
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import Source


class Columnwise(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    memory_limit: str | float | None

    def _learn(self, source: Source, y: Any) -> None:
        raise NotImplementedError

    def _row_map(self, dtype: np.dtype[Any]) -> FormMap:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to a path, a URL, or a Zarr, Dask, NumPy or sparse array."""
        source = open_noisily(X)
        self._learn(source, y)
        self._features, self.n_features_in_ = source.features, source.layout.n_features
        if source.features.names is not None:
            self.feature_names_in_ = np.array(source.features.names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def transform(self, X: Any) -> Any:
        """The result is sparse if X is, and a lazy Dask array unless X is in memory."""
        check_is_fitted(self)
        return self._mapped(open_noisily(X, ReadOptions(like=self._features)), X)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """The same as `fit(X, y).transform(X)`."""
        source = open_noisily(X)
        return self.fit(source, y)._mapped(source, X)

    def _mapped(self, source: Source, given: Any) -> Any:
        check_features(self._features, source.features, type(self).__name__)
        result = apply_in_form(source, self._row_map(source.layout.dtype), self.memory_limit)
        # `*` means another thing for SciPy's matrices than for its arrays.
        return sparse.csr_matrix(result) if sparse.isspmatrix(given) else result
