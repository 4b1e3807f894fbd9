"""Tfidf."""

from typing import Any

import numpy as np

from pca_dask.estimators.columnwise import Columnwise
from pca_dask.fitting import columnwise
from pca_dask.readers.source import Source
from pca_dask.settings import check_choice
from pca_dask.solvers.tfidf import FrequencyPass, Weighting


class Tfidf(Columnwise):
    """Weight word counts by ln(documents / documents with the word), in one read.

    A word that every document has gets weight 0. scikit-learn's `TfidfTransformer` adds 1 to
    each weight instead.

    Parameters
    ----------
    norm : "l2" or None
        Whether to scale each weighted row to unit length. An empty row stays zero.
    memory_limit : str or number, optional
        As for `PCA`.

    Attributes
    ----------
    idf_ : array of shape (n_features,)
        The weights. A word that no document has counts as being in one.
    document_frequency_ : array of shape (n_features,)
        How many documents have each word.
    n_samples_ : int
    """

    def __init__(self, *, norm: str | None = "l2", memory_limit: str | float | None = None) -> None:
        self.norm = norm
        self.memory_limit = memory_limit

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _unit_rows(self) -> bool:
        check_choice("norm", self.norm, ("l2", None))
        return self.norm == "l2"

    def _learn(self, source: Source, y: Any) -> None:
        self._unit_rows()  # a wrong setting must not cost a read
        job = columnwise.start(source, self.memory_limit)
        found = columnwise.run(job, FrequencyPass(source.layout.n_features), "counting words")
        self.idf_, self.document_frequency_ = found.idf, found.with_word
        self.n_samples_ = found.n_documents

    def _row_map(self, dtype: np.dtype[Any]) -> Weighting:
        return Weighting(self.idf_, dtype, unit_rows=self._unit_rows())
