"""What a picture or a page needs to know about each row."""

from dataclasses import replace
from typing import Any

import numpy as np

from pca_dask.blocks import Array, Block
from pca_dask.engine.executors import current_executor
from pca_dask.errors import NonFiniteError
from pca_dask.kernels.tiles import dense, norm
from pca_dask.model import Model
from pca_dask.projection.residuals import ReconstructionError
from pca_dask.projection.scores import Reconstruction, Scores
from pca_dask.readers.source import Source
from pca_dask.report.colouring import Classes
from pca_dask.report.gathering import CODE, plan_gathering

_ENOUGH_VARIANCE = 0.95


def leading(model: Model, count: int) -> Model:
    """The model with only its first components."""
    return replace(
        model,
        components=model.components[:count],
        singular_values=model.singular_values[:count],
        score_norms=model.score_norms[:count],
        error_estimate=model.error_estimate[:count],
        rest_norm=norm(np.append(model.singular_values[count:], model.rest_norm)),
    )


def reconstructed(model: Model, rows: Array) -> Array:
    scores = Scores(model, rows.dtype)(Block(rows))
    return Reconstruction(model, scores.dtype)(Block(scores)).reshape(rows.shape)


def judging(model: Model) -> Model | None:
    """The model to measure errors by. One that rebuilds its rows exactly has to be cut short."""
    if model.rest_norm > 1e-5 * model.total_norm:
        return model
    shares = np.cumsum(model.explained_variance_ratio)
    count = min(int(np.searchsorted(shares, _ENOUGH_VARIANCE)) + 1, int(np.sum(shares < 1 - 1e-10)))
    return leading(model, count) if count and model.total_norm else None


class Columns:
    """Columns as they stand. `coded` says that the input's last column is the label's code."""

    n_rankings, scratch_bytes, held_bytes, flops_per_entry = 0, 0.0, 0.0, 1.0

    def __init__(self, columns: list[int], *, fill: Array | None = None, coded: bool = False):
        self._columns, self._fill, self._coded = columns, fill, coded
        self.pairs = [(0, 1 if len(columns) > 1 else CODE)]

    def coordinates(self, block: Block) -> list[Array]:
        columns = [self._column(block, place) for place in range(len(self._columns))]
        return [*columns, block.values[:, -1]] if self._coded else columns

    def rankings(self, block: Block, coordinates: list[Array]) -> list[Array]:
        return []

    def _column(self, block: Block, place: int) -> Array:
        column = self._columns[place]
        values = dense(block.values[:, [column]])[:, 0].astype(np.float64)
        if self._fill is not None:
            values[np.isnan(values)] = self._fill[place]
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            raise NonFiniteError(float(values[row]), block.row + int(row), column)
        return values


class PageMeasures:
    """The first scores, each row's distance along them, and its reconstruction error."""

    def __init__(self, model: Model, dtype: np.dtype[Any]) -> None:
        self.drawn = leading(model, max(1, min(4, int(np.sum(~model.null)))))
        self.judge, count = judging(model), self.drawn.n_components
        self.pairs = [[(0, CODE)], [(0, 1)], [(0, 1), (0, 2)], [(0, 1), (2, 3)]][count - 1]
        self._scores = Scores(self.drawn, dtype)
        self._error = None if self.judge is None else ReconstructionError(self.judge, dtype)
        self._middle = self._scores(Block(np.nan_to_num(model.mean)[None]))[0]
        self._spread = np.ones(count) if model.whiten else self.drawn.score_deviation
        self._features = None
        if model.n_features == 2 and model.present.all():
            self._features = Columns([0, 1], fill=model.mean if model.fills_gaps else None)
            self.pairs = [*self.pairs, (count, count + 1)]
        self.n_rankings = 1 + (self._error is not None)
        self.scratch_bytes = self._scores.scratch_bytes
        self.held_bytes = 8.0 * model.n_features * (model.n_components + count + 16)
        self.flops_per_entry = 4.0 * model.n_components + 100

    @property
    def has_features(self) -> bool:
        """Whether the last cloud is of the input's own two features."""
        return self._features is not None

    def coordinates(self, block: Block) -> list[Array]:
        features = [] if self._features is None else self._features.coordinates(block)
        return [*self._scores(block).T, *features]

    def rankings(self, block: Block, coordinates: list[Array]) -> list[Array]:
        squares = np.zeros(block.values.shape[0])
        for scores, middle, spread in zip(coordinates, self._middle, self._spread, strict=False):
            squares += ((scores - middle) / (spread or 1)) ** 2
        return [np.sqrt(squares)] + ([] if self._error is None else [self._error(block)])


def require_room(source: Source, memory_limit: Any, *, coloured: bool) -> None:
    """Refuse, before there is a model, a limit that the plainest picture would not fit in."""
    resources = current_executor(in_memory=source.layout.in_memory).resources(memory_limit)
    plan_gathering(source, Columns([0]), Classes(()) if coloured else None, resources)


def picked_rows(source: Source, numbers: Array) -> Array:
    """A few rows, dense. Neighbours share one read."""
    read, across = source.reader(), slice(0, source.layout.n_features)
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    bands = (slice(int(run[0]), int(run[-1]) + 1) for run in runs)
    return np.vstack([dense(read(band, across)).astype(np.float64) for band in bands])


def require_components(model: Model) -> Model:
    if not model.n_components:
        raise ValueError("The model has no components to draw. Fit it with at least one.")
    return model
