"""Weights and gaps, applied to each block on its way to any solver."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from pca_dask.blocks import ROWS, Array, Block, Layout, Matrix, Pass, Summary, is_sparse
from pca_dask.errors import NonFiniteError
from pca_dask.fitting.sample_weights import SampleWeights
from pca_dask.kernels.finite import require_finite
from pca_dask.kernels.gaps import filled, observed_range
from pca_dask.kernels.tiles import dense, spans

Result = TypeVar("Result")
_WEIGHT_BYTES = 40  # for a row: as read, in its unit, and the roots that a solver takes


@dataclass(frozen=True)
class Preparation:
    weights: SampleWeights | None = None
    present: Array | None = None  # the features that have any value
    fill: Array | None = None

    @cached_property
    def _kept_columns(self) -> Array:
        assert self.present is not None
        return np.flatnonzero(self.present)

    def __call__(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Without the blocks whose columns are all left out."""
        weights_of = self.weights.reader() if self.weights else None

        def weighted(block: Block) -> Block:
            return replace(block, weights=weights_of(block.rows)) if weights_of else block

        prepared = map(self._without_gaps, map(weighted, blocks))
        return (block for block in prepared if block.values.shape[1])

    def _without_gaps(self, block: Block) -> Block:
        if self.fill is not None:
            block = replace(block, values=filled(block.values, self.fill[block.columns]))
        if self.present is None or self.present.all():
            return block
        present = self.present[block.columns]
        if self.fill is None:
            _require_empty(block, ~present)
        column = int(np.searchsorted(self._kept_columns, block.column))
        return replace(block, values=_columns(block.values, present), column=column)

    def located(self, error: NonFiniteError) -> NonFiniteError:
        """The error with its column counted in the input, left-out features included."""
        if self.present is None or error.context:
            return error
        return NonFiniteError(error.value, error.row, int(self._kept_columns[error.column]))

    def reading(self, layout: Layout) -> Layout:
        """The layout with the memory that preparing its blocks takes."""
        copies = 1.3 * (self.fill is not None) + 1.1 * (self.present is not None)
        copies *= 1 if self.fill is None else max(8 / layout.dtype.itemsize, 1)
        if self.weights:
            copies += _WEIGHT_BYTES / max(layout.band_bytes(ROWS, 1), 1)
            layout = replace(layout, fixed_bytes=layout.fixed_bytes + self.weights.reader_bytes)
        return replace(layout, block_copies=layout.block_copies + copies)

    def prepared(self, layout: Layout) -> Layout:
        if self.present is None:
            return layout
        return replace(layout, n_features=len(self._kept_columns))

    def restored(self, values: Array, absent: float) -> Array:
        """Put the left-out features back, along the last axis."""
        if self.present is None or self.present.all():
            return values
        whole = np.full((*values.shape[:-1], len(self.present)), absent, values.dtype)
        whole[..., self.present] = values
        return whole


def _columns(values: Matrix, wanted: Array) -> Matrix:
    return values[:, wanted] if is_sparse(values) else np.compress(wanted, values, axis=1)


class _GapError(NonFiniteError):
    """A feature that is NaN in the first row has a value further down."""


def _require_empty(block: Block, absent: Array) -> None:
    has_value = ~np.isnan(dense(_columns(block.values, absent))).all(axis=0)
    if has_value.any():
        raise _GapError(np.nan, 0, block.column + int(np.flatnonzero(absent)[has_value.argmax()]))


def _locating(preparation: Preparation, work: Callable[[], Result]) -> Result:
    try:
        return work()
    except _GapError as error:
        raise NonFiniteError(*error.args) from None
    except NonFiniteError as error:
        raise preparation.located(error) from None


@dataclass(frozen=True)
class PreparedPass(Generic[Summary]):
    inner: Pass[Summary]
    preparation: Preparation

    def summarize(self, blocks: Iterable[Block]) -> Any:
        return _locating(self.preparation, lambda: self._summarize(self.preparation(blocks)))

    def _summarize(self, blocks: Any) -> Summary | None:
        """None for a run of columns that are all left out."""
        waiting = [next(blocks, None)]
        if waiting[0] is None:
            return None
        return self.inner.summarize(_resumed(waiting, blocks))

    def merge(self, a: Summary, b: Summary) -> Summary:
        return self.inner.merge(a, b)


def _resumed(waiting: list[Any], rest: Iterable[Block]) -> Iterable[Block]:
    yield waiting.pop()
    yield from rest


@dataclass(frozen=True)
class PreparedLook(Generic[Result]):
    function: Callable[[list[Block]], Result]
    preparation: Preparation

    def __call__(self, blocks: list[Block]) -> Result | None:
        def look() -> Result | None:
            prepared = list(self.preparation(blocks))
            return self.function(prepared) if prepared else None

        return _locating(self.preparation, look)


def has_values(blocks: list[Block]) -> Array:
    """Which features the first row has. The others are taken to be empty, and checked to be."""
    return ~np.isnan(dense(blocks[0].values[:1])[0])


@dataclass(frozen=True)
class ObservedSums:
    """Over the rows that have a feature and any weight."""

    weights: Array
    sums: Array
    least: Array
    greatest: Array


@dataclass(frozen=True)
class ObservedMeanPass:
    """Each feature's mean over the rows that have it."""

    n_features: int

    def summarize(self, blocks: Iterable[Block]) -> ObservedSums:
        zeros, unknown = np.zeros(self.n_features), np.full(self.n_features, np.nan)
        total = ObservedSums(zeros, zeros, unknown, unknown)
        for block in blocks:
            tile_rows = max(1, int((1 << 17) * block.values.shape[0] / max(block.values.size, 1)))
            for rows in spans(block.values.shape[0], tile_rows):
                values = block.values[rows]
                each = np.ones(values.shape[0]) if block.weights is None else block.weights[rows]
                if each.any():
                    total = self.merge(total, _observe(values, each, block.row + rows.start))
        return total

    def merge(self, a: ObservedSums, b: ObservedSums) -> ObservedSums:
        least, greatest = np.fmin(a.least, b.least), np.fmax(a.greatest, b.greatest)
        weights = np.where(np.isnan(least), 0, a.weights + b.weights)
        # Rounding must not give a constant feature a spread, which standardising would blow up.
        sums = np.where(least == greatest, least * weights, a.sums + b.sums)
        return ObservedSums(weights, sums, least, greatest)


def _observe(values: Matrix, weights: Array, row: int) -> ObservedSums:
    observed = filled(values, np.zeros(values.shape[1]))
    if not np.isfinite(sums := weights @ observed).all():
        require_finite(Block(observed, row))
    if is_sparse(values):
        counts = weights.sum() - weights @ (values != observed)
    else:
        counts = weights @ (values == observed)
    counted = values if weights.all() else values[weights > 0]
    return ObservedSums(counts, sums, *observed_range(counted))
