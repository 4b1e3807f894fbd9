"""One fit's hold on its input: where it runs, how blocks are prepared, what has been read."""

import gc
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar, get_type_hints

import numpy as np

from pca_dask.blocks import Block, Fold, Layout, Pass, Summary
from pca_dask.engine.executors import current_executor
from pca_dask.engine.passes import Passes
from pca_dask.engine.schedule import Schedule
from pca_dask.errors import DataError, NonFiniteError
from pca_dask.features import naming
from pca_dask.fitting.feature_weights import check_feature_weights
from pca_dask.fitting.intake import Intake
from pca_dask.fitting.preparation import (
    ObservedMeanPass,
    Preparation,
    PreparedLook,
    PreparedPass,
    has_values,
)
from pca_dask.fitting.resuming import as_before, identity
from pca_dask.fitting.sample_weights import open_sample_weights
from pca_dask.planning.lanes import best_lanes, require_fit
from pca_dask.readers.source import Source
from pca_dask.settings import Settings
from pca_dask.solvers.base import ENTRY_SECONDS, Sweep
from pca_dask.storage.checkpoint import Bookmark, Checkpoint

Result = TypeVar("Result")
_WORTH_COLLECTING = 10e6  # bytes of input


@dataclass(frozen=True)
class _PreparedFold:
    inner: Fold[Any]
    preparation: Preparation

    def advance(self, state: Any, blocks: Iterable[Block]) -> Any:
        rest = SimpleNamespace(summarize=partial(self.inner.advance, state))
        return PreparedPass(rest, self.preparation).summarize(blocks)  # type: ignore[arg-type]


class Job:
    def __init__(
        self,
        source: Source,
        settings: Settings,
        sample_weight: Any = None,
        checkpoint: Checkpoint | None = None,
        owner: str = "PCA",
    ) -> None:
        if settings.feature_weights is not None:
            weights = check_feature_weights(settings.feature_weights, source.features)
            settings = replace(settings, feature_weights=weights)
        self.settings, self.weights = settings, None
        self._executor = current_executor(in_memory=source.layout.in_memory)
        self.resources = self._executor.resources(settings.memory_limit)
        if sample_weight is not None:
            source.require_order("sample_weight")
            source = source.with_known_length()
            self.weights = open_sample_weights(
                sample_weight, source.layout.shape[0], self._executor, settings.memory_limit
            )
        self.preparation = Preparation(self.weights)
        self._checkpoint = checkpoint
        if checkpoint:
            totals = self.weights and self.weights.totals
            checkpoint.begin(identity(checkpoint, source, settings, totals, owner))
            self.resources = replace(
                as_before(checkpoint, self.resources, settings), in_place=False
            )
        if self.weights:
            spare = int(self.resources.memory - self.weights.held_bytes)
            self.resources = replace(self.resources, memory=spare)
        self.source = source
        self._passes: Passes | None = None
        self.n_passes = 0

    @property
    def passes(self) -> Passes:
        if self._passes is None:
            self._passes = Passes(self.source, self._executor, self.resources.processes)
        return self._passes

    @property
    def stored(self) -> Layout:
        return self.preparation.reading(self.source.layout)

    def count_rows(self) -> None:
        if self.source.layout.n_samples is None:
            self.source, self._passes = self.source.with_known_length(), None

    def peek(self, function: Callable[[list[Block]], Result], schedule: Schedule) -> Result | None:
        with naming(self.source.features, self.source.origin):
            return self.passes.peek(PreparedLook(function, self.preparation), schedule)

    def rehearse(self, task: Pass[Summary], schedule: Schedule, n_bands: int) -> Summary:
        with naming(self.source.features, self.source.origin):
            return self.passes.rehearse(PreparedPass(task, self.preparation), schedule, n_bands)  # type: ignore[return-value]

    def run(self, task: Pass[Summary], schedule: Schedule, name: str) -> Summary:
        stage = f"pass {self.n_passes + 1} ({name})"
        prepared, bookmark = (
            PreparedPass(task, self.preparation),
            self._bookmark(task, schedule.axis),
        )
        with naming(self.source.features, self.source.origin):
            summary = self.passes.run(prepared, schedule, stage, bookmark)
        if summary is None:
            raise DataError("The input has 0 sample(s), and a variance needs at least 2 rows.")
        self.n_passes += 1
        return summary  # type: ignore[no-any-return]

    def fold(
        self, task: Fold[Summary], state: Summary, schedule: Schedule, name: str, seed: int | None
    ) -> Summary:
        self.n_passes += 1
        stage, prepared = f"pass {self.n_passes} ({name})", _PreparedFold(task, self.preparation)
        bookmark = self._bookmark(task, (state, schedule.step, seed))
        with naming(self.source.features, self.source.origin):
            return self.passes.fold(prepared, state, schedule, stage, bookmark, seed)

    def _bookmark(self, task: Any, details: Any) -> Bookmark:
        if self._checkpoint is None:
            return Bookmark()
        inner = getattr(task, "inner", task)
        kind = get_type_hints(getattr(inner, "summarize", None) or inner.advance)["return"]
        gaps = self.preparation.present, self.preparation.fill
        return self._checkpoint.bookmark((type(inner).__name__, task, details, gaps), kind)

    def intake(self, n_rows: int) -> Intake:
        weight, concentration, are_counts = float(n_rows), 1.0, True
        if self.weights:
            totals = self.weights.totals
            n_rows, weight = totals.n_rows, totals.weight * totals.unit
            concentration = totals.squares / totals.weight * totals.unit
            are_counts = totals.are_counts
        present = self.preparation.present
        present = None if present is None or present.all() else present
        features, dtype = self.source.features, self.source.layout.dtype.name
        return Intake(
            features, dtype, present, n_rows, weight, concentration, are_counts, self.n_passes
        )

    def past_gaps(self, work: Callable[[], Result]) -> Result:
        """Do the work, and again if a gap turns up that the settings allow for.

        Clean data thus pays nothing, and empty features are found in the first block.
        """
        try:
            return work()
        except NonFiniteError as error:
            error.__context__ = None  # with the traceback, it holds all the memory of the work
            gap = error.with_traceback(None)
        self.free_failed_work()
        if self.source.layout.n_samples is None:  # so that the error can name its row
            self.count_rows()
            return self.past_gaps(work)
        if not np.isnan(gap.value) or not self._allow_gaps(gap.column):
            raise gap
        return work()

    def free_failed_work(self) -> None:
        """An error in a task leaves its frames in cycles, with their blocks and summaries."""
        if self.source.layout.nbytes > _WORTH_COLLECTING:
            gc.collect()

    def _allow_gaps(self, column: int) -> bool:
        layout, (n, d) = self.stored, self.source.layout.shape
        sweep = Sweep(8 * ENTRY_SECONDS * n * d * (layout.density or 1), 8e6 + 64 * d, 16 * d)
        schedule = require_fit(best_lanes(sweep, layout, self.resources), self.resources, "Reading")
        self.passes.forget()
        fill = None
        if self.settings.missing == "mean":
            observed = self.run(ObservedMeanPass(d), schedule, "means for the gaps")
            present = observed.weights > 1e-13 * observed.weights.max()
            fill = observed.sums / np.where(present, observed.weights, 1)
        else:
            present = self.passes.peek(has_values, schedule)
            if present is None or present[column]:
                return False
        self.passes.forget(first_wave_too=True)  # its bands were not sized to be copied
        self.preparation = replace(self.preparation, present=present, fill=fill)
        return bool(present.any())
