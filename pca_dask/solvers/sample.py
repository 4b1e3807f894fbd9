"""A few rows of the first blocks, and their own PCA."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np

from pca_dask.blocks import Array, Block, Pass, Summary, is_sparse, stacked
from pca_dask.kernels.finite import require_finite
from pca_dask.kernels.folding import folded
from pca_dask.kernels.rows import threads_for_rows
from pca_dask.kernels.threads import side_by_side
from pca_dask.kernels.tiles import norm, shares, spans
from pca_dask.moments import Moments
from pca_dask.solvers import covariance, gram
from pca_dask.solvers.base import Goal, OutOfRangeError, Precision, Run, Start
from pca_dask.solvers.rounding import FLOAT32_FLOOR

_NARROW = 1024  # columns, up to which a sample is decomposed by its scatter matrix
_REHEARSED = 30_000  # rows, from which rehearsals make up for a smaller sample
_GRAM_RUNS = 4
_FOLDED_COLUMNS, _ROWS_FOR_A_SHIFT = 6144, 8


@dataclass(frozen=True)
class SamplePCA:
    n_rows: int
    values: Array  # the leading singular values
    total: float  # the length of the whole sample
    start: Start
    float32_errors: Array | None = None  # expected of all the rows, where they can be told


def _folds(goal: Goal, wants_start: bool) -> bool:
    """A start gains from more rows than it would pay to multiply at their full length."""
    layout = goal.layout
    return wants_start and layout.density is None and layout.n_features >= 2 * _FOLDED_COLUMNS


def wanted_rows(goal: Goal, wants_start: bool = True) -> int:
    """Few enough to cost little beside the fit."""
    n, d = goal.layout.shape
    if d <= _NARROW:
        return 4096
    cheap = (
        0.35 * n if _folds(goal, wants_start) else min(n * (goal.layout.density or 1) / 8, 4e7 / d)
    )
    most = 400 if n >= _REHEARSED and goal.layout.density is None else 600
    return max(int(min(most, cheap)), _least_rows(goal))


def _least_rows(goal: Goal) -> int:
    return max(min(2 * goal.rank, 640), 32)


def _most_rows(goal: Goal, wants_start: bool) -> int:
    """A folded row is cheap enough that a few more beat leaving out every second one."""
    return int(wanted_rows(goal, wants_start) * (1.5 if _folds(goal, wants_start) else 1))


def survey_bytes(goal: Goal) -> float:
    """The most that decomposing a sample for a start takes, which may be in float64."""
    n, d = goal.layout.shape
    rows = min(_most_rows(goal, True), n)
    if d <= _NARROW:
        return 16 * rows * d
    tiles = 2 * min(d, gram.tile_columns(rows))
    return 8 * rows * (_FOLDED_COLUMNS * _folds(goal, True) + _GRAM_RUNS * (tiles + 2 * rows))


def draw(blocks: list[Block], goal: Goal, wants_start: bool, spare_bytes: float) -> list[Block]:
    """Views of evenly spaced rows of as few blocks as have enough. Column bands are not joined."""
    most = _most_rows(goal, wants_start)
    if spare_bytes < (wanted_bytes := survey_bytes(goal)):
        affordable = min(most, goal.layout.shape[0]) * spare_bytes / wanted_bytes
        most = max(int(affordable), _least_rows(goal))
    blocks = [block for block in blocks if block.column == blocks[0].column]
    heights = np.cumsum([block.values.shape[0] for block in blocks])
    enough = np.searchsorted(heights, min(wanted_rows(goal, wants_start), most)) + 1
    return _thinned(blocks[:enough], most)


def shape_of(sample: list[Block]) -> tuple[int, int]:
    return sum(part.values.shape[0] for part in sample), sample[0].values.shape[1]


def _thinned(blocks: list[Block], most_rows: int) -> list[Block]:
    share = -(-most_rows // len(blocks))
    return [b.part(slice(0, None, -(-b.values.shape[0] // share))) for b in blocks]


def _stacked(parts: list[Block], columns: slice) -> Block:
    values = [part.values[:, columns] for part in parts]
    weights = None if parts[0].weights is None else np.concatenate([p.weights for p in parts])
    return Block(stacked(values), 0, columns.start, weights)


def decompose(sample: list[Block], goal: Goal, precision: Precision, n_guesses: int) -> SamplePCA:
    own = _goal_of(sample, goal, n_guesses)
    if _folds(goal, n_guesses > 0):
        with threads_for_rows(*own.layout.shape):
            return _by_folding(sample, own, precision, n_guesses)
    if own.layout.n_features > _NARROW:
        return _by_gram(sample, own, precision, n_guesses)
    share = np.prod(own.layout.shape, dtype=float) / np.prod(goal.layout.shape, dtype=float)
    return _by_scatter(_stacked(sample, slice(0, own.layout.n_features)), own, precision, share)


def _goal_of(sample: list[Block], goal: Goal, n_guesses: int = 0) -> Goal:
    rows, d = shape_of(sample)
    count = goal.settings.count
    count = None if count is None else min(max(count, n_guesses), rows, d)
    weights = goal.settings.feature_weights
    weights = None if weights is None else weights[:d]  # the sample may be of columns
    return replace(
        goal,
        settings=replace(goal.settings, n_components=count, feature_weights=weights),
        layout=replace(goal.layout, n_samples=rows, n_features=d),
        weighted_count=rows,
    )


def _by_columns(sample: list[Block]) -> Run:
    """A band at a time, since a copy of a wide sample costs more than its decomposition."""
    n, d = shape_of(sample)
    bands = list(spans(d, d if is_sparse(sample[0].values) else gram.tile_columns(n)))

    def run(task: Pass[Summary], sweep: int = 0) -> Summary:
        def summarize(some: slice) -> Summary:
            return task.summarize(_stacked(sample, columns) for columns in bands[some])

        n_runs = 1 if sweep else _GRAM_RUNS  # each run's loadings would be as large as the total
        with threads_for_rows(n, d):
            return reduce(task.merge, side_by_side(summarize, shares(len(bands), n_runs)))

    return run


def _by_gram(sample: list[Block], goal: Goal, precision: Precision, n_guesses: int) -> SamplePCA:
    run = _by_columns(sample)
    moments, roots, values, left = gram.left_vectors(run, goal, precision)
    start = _start(run, goal, precision, moments, roots, left[:n_guesses] / (values[0] or 1))
    return SamplePCA(len(roots), values, norm(goal.norms(moments)), start)


def _by_folding(sample: list[Block], goal: Goal, precision: Precision, n_guesses: int) -> SamplePCA:
    """The left vectors of the folded rows are near enough to those of the whole ones."""
    few = _thinned(sample, _ROWS_FOR_A_SHIFT)
    if goal.settings.standardize or not any(part.weight for part in few):
        few = sample
    moments = _by_columns(few)(gram.RowProductsPass(_goal_of(few, goal), precision)).moments
    factors = goal.gain(moments).astype(precision.dtype)
    if goal.settings.center:  # a large constant would drown the columns that it is added to
        factors[(moments.norms == 0) & (moments.mean != 0)] = 0
    short = [replace(p, values=folded(p.values, factors, _FOLDED_COLUMNS)) for p in sample]
    if not all(np.isfinite(part.values).all() for part in short):
        for part in sample:
            require_finite(part)
        raise OutOfRangeError
    unscaled = replace(goal.settings, standardize=False, feature_weights=None)
    plain = _goal_of(short, replace(goal, settings=unscaled))
    spread, roots, values, left = gram.left_vectors(_by_columns(short), plain, precision)
    del short
    start = _start_with_mean(
        sample, goal, moments, roots, left[:n_guesses] / (values[0] or 1), precision
    )
    return SamplePCA(len(roots), values, norm(plain.norms(spread)), start)


def _start_with_mean(
    sample: list[Block], goal: Goal, rough: Moments, roots: Array, left: Array, precision: Precision
) -> Start:
    """One more left vector gives the whole sample's mean. A rough one would cost the fit digits."""
    starts = accumulate((part.values.shape[0] for part in sample), initial=0)
    parts = [replace(part, row=row) for part, row in zip(sample, starts, strict=False)]
    mean = rough.mean.copy()

    def run(task: Any, sweep: int = 0) -> Any:
        both = np.vstack([task.left, roots**2 / (roots @ roots)], dtype=precision.dtype)
        products = replace(task, left=both).summarize(parts).values
        np.add(task.shift, products[-1], out=mean, dtype=np.float64)
        return gram.Loadings(products[:-1])

    start = _start(run, goal, precision, rough, roots, left)
    return replace(start, moments=replace(rough, mean=mean))


def _start(
    run: Run, goal: Goal, precision: Precision, moments: Moments, roots: Array, left: Array
) -> Start:
    """The guesses need not be of unit length."""
    guesses = np.empty((0, goal.layout.n_features))
    if len(left):
        guesses = gram.loadings_of(run, goal, precision, moments, roots, left, precision.dtype)
    return Start(moments, guesses, is_sampled=True)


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
        Start(solution.moments, solution.components, is_sampled=True),
        FLOAT32_FLOOR + (solution.errors - FLOAT32_FLOOR) * min(share**0.25 + bias, 1),
    )
