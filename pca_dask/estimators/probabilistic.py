"""The Gaussian that a centred decomposition stands for: its components plus even noise."""

from typing import Any

from pca_dask.blocks import Array
from pca_dask.estimators.base import fitted
from pca_dask.estimators.decomposition import Decomposition
from pca_dask.projection import gaussian


class Score(float):
    """A float, as scikit-learn returns, that also answers the `compute()` of dask-ml programs."""

    def compute(self, **_: Any) -> float:
        return float(self)


class Probabilistic(Decomposition):
    noise_variance_ = fitted(lambda model: model.noise_variance)

    def score_samples(self, X: Any) -> Any:
        """Each row's log-likelihood, or -inf if the model is singular. Lazy if X is."""
        return self._map_rows(gaussian.LogLikelihood, X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows."""
        return Score(self.score_samples(X).mean())

    def get_covariance(self) -> Array:
        return gaussian.covariance(self._fitted_model())

    def get_precision(self) -> Array:
        """The inverse of `get_covariance()`."""
        return gaussian.precision(self._fitted_model())
