"""Estimators that are fitted whole, by the planner and the solvers."""

from typing import Any, Self

from pca_dask.estimators.decomposition import Decomposition
from pca_dask.fitting.fit import fit, plan
from pca_dask.planning.plan import Plan
from pca_dask.readers import open_noisily
from pca_dask.storage.checkpoint import checkpointing


class Solved(Decomposition):
    def plan(self, X: Any) -> Plan:
        """The solver, passes and peak memory that `fit` would start with, from metadata alone."""
        return plan(open_noisily(X), self._settings())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to a path, a URL, or a Zarr, Dask, NumPy or sparse array. `y` is not used."""
        settings, source = self._settings(), open_noisily(X)
        with checkpointing(self.checkpoint, self.checkpoint_key, source.paths) as checkpoint:
            model = fit(source, settings, sample_weight, checkpoint)
        self._model, self._fitted_settings = model, settings
        return self
