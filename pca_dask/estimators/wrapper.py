"""Select features by a classifier's cross-validated score, on a sample that fits in memory."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.metrics import check_scoring
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.utils import get_tags

from pca_dask.blocks import Array, Matrix
from pca_dask.errors import DataError
from pca_dask.fitting.selection import LabelledJob
from pca_dask.kernels.tiles import dense
from pca_dask.solvers.filters.sample import SamplePass, stratified_rows
from pca_dask.solvers.filters.search import Selection, Stopping

_ROUNDING = 1e-12  # scores that differ by less are equal
_SAMPLE_COPIES = 4  # itself, the columns on trial, their folds, and the classifier's copy


@dataclass(frozen=True)
class _CappedScorer:
    """scikit-learn stops at a size or on gain, not at the first of both: make other sizes lose."""

    scorer: Any
    sizes: range

    def __call__(self, estimator: Any, X: Matrix, y: Array) -> float:
        return self.scorer(estimator, X, y) if X.shape[1] in self.sizes else -np.inf


@dataclass(frozen=True)
class Wrapper:
    estimator: Any
    scoring: Any
    n_folds: int
    max_samples: int
    seed: int

    def select(self, job: LabelledJob, stopping: Stopping, *, backward: bool) -> Selection:
        d, scorer = job.layout.n_features, check_scoring(self.estimator, self.scoring)
        X, y = self._sample(job)
        limit, reason = stopping.limit(d, backward=backward)
        size, least_gain = d - limit if backward else limit, (stopping.min_gain or 0) + _ROUNDING
        support = np.ones(d, bool)
        if d > 1 and stopping.on_gain:
            capped = _CappedScorer(scorer, range(size, d) if backward else range(size + 1))
            if size < d or not backward:
                support = self._search(X, y, capped, backward, tol=least_gain * (-1) ** backward)
            support = self._or_all(X, y, scorer, support, least_gain, size, backward)
        elif size < d:
            support = self._search(X, y, scorer, backward, n_features_to_select=size)
        n_iter = int((support ^ backward).sum())
        return Selection(support, n_iter, reason if n_iter == limit else "no_gain")

    def _sample(self, job: LabelledJob) -> tuple[Matrix, Array]:
        labels = job.labels
        if (needed := np.minimum(labels.counts, self.n_folds).sum()) > self.max_samples:
            raise DataError(
                f"{self.n_folds} folds of {len(labels.classes):,} classes need {needed:,} rows. "
                f"Raise max_samples from {self.max_samples:,}, or lower cv."
            )
        rng = np.random.default_rng(self.seed)
        task = SamplePass(stratified_rows(labels, self.max_samples, self.n_folds, rng))
        densify = not get_tags(self.estimator).input_tags.sparse
        sample_bytes = task.nbytes(replace(job.layout, density=None) if densify else job.layout)
        advice = "Raise memory_limit, or lower max_samples."
        job.require(f"A sample of {len(task.rows):,} rows", _SAMPLE_COPIES * sample_bytes, advice)
        X, y = job.sample(task), labels.classes[labels.codes[task.rows]]
        y = np.array(y.tolist())  # scikit-learn takes no numbers as objects
        return dense(X) if densify else X, y

    @property
    def _folds(self) -> Any:
        """Shuffled, as the rows may be sorted, and the same for every subset."""
        return StratifiedKFold(self.n_folds, shuffle=True, random_state=self.seed)

    def _search(self, X: Matrix, y: Array, scorer: Any, backward: bool, **stop: Any) -> Array:
        direction = "backward" if backward else "forward"
        search = SequentialFeatureSelector(
            self.estimator, direction=direction, scoring=scorer, cv=self._folds, **stop
        )
        return search.fit(X, y).get_support()  # type: ignore[no-any-return]

    def _or_all(
        self,
        X: Matrix,
        y: Array,
        scorer: Any,
        support: Array,
        least_gain: float,
        size: int,
        backward: bool,
    ) -> Array:
        """scikit-learn always leaves a feature out, even where each of them helps."""
        left_out = int((~support).sum())
        if not left_out or not (backward or (left_out == 1 and size == len(support))):
            return support
        whole, part = (
            cross_val_score(self.estimator, columns, y, scoring=scorer, cv=self._folds).mean()
            for columns in (X, X[:, support])
        )
        return np.ones_like(support) if whole - part > least_gain * left_out else support
