"""A sample's own PCA: by its scatter matrix, its Gram matrix or that of its folded rows."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate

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
from pca_dask.solvers.sample import FOLDED_COLUMNS, GRAM_RUNS, NARROW, folds, shape_of, thinned

_ROWS_FOR_A_SHIFT = 8


@dataclass(frozen=True)
class SamplePCA:
    n_rows: int
    values: Array  # the leading singular values
    total: float  # the length of the whole sample
    start: Start
    float32_errors: Array | None = None  # expected of all the rows, where they can be told


def _stacked(parts: list[Block], columns: slice) -> Block:
    values = [part.values[:, columns] for part in parts]
    weights = None if parts[0].weights is None else np.concatenate([p.weights for p in parts])
    return Block(stacked(values), 0, columns.start, weights)


def decompose(sample: list[Block], goal: Goal, precision: Precision, n_guesses: int) -> SamplePCA:
    own = _goal_of(sample, goal, n_guesses)
    if folds(goal, n_guesses > 0):
        with threads_for_rows(*own.layout.shape):
            return _by_folding(sample, own, precision, n_guesses)
    if own.layout.n_features > NARROW:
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

        n_runs = 1 if sweep else GRAM_RUNS  # each run's loadings would be as large as the total
        with threads_for_rows(n, d):
            return reduce(task.merge, side_by_side(summarize, shares(len(bands), n_runs)))

    return run


def _by_gram(sample: list[Block], goal: Goal, precision: Precision, n_guesses: int) -> SamplePCA:
    run = _by_columns(sample)
    moments, roots, values, left = gram.left_vectors(run, goal, precision)
    guesses = np.empty((0, goal.layout.n_features))
    if n_guesses:
        left = left[:n_guesses] / (values[0] or 1)
        task = gram.loadings_pass(goal, moments, roots, left, precision.dtype, precision.dtype)
        guesses = gram.scaled(run(task, 1).values, goal, moments)
    start = Start(moments, guesses, is_sampled=True)
    return SamplePCA(len(roots), values, norm(goal.norms(moments)), start)


def _by_folding(sample: list[Block], goal: Goal, precision: Precision, n_guesses: int) -> SamplePCA:
    """The left vectors of the folded rows are near enough to those of the whole ones."""
    few = thinned(sample, _ROWS_FOR_A_SHIFT)
    if goal.settings.standardize or not any(part.weight for part in few):
        few = sample
    moments = _by_columns(few)(gram.RowProductsPass(_goal_of(few, goal), precision)).moments
    factors = goal.gain(moments).astype(precision.dtype)
    if goal.settings.center:  # a large constant would drown the columns that it is added to
        factors[(moments.norms == 0) & (moments.mean != 0)] = 0
    short = [replace(p, values=folded(p.values, factors, FOLDED_COLUMNS)) for p in sample]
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
    task = gram.loadings_pass(goal, rough, roots, left, precision.dtype, precision.dtype)
    both = np.vstack([task.left, roots**2 / (roots @ roots)], dtype=precision.dtype)
    products = replace(task, left=both).summarize(parts).values
    moments = replace(rough, mean=np.add(task.shift, products[-1], dtype=np.float64))
    return Start(moments, gram.scaled(products[:-1], goal, rough), is_sampled=True)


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
