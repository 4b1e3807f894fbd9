"""Estimators that are fitted whole, by the planner and the solvers."""

from typing import Any, Self

from pca_dask.estimators.decomposition import Decomposition
from pca_dask.fitting.fit import fit, plan
from pca_dask.planning.plan import Plan
from pca_dask.readers import open_noisily
from pca_dask.settings import Settings


class Solved(Decomposition):
    def _settings(self) -> Settings:
        raise NotImplementedError

    def plan(self, X: Any) -> Plan:
        """The solver, passes and peak memory that `fit` would start with, from metadata alone."""
        return plan(open_noisily(X), self._settings())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to a path, a URL, or a Zarr, Dask, NumPy or sparse array. `y` is not used."""
        settings = self._settings()
        self._model, self._fitted_settings = fit(open_noisily(X), settings, sample_weight), settings
        return self
