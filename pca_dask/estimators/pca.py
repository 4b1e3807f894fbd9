"""PCA."""

from typing import Any

from pca_dask.estimators.probabilistic import Probabilistic
from pca_dask.estimators.solved import Solved


class PCA(Solved, Probabilistic):
    """Principal component analysis that checks its accuracy and keeps to a memory budget.

    Parameters
    ----------
    n_components : int, float, "mle" or None
        A count, the fraction of the variance to keep, Minka's estimate, or all.
    svd_solver : {"auto", "covariance_eigh", "tsqr", "gram", "randomized", "full", "arpack"}
        Where to start. Any solver moves on by itself if it cannot reach `tol`.
    standardize : bool
        Divide each feature by its deviation, as `StandardScaler` does, in the same read.
    whiten : bool
        Give the scores unit variance. Components that hold only rounding score 0.
    tol : float
        The most relative error in any explained variance. 0 means to rounding.
    max_passes : int, optional
        Stop after this many reads, with a warning if `tol` has not been reached.
    memory_limit : str or int, optional
        The most that the work adds to a process's memory, such as "2GB". The default is half of
        what is available.
    missing : {"error", "mean"}
        What to do with NaN. Features that are NaN in every row are always left out.
    feature_weights : array, optional
        Multiplies each feature after centring and standardising.
    checkpoint : path, optional
        A folder for the work so far. After a crash the same call resumes; success removes it.
    checkpoint_key : str, optional
        Your own name for this version of the data. A checkpoint needs it for a Dask array.
    random_state : int or generator, optional
        Seeds Krylov's start. None is a fixed seed.
    copy, iterated_power, n_oversamples, power_iteration_normalizer
        As in scikit-learn. They can ask for more work, never for less accuracy.

    Attributes
    ----------
    scikit-learn's, and:
    scale_ : array
        What each feature is divided by; ones unless `standardize`.
    solver_ : str
        The solver that gave the result.
    n_passes_ : int
        How often the data was gone through.
    error_estimate_ : array
        The estimated relative error of each explained variance.
    """

    _saved_as = "PCA"

    def __init__(
        self,
        n_components: int | float | str | None = None,
        copy: bool = True,  # these six may be positional, in dask-ml's order
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 1e-6,
        iterated_power: int | str = "auto",
        random_state: Any = None,
        *,
        standardize: bool = False,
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
        self.svd_solver = svd_solver
        self.standardize = standardize
        self.whiten = whiten
        self.tol = tol
        self.max_passes = max_passes
        self.memory_limit = memory_limit
        self.missing = missing
        self.feature_weights = feature_weights
        self.checkpoint = checkpoint
        self.checkpoint_key = checkpoint_key
        self.random_state = random_state
        self.copy = copy
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
