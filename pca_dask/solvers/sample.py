"""A few rows of the first blocks, and their own PCA."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from pca_dask.blocks import Array, Block, Pass, Summary, is_sparse, stacked
from pca_dask.kernels.rows import threads_for_rows
from pca_dask.kernels.threads import side_by_side
from pca_dask.kernels.tiles import norm, shares, spans
from pca_dask.solvers import covariance, gram
from pca_dask.solvers.base import Goal, Precision, Start
from pca_dask.solvers.rounding import FLOAT32_FLOOR

_NARROW = 1024  # columns, up to which a sample is decomposed by its scatter matrix
_GRAM_RUNS = 4


@dataclass(frozen=True)
class SamplePCA:
    n_rows: int
    values: Array  # the leading singular values
    total: float  # the length of the whole sample
    start: Start
    float32_errors: Array | None = None  # expected of all the rows, where they can be told


def _wanted_rows(goal: Goal) -> int:
    """Few enough to cost little beside the fit."""
    n, d = goal.layout.shape
    if d <= _NARROW:
        return 4096
    stored = n * (goal.layout.density or 1)
    return int(max(min(600, stored / 8, 4e7 / d), min(2 * goal.rank, 640), 32))


def draw(blocks: list[Block], goal: Goal) -> list[Block]:
    """Views of evenly spaced rows of as few blocks as have enough. Column bands are not joined."""
    n_rows = _wanted_rows(goal)
    blocks = [block for block in blocks if block.column == blocks[0].column]
    heights = np.cumsum([block.values.shape[0] for block in blocks])
    blocks = blocks[: np.searchsorted(heights, n_rows) + 1]
    share = -(-n_rows // len(blocks))
    return [b.part(slice(0, None, -(-b.values.shape[0] // share))) for b in blocks]


def _stacked(parts: list[Block], columns: slice) -> Block:
    values = [part.values[:, columns] for part in parts]
    weights = None if parts[0].weights is None else np.concatenate([p.weights for p in parts])
    return Block(stacked(values), 0, columns.start, weights)


def decompose(sample: list[Block], goal: Goal, precision: Precision, n_guesses: int) -> SamplePCA:
    rows, d = sum(part.values.shape[0] for part in sample), sample[0].values.shape[1]
    count = goal.settings.count
    count = None if count is None else min(max(count, n_guesses), rows, d)
    weights = goal.settings.feature_weights
    weights = None if weights is None else weights[:d]  # the sample may be of columns
    own = replace(
        goal,
        settings=replace(goal.settings, n_components=count, feature_weights=weights),
        layout=replace(goal.layout, n_samples=rows, n_features=d),
        weighted_count=rows,
    )
    if d > _NARROW:
        return _by_gram(sample, own, precision, n_guesses)
    share = rows * d / np.prod(goal.layout.shape, dtype=float)
    return _by_scatter(_stacked(sample, slice(0, d)), own, precision, share)


def _by_gram(sample: list[Block], goal: Goal, precision: Precision, n_guesses: int) -> SamplePCA:
    d = goal.layout.n_features
    step = d if is_sparse(sample[0].values) else gram.tile_columns(goal.layout.shape[0])

    bands = list(spans(d, step))

    def run(task: Pass[Summary], sweep: int = 0) -> Summary:
        """A band at a time, since a copy of a wide sample costs more than its decomposition."""

        def summarize(some: slice) -> Summary:
            return task.summarize(_stacked(sample, columns) for columns in bands[some])

        n_runs = 1 if sweep else _GRAM_RUNS  # each run's loadings would be as large as the total
        with threads_for_rows(goal.layout.shape[0], d):
            return reduce(task.merge, side_by_side(summarize, shares(len(bands), n_runs)))

    moments, roots, values, left = gram.left_vectors(run, goal, precision)
    guesses = np.empty((0, goal.layout.n_features))
    if n_guesses:  # they need not be of unit length
        left = left[:n_guesses] / (values[0] or 1)
        guesses = gram.loadings_of(run, goal, precision, moments, roots, left, precision.dtype)
    return SamplePCA(len(roots), values, norm(goal.norms(moments)), Start(moments, guesses))


def _by_scatter(sample: Block, goal: Goal, precision: Precision, share: float) -> SamplePCA:
    """In two halves: rounding that they have in common is bias, which more rows do not lessen."""
    task = covariance.ScatterPass(goal.layout.n_features, precision)
    a, b = (task.summarize([sample.part(slice(half, None, 2))]) for half in (0, 1))
    solution = covariance.decompose(task.merge(a, b), goal, precision)
    agreement = np.mean(np.sign(a.slip) * np.sign(b.slip))
    bias = np.sqrt(agreement) if agreement > 3 / np.sqrt(len(a.slip)) else 0
    # Noise falls with the root of the rows, but the estimate, as measured, with the fourth root.
    return SamplePCA(
        goal.layout.shape[0],
        solution.singular_values,
        norm(goal.norms(solution.moments)),
        Start(solution.moments, solution.components),
        FLOAT32_FLOOR + (solution.errors - FLOAT32_FLOOR) * min(share**0.25 + bias, 1),
    )
