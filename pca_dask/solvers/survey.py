"""What a sample of the first block foretells: the precision needed, the rank, a start."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from pca_dask.blocks import Array, Block, Pass, Summary, is_sparse
from pca_dask.errors import NonFiniteError
from pca_dask.kernels.finite import require_finite
from pca_dask.kernels.threads import blas_threads
from pca_dask.kernels.tiles import norm
from pca_dask.solvers import covariance, gram, spectrum
from pca_dask.solvers.base import (
    Goal,
    OutOfRangeError,
    Precision,
    Solution,
    Start,
    squaring_error,
)
from pca_dask.solvers.krylov import n_guesses

_NARROW = 1024


@dataclass(frozen=True)
class Forecast:
    precision: Precision
    rank: int
    start: Start | None = None


def sample_rows(goal: Goal) -> int:
    """Few enough to cost little beside the fit."""
    n, d = goal.layout.shape
    if d <= _NARROW:
        return 4096
    stored = n * (goal.layout.density or 1)
    return int(max(min(700, stored / 8, 4e7 / d), min(2 * goal.rank, 640), 32))


def _sample(blocks: list[Block], n_rows: int) -> Block:
    """Evenly spaced rows of as few blocks as have enough. Bands of columns are not joined."""
    blocks = [block for block in blocks if block.column == blocks[0].column]
    heights = np.cumsum([block.values.shape[0] for block in blocks])
    blocks = blocks[: np.searchsorted(heights, n_rows) + 1]
    share = -(-n_rows // len(blocks))
    parts = [b.part(slice(0, None, -(-b.values.shape[0] // share))) for b in blocks]
    if len(parts) == 1:
        return replace(parts[0], column=0)
    stack = sparse.vstack if is_sparse(parts[0].values) else np.vstack
    weights = None if parts[0].weights is None else np.concatenate([p.weights for p in parts])
    return Block(stack([part.values for part in parts]), weights=weights)


def survey(blocks: list[Block], goal: Goal, wants_start: bool) -> Forecast:
    sample = _sample(blocks, sample_rows(goal))
    try:
        with blas_threads(1 if sample.values.size < 4e6 else 8):
            return _forecast(sample, goal, wants_start)
    except NonFiniteError:
        for block in blocks:  # to name its place in the input
            require_finite(block)
        raise


def _forecast(sample: Block, goal: Goal, wants_start: bool) -> Forecast:
    rows = sample.values.shape[0]
    if rows < 2 or not sample.weight:
        return Forecast(max(goal.precision, Precision.DOUBLE), goal.rank)
    for precision in Precision:
        if precision < goal.precision:
            continue
        try:
            solution, shrink = _decompose(
                sample, goal, min(precision, Precision.DOUBLE), wants_start
            )
        except OutOfRangeError:
            if precision is Precision.FULL:
                return Forecast(precision, goal.rank)
            continue
        rank = _rank(goal, solution)
        if precision is Precision.FULL or _is_enough(precision, goal, solution, rank, rows, shrink):
            break
        if precision is Precision.DOUBLE:
            precision = Precision.FULL
            break
    start = Start(solution.moments, solution.components) if wants_start else None
    return Forecast(precision, rank, start)


def _decompose(
    sample: Block, goal: Goal, precision: Precision, wants_start: bool
) -> tuple[Solution, float | None]:
    """The sample's PCA and, where it can be told, the share of its rounding that will remain."""
    rows, d = sample.values.shape
    count = goal.settings.count
    if count is not None:
        count = min(max(count, n_guesses(goal) * wants_start), rows, d)
    elif d > _NARROW:
        count = min(rows, d)
    weights = goal.settings.feature_weights
    weights = None if weights is None else weights[:d]  # the sample may be of columns
    small = replace(
        goal,
        settings=replace(goal.settings, n_components=count, feature_weights=weights),
        layout=replace(goal.layout, n_samples=rows, n_features=d),
        weighted_count=rows,
    )
    if d > _NARROW:

        def run(task: Pass[Summary], sweep: int = 0) -> Summary:
            return task.summarize([sample])

        moments, roots, values, left = gram.left_vectors(run, small, precision)
        values, guesses = values[:count], np.empty((0, d))
        if wants_start:  # they need not be of unit length
            left = left[: min(len(values), n_guesses(goal))] / (values[0] or 1)
            guesses = gram.loadings_of(run, small, precision, moments, roots, left)
        rest = spectrum.rest_by_difference(small, moments, values, precision)[0]
        return Solution(moments, values, guesses, values, rest, np.zeros_like(values)), None
    task = covariance.ScatterPass(d, precision)
    a, b = (task.summarize([sample.part(slice(half, None, 2))]) for half in (0, 1))
    shrink = np.sqrt(rows * d / np.prod(goal.layout.shape, dtype=float)) + _shared_part(
        a.slip, b.slip
    )
    return covariance.decompose(task.merge(a, b), small, precision), min(shrink, 1)


def _shared_part(a: Array, b: Array) -> float:
    """Rounding that two halves have in common is bias, which more rows do not average out."""
    agreement = float(np.mean(np.sign(a) * np.sign(b)))
    return float(np.sqrt(agreement)) if agreement > 3 / np.sqrt(len(a)) else 0.0


def _total(solution: Solution) -> float:
    return float(np.hypot(norm(solution.singular_values), solution.rest_norm))


def _rank(goal: Goal, solution: Solution) -> int:
    fraction, values = goal.settings.fraction, solution.singular_values
    if fraction is None:
        return goal.rank
    explained = np.cumsum((values / (_total(solution) or 1)) ** 2)
    return min(int(np.searchsorted(explained, fraction)) + 1, *goal.layout.shape)


def _is_enough(
    precision: Precision, goal: Goal, solution: Solution, rank: int, rows: int, shrink: float | None
) -> bool:
    # A sample of m rows says nothing of later values, and its last ones are too small.
    seen = min(rank, len(solution.singular_values), rows if rows > 2 * rank else rows // 2)
    values = solution.singular_values[:seen]
    if not len(values):
        return True
    all_of_wide = rank >= goal.layout.shape[0] and goal.settings.center  # the last value is zero
    share_left = 1 - (norm(values) / (_total(solution) or np.inf)) ** 2
    rest_is_lost = seen == rank < min(goal.layout.shape) - 1 and (
        np.finfo(precision.dtype).eps > share_left * np.sqrt(goal.tol)
    )
    if all_of_wide or rest_is_lost:
        return False
    if precision is Precision.DOUBLE:
        return bool(squaring_error(values)[-1] < goal.tol)
    floor = covariance.FLOAT32_FLOOR
    if shrink is None or seen < rank:
        return bool(values[0] ** 2 * floor / 30 <= (goal.tol - floor) * values[-1] ** 2)
    return bool((solution.errors[:seen].max() - floor) * shrink + floor < 0.8 * goal.tol)
