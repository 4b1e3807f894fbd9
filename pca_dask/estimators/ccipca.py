"""CCIPCA."""

from typing import Any

from pca_dask.estimators.probabilistic import Probabilistic
from pca_dask.estimators.streaming import Streaming


class CCIPCA(Streaming, Probabilistic):
    """Covariance-free incremental PCA: one read, and memory of the order of k times the features.

    It approximates, and does not measure its error: `error_estimate_` is NaN.

    Parameters
    ----------
    n_components : int
    amnesic : float
        0 weighs all rows alike. About 2 to 4 favours recent ones, to follow a drifting stream.
    epochs : int
        How often `fit` goes through the data.
    batch_size : int, optional
        The most rows in one update. The default is 1,000, and fewer for very wide input.
    n_spare : int
        Vectors that are kept beyond `n_components`. 0 with `batch_size=1` is Weng's update.
    random_state : int or generator, optional
        Seeds the order in which `fit` visits blocks. With `amnesic`, or as Weng's update, it
        takes them as they are stored.
    standardize, whiten, memory_limit, missing, feature_weights, checkpoint, checkpoint_key
        As in `PCA`.
    """

    _saved_as = "CCIPCA"

    def __init__(
        self,
        n_components: int = 2,
        *,
        amnesic: float = 0.0,
        epochs: int = 1,
        batch_size: int | None = None,
        n_spare: int = 20,
        standardize: bool = False,
        whiten: bool = False,
        memory_limit: str | float | None = None,
        missing: str = "error",
        feature_weights: Any = None,
        checkpoint: Any = None,
        checkpoint_key: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.amnesic = amnesic
        self.epochs = epochs
        self.batch_size = batch_size
        self.n_spare = n_spare
        self.standardize = standardize
        self.whiten = whiten
        self.memory_limit = memory_limit
        self.missing = missing
        self.feature_weights = feature_weights
        self.checkpoint = checkpoint
        self.checkpoint_key = checkpoint_key
        self.random_state = random_state
