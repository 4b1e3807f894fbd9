"""Select features by a filter: which passes each method needs, and what they hold."""

from dataclasses import replace
from typing import Any

import numpy as np

from pca_dask.blocks import Matrix, stacked
from pca_dask.errors import BudgetError, DataError
from pca_dask.fitting import columnwise
from pca_dask.planning.lanes import overhead
from pca_dask.readers.labels import RUN, open_labels, read_labels
from pca_dask.readers.source import Source
from pca_dask.sizes import format_bytes
from pca_dask.solvers.filters import bins, search
from pca_dask.solvers.filters.classes import ClassScatterPass, ClassSumPass
from pca_dask.solvers.filters.criteria import GaussianCriterion, separation
from pca_dask.solvers.filters.histogram import HistogramPass, histogram_cost
from pca_dask.solvers.filters.sample import SamplePass, spread_rows
from pca_dask.solvers.filters.search import Evidence, Selection, Stopping

_ROWS_A_BIN, _LEAST_SAMPLE = 64, 1024
_RANK_FIRST = "Raise memory_limit, or rank first with search='rank' and search the best features."


class LabelledJob:
    """A job that holds a code for each row's label, and counts that against its budget."""

    def __init__(self, source: Source, y: Any, memory_limit: Any) -> None:
        y = open_labels(y)
        source.require_order("y")
        self.job = columnwise.start(source.with_known_length(), memory_limit)
        self.layout = self.job.source.layout
        n_rows, self._label_bytes = self.layout.shape[0], 0
        self.require("Reading the labels", 2 * n_rows + 40 * min(RUN, n_rows))
        self.labels = read_labels(y, n_rows)
        self._label_bytes = 2 * self.labels.codes.nbytes  # they are sent with each pass

    def require(self, purpose: str, nbytes: float, advice: str = "Raise memory_limit.") -> None:
        """Refuse work between the passes that does not fit."""
        needed, limit = overhead(nbytes + self._label_bytes, 1), self.job.resources.memory
        if needed > limit:
            raise BudgetError(
                f"{purpose} needs {format_bytes(needed)} of memory, and the limit is "
                f"{format_bytes(limit)}. {advice}"
            )

    def run(self, task: Any, purpose: str, held_bytes: float = 0) -> Any:
        return columnwise.run(self.job, task, purpose, held_bytes + self._label_bytes)

    def sample(self, task: SamplePass) -> Matrix:
        parts = self.run(task, "sampling rows", task.nbytes(self.layout)).parts
        return stacked(list(parts))

    def binned_information(self, n_bins: int, seed: int) -> Evidence:
        (n, d), size = self.layout.shape, max(_ROWS_A_BIN * n_bins, _LEAST_SAMPLE)
        drawing = SamplePass(spread_rows(n, size, np.random.default_rng(seed)))
        held = 8 * d * (n_bins + 6)
        # Both refusals come before the first read.
        self.require("Choosing bins", 2 * (drawing.nbytes(self.layout) + held) + bins.SCRATCH_BYTES)
        sweep = histogram_cost(self.layout, self.labels, n_bins)
        columnwise.schedule(self.job, sweep, "Counting bins", held + self._label_bytes)
        edges = np.ascontiguousarray(bins.bin_edges(self.sample(drawing), n_bins).T)
        task = HistogramPass(self.labels, edges)
        return task.information(self.run(task, "counting bins", held))

    def separation(self) -> Evidence:
        self._require_spare_rows(1)
        sums = self.run(ClassSumPass(self.labels, self.layout.n_features), "summing classes")
        sums.require_in_range()
        return separation(sums)

    def subset(
        self, stopping: Stopping, *, information: bool, by_class: bool, backward: bool
    ) -> Selection:
        d = self.layout.n_features
        self._require_spare_rows(d if backward else 1)
        task = ClassScatterPass(ClassSumPass(self.labels, d), by_class)
        steps, _ = stopping.limit(d, backward=backward)
        rows = (task.n_matrices + 1) * (d + steps) + 2 * d * backward + 6 * len(self.labels.classes)
        self.require(f"Searching subsets of {d:,} features", 8 * d * rows, _RANK_FIRST)
        found = self.run(task, "summing class scatter")
        found.sums.require_in_range()
        criterion = GaussianCriterion(found, information=information, backward=backward)
        alone = None if backward else criterion.evidence().gains
        return replace(search.greedy(criterion, d, stopping, backward=backward), scores=alone)

    def _require_spare_rows(self, n_features: int) -> None:
        """With fewer, any features at all would separate the classes perfectly."""
        n, n_classes = self.layout.shape[0], len(self.labels.classes)
        if n < n_features + n_classes:
            advice = "search='forward'" if n > n_classes else "more rows of each class"
            raise DataError(
                f"Scoring {n_features:,} feature(s) together for {n_classes:,} classes needs "
                f"{n_features + n_classes:,} rows, and the input has {n:,}. Use {advice}."
            )
