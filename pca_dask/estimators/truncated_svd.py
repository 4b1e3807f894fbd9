"""TruncatedSVD."""

from dataclasses import replace
from typing import Any

from pca_dask.estimators.solved import Solved
from pca_dask.settings import Settings, check_count


class TruncatedSVD(Solved):
    """The leading singular vectors of a matrix that is not centred, as in latent semantic analysis.

    It runs on `PCA`'s solvers and takes the same arguments, with scikit-learn's names:
    `algorithm` for `svd_solver` ("tsqr" too) and `n_iter` for `iterated_power`. `tol` bounds the
    relative error of the squared singular values. As in scikit-learn, `explained_variance_` is
    the variance of each column of scores, divided by n.
    """

    _saved_as = "TruncatedSVD"

    def __init__(
        self,
        n_components: int = 2,
        algorithm: str = "auto",  # these five may be positional, in dask-ml's order
        n_iter: int | str = "auto",
        random_state: Any = None,
        tol: float = 1e-6,
        compute: bool = True,
        *,
        max_passes: int | None = None,
        memory_limit: str | float | None = None,
        missing: str = "error",
        feature_weights: Any = None,
        checkpoint: Any = None,
        checkpoint_key: str | None = None,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.tol = tol
        self.max_passes = max_passes
        self.memory_limit = memory_limit
        self.missing = missing
        self.feature_weights = feature_weights
        self.checkpoint = checkpoint
        self.checkpoint_key = checkpoint_key
        self.random_state = random_state
        self.n_iter = n_iter
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.compute = compute

    def _settings(self) -> Settings:
        check_count("n_components", self.n_components)
        return replace(super()._settings(), center=False)
