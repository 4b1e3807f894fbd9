"""IncrementalPCA."""

import copy
from typing import Any, Self

from pca_dask.estimators.probabilistic import Probabilistic
from pca_dask.estimators.streaming import Streaming
from pca_dask.fitting.stream import merged


class IncrementalPCA(Streaming, Probabilistic):
    """PCA that learns batch by batch, and merges with models that were fitted apart.

    Where a features-by-features matrix fits in `memory_limit`, the result is `PCA`'s, whatever
    the batches and their order, and `solver_` is "exact". Otherwise it is "low_rank": spare
    directions are kept, and `error_estimate_` is an upper bound.

    The arguments are `PCA`'s. `batch_size`, `copy`, `svd_solver`, `iterated_power` and
    `random_state` are accepted for scikit-learn and dask-ml programs; nothing is left for them
    to change.
    """

    _saved_as = "IncrementalPCA"
    batch_size_ = property(lambda self: self.batch_size or 5 * self.n_features_in_)

    def __init__(
        self,
        n_components: int | float | str | None = None,
        whiten: bool = False,  # these six may be positional, in dask-ml's order
        copy: bool = True,
        batch_size: int | None = None,
        svd_solver: str = "auto",
        iterated_power: int = 0,
        random_state: Any = None,
        *,
        standardize: bool = False,
        memory_limit: str | float | None = None,
        missing: str = "error",
        feature_weights: Any = None,
        checkpoint: Any = None,
        checkpoint_key: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.standardize = standardize
        self.whiten = whiten
        self.memory_limit = memory_limit
        self.missing = missing
        self.feature_weights = feature_weights
        self.checkpoint = checkpoint
        self.checkpoint_key = checkpoint_key
        self.batch_size = batch_size
        self.copy = copy
        self.svd_solver = svd_solver
        self.iterated_power = iterated_power
        self.random_state = random_state

    def merge(self, *others: "IncrementalPCA") -> Self:
        """A new model of the rows of this one and the others, none of which is changed."""
        self._require_fitted()
        stream, settings = self._stream, self._fitted_settings
        for other in others:
            if not isinstance(other, IncrementalPCA):
                raise TypeError(
                    f"Only an IncrementalPCA can be merged, not {type(other).__name__}."
                )
            other._require_fitted()
            stream = merged(stream, other._stream, settings, other._fitted_settings)
        return copy.copy(self)._adopt(stream, settings)
