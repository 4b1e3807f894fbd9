"""FeatureSelector."""

import math
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from pca_dask.blocks import Array
from pca_dask.errors import DataError
from pca_dask.estimators.arguments import seed_from
from pca_dask.estimators.columnwise import Columnwise
from pca_dask.estimators.wrapper import Wrapper
from pca_dask.fitting.selection import LabelledJob
from pca_dask.readers.source import Source
from pca_dask.settings import check_choice, check_count
from pca_dask.solvers.filters.columns import KeptColumns
from pca_dask.solvers.filters.search import Selection, Stopping, rank

_MOST_BINS = 256


class FeatureSelector(Columnwise):
    """Keep the columns that best tell classes apart.

    Parameters
    ----------
    n_features_to_select : int, optional
        Without it, selection stops when nothing improves. One feature is always kept.
    method : "mutual_information", "class_separation" or "wrapper"
        The first two are filters, and use every row. The wrapper scores subsets by `estimator`
        on a sample.
    search : "auto", "rank", "forward" or "backward"
        Score features alone, or add or remove one at a time. "auto" ranks for a filter, and
        searches forward for the wrapper.
    max_iter : int, optional
        The most features to add or remove.
    min_gain : float, optional
        A feature must add more than this to the score. Without it and without a count, a filter
        asks for more than chance would add, and the wrapper for any gain.
    n_bins : int
        For ranking by mutual information, from 2 to 256.
    covariance : "pooled" or "per_class"
        For the mutual information of subsets. "per_class" also finds classes that differ only
        in spread or correlation. It holds a features-by-features matrix for each class, and
        features that are nearly always zero mislead it.
    estimator, scoring, cv, max_samples
        The wrapper's classifier, its scikit-learn score, the number of stratified folds, and
        the most rows in its sample.
    memory_limit, random_state
        As for `PCA`. The seed draws the rows that place the bins, and the wrapper's sample.

    Attributes
    ----------
    support_ : array of bool, shape (n_features,)
    scores_ : array of shape (n_features,) or None
        Each feature's score alone, from a filter that ranks or searches forward.
    steps_, step_scores_ : arrays of shape (n_iter_,), or None for the wrapper
        The features in the order that they were added or removed, and the score after each.
    n_iter_, n_passes_ : int
    stop_reason_ : "n_features", "max_iter", "no_gain" or "exhausted"
    classes_ : array
    """

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        method: str = "mutual_information",
        search: str = "auto",
        max_iter: int | None = None,
        min_gain: float | None = None,
        n_bins: int = 16,
        covariance: str = "pooled",
        estimator: Any = None,
        scoring: Any = None,
        cv: int = 5,
        max_samples: int = 5000,
        memory_limit: str | float | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.method = method
        self.search = search
        self.max_iter = max_iter
        self.min_gain = min_gain
        self.n_bins = n_bins
        self.covariance = covariance
        self.estimator = estimator
        self.scoring = scoring
        self.cv = cv
        self.max_samples = max_samples
        self.memory_limit = memory_limit
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def get_support(self, indices: bool = False) -> Array:
        """A mask of the kept features, or their indices."""
        check_is_fitted(self)
        return np.flatnonzero(self.support_) if indices else self.support_.copy()

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the kept features, in the input's order."""
        return super().get_feature_names_out(input_features)[self.support_]  # type: ignore[no-any-return]

    def _row_map(self, dtype: np.dtype[Any]) -> KeptColumns:
        return KeptColumns(self.support_, dtype)

    def _learn(self, source: Source, y: Any) -> None:
        search, stopping = self._search(), self._stopping(source.layout.n_features)
        seed = seed_from(self.random_state)
        job = LabelledJob(source, y, self.memory_limit)
        found = self._select(job, search, stopping, seed)
        self.support_, self.scores_ = found.support, found.scores
        self.steps_, self.step_scores_ = found.steps, found.step_scores
        self.n_iter_, self.stop_reason_ = found.n_iter, found.stop_reason
        self.classes_, self.n_passes_ = job.labels.classes, job.job.n_passes

    def _select(self, job: LabelledJob, search: str, stopping: Stopping, seed: int) -> Selection:
        information, backward = self.method == "mutual_information", search == "backward"
        if self.method == "wrapper":
            wrapper = Wrapper(self.estimator, self.scoring, self.cv, self.max_samples, seed)
            return wrapper.select(job, stopping, backward=backward)
        if search == "rank":
            alone = job.binned_information(self.n_bins, seed) if information else job.separation()
            return rank(alone, stopping)
        by_class = self.covariance == "per_class"
        return job.subset(stopping, information=information, by_class=by_class, backward=backward)

    def _search(self) -> str:
        """The search to run, once the settings are known to make sense together."""
        check_choice("method", self.method, ("mutual_information", "class_separation", "wrapper"))
        check_choice("covariance", self.covariance, ("pooled", "per_class"))
        wraps = self.method == "wrapper"
        searches = ("forward", "backward") if wraps else ("rank", "forward", "backward")
        check_choice("search", self.search, ("auto", *searches))
        search = searches[0] if self.search == "auto" else self.search
        for name in ("n_bins", "cv", "max_samples"):
            check_count(name, getattr(self, name), least=2)
        if self.n_bins > _MOST_BINS:
            raise ValueError(f"n_bins must be at most {_MOST_BINS}, not {self.n_bins}.")
        if wraps != (self.estimator is not None) or (self.scoring is not None and not wraps):
            raise ValueError(
                "method='wrapper' needs a classifier as `estimator`, and no other method takes "
                "`estimator` or `scoring`."
            )
        gaussian = self.method == "mutual_information" and search != "rank"
        if self.covariance != "pooled" and not gaussian:
            raise ValueError(
                "covariance='per_class' needs method='mutual_information', and search='forward' "
                "or 'backward'."
            )
        return search

    def _stopping(self, n_features: int) -> Stopping:
        count, gain = self.n_features_to_select, self.min_gain
        for name in ("n_features_to_select", "max_iter"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if gain is not None and not (isinstance(gain, Real) and 0 <= gain < math.inf):
            raise ValueError(f"min_gain must be None, 0 or a positive number, not {gain!r}.")
        if count is not None and count > n_features:
            raise DataError(
                f"n_features_to_select is {count}, but the input has {n_features} feature(s)."
            )
        return Stopping(count, self.max_iter, gain)
