"""Block Krylov iteration: one read a step, stopped by its own error estimate.

For a few components of input that is large both ways, wide in chunks of rows, or sparse. Its
memory is of the order of k times the columns. On a flat spectrum the exact solvers are faster,
and it hands over to them.
"""

import math
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.kernels.threads import blas_threads_for
from pca_dask.kernels.tiles import norm
from pca_dask.moments import EPS, Moments
from pca_dask.solvers import krylov_product as tiling
from pca_dask.solvers import spectrum
from pca_dask.solvers.base import (
    ENTRY_SECONDS,
    PRODUCT_FLOPS,
    Attempt,
    Cost,
    Goal,
    Precision,
    Run,
    Solution,
    Start,
    Sweep,
    rounding_error,
)
from pca_dask.solvers.krylov_basis import Basis, Estimates, orthonormalised
from pca_dask.solvers.krylov_operator import ScatterOperator
from pca_dask.solvers.rounding import FLOAT32_FLOOR

_LEAST_BLOCKS = 4
_RANDOM_ROWS = 8
_SPARSE_FLOPS = 8e9
_PATIENCE = {Precision.SINGLE: 12, Precision.DOUBLE: 100, Precision.FULL: 100}


def block_width(goal: Goal) -> int:
    spare = max(min(2 * goal.rank + 4, 44), 22, goal.rank // 2, goal.settings.min_spare)
    if goal.layout.density is not None:  # reads are cheap there, and products dear
        spare = max(min(spare, 28), goal.rank // 2, goal.settings.min_spare)
    return min(-(-(goal.rank + spare) // 8) * 8, goal.layout.n_features)


def n_guesses(goal: Goal) -> int:
    """The rest of the first block is random, to find what the guesses lack."""
    width = block_width(goal)
    return width - _RANDOM_ROWS if width < goal.layout.n_features else 0


class Krylov:
    name = "randomized"
    iterates = True
    precisions: tuple[Precision, ...] = tuple(Precision)

    def cost(self, goal: Goal, precision: Precision) -> Cost:
        (n, d), b, size = goal.layout.shape, block_width(goal), precision.dtype.itemsize
        vector_bytes, density = b * d * size, goal.layout.density
        if density is None:
            seconds = n * d * size / 8 * (4.6 * b / PRODUCT_FLOPS + 3 * ENTRY_SECONDS)
            scratch = size * min(min(n, tiling.TILE_ROWS) * d, tiling.SHIFTED_ENTRIES) * 3 // 2
            good_step = 100
        else:
            seconds = n * d * density * size / 8 * (4 * b / _SPARSE_FLOPS + 10 * ENTRY_SECONDS)
            rows = min(n, tiling.SPARSE_TILE_ROWS, max(int(2e6 / (d * density)), int(8 / density)))
            scratch = vector_bytes + rows * b * size
            good_step = min(int(8 / density), tiling.SPARSE_TILE_ROWS)
        flushes = size == 4 and n > tiling.FLOAT32_ROWS
        passes = goal.krylov_passes * (3 if precision is Precision.FULL else 1)
        lane_bytes = vector_bytes + 8 * b * d * flushes + scratch + 16 * d
        summary_bytes = 8 * b * d if flushes else vector_bytes
        sweep = Sweep(seconds, lane_bytes, summary_bytes, good_step, repeats=passes)
        sweep = sweep if density is None else replace(sweep, band_copies=1.5)
        rows = _LEAST_BLOCKS * b + goal.rank * (precision is Precision.FULL)
        basis = size * min(rows, d + b) * d + 64 * rows**2 + 100 * d
        algebra = vector_bytes * (3 * b / PRODUCT_FLOPS + 2 * ENTRY_SECONDS) + (3 * b) ** 3 / 4e9
        finish = basis + summary_bytes + max(2 * vector_bytes, 24 * goal.rank * d)
        return Cost((sweep,), 0.03 + (passes + 1) * algebra, finish, basis + vector_bytes)

    def solve(self, run: Run, goal: Goal, attempt: Attempt) -> Solution:
        return _Iteration(run, goal, attempt).solve()


class _Iteration:
    def __init__(self, run: Run, goal: Goal, attempt: Attempt) -> None:
        d = goal.layout.n_features
        start = attempt.start or Start(Moments(1, np.zeros(d), np.ones(d)), np.empty((0, d)))
        self._goal, self._attempt, self._width = goal, attempt, block_width(goal)
        self._operator = ScatterOperator(run, goal, attempt.precision, start.moments)
        self._random = np.random.default_rng(goal.settings.seed)
        self._basis = Basis(self._capacity(), d, attempt.precision.dtype)
        self._confirmed = np.empty(0)  # values that outlived a start with new random rows
        self._locked_values = np.empty(0)
        self._passes = 0
        self._history: list[float] = []  # how far from done, after each pass
        self._begin(start.components)

    def _capacity(self) -> int:
        b, d = self._width, self._goal.layout.n_features
        block_bytes = b * (d * self._attempt.precision.dtype.itemsize + 1000 * b)
        affordable = _LEAST_BLOCKS + int(self._attempt.spare_bytes / block_bytes)
        blocks = min(affordable, max(_LEAST_BLOCKS, min(10, 600 // b)))
        return min(
            blocks * b + self._goal.rank * (self._attempt.precision is Precision.FULL), d + b
        )

    def _algebra(self) -> AbstractContextManager[None]:
        return blas_threads_for(self._width**2 * self._goal.layout.n_features)

    def _begin(self, guesses: Array) -> None:
        guesses = guesses[: n_guesses(self._goal)]
        with self._algebra():
            self._n_random = self._basis.begin(guesses, self._width, self._random)
        self._history, self._n_applied = [], self._width

    def solve(self) -> Solution:
        while True:
            self._step()
            with blas_threads_for(20 * self._width**3):
                found = self._basis.estimates()
            values = np.concatenate([self._locked_values, found.values])
            count = spectrum.choose_count(self._goal, self._operator.moments, self._roots(values))
            wanted = max(count - self._basis.locked, 0)
            truncation, rounding, allowed = self._errors(found)
            retry = self._verdict(found, count, truncation, rounding, allowed)
            if retry == {} and self._may_lack_copies(found, wanted, allowed):
                self._confirmed = found.values[:wanted]
                self._begin(self._basis.combine(found.vectors[:, :wanted])[self._basis.locked :])
                continue
            if retry is not None or self._passes >= self._attempt.passes_left:
                errors = np.minimum(truncation + rounding, 1)[:wanted]
                if retry != {}:  # not shown to be right, whatever the residuals say
                    errors = np.maximum(errors, min(self._history[-1] * self._goal.tol, 1))
                elif self._only_rounding_is_left(found):
                    errors = np.zeros_like(errors)  # the solution adds that of rounding
                return self._solution(found, values[:count], errors, retry or {})
            if not self._lock(found, wanted, rounding, allowed):
                self._prepare_next(found, wanted, self._threshold(found, wanted, allowed))

    def _prepare_next(self, found: Estimates, wanted: int, threshold: float) -> None:
        self._n_applied = self._width
        if self._basis.is_full:
            self._basis.restart(found, threshold)
        elif self._passes > 1 and math.log(2 * self._history[-1] + 1) < self._rate(found, wanted):
            # One more pass should do, with room to spare: it needs only the wanted residuals.
            self._n_applied = self._basis.focus(found, wanted + 4, wanted, threshold)

    def _step(self) -> None:
        operator, basis = self._operator, self._basis
        while True:
            gain, was_measured = operator.gain, operator.measured
            products = operator.apply(basis.pending[: self._n_applied])
            self._passes += 1
            usable = operator.measured
            if not was_measured and self._goal.settings.standardize:
                factors = np.divide(gain, operator.gain, out=np.ones_like(gain), where=gain != 0)
                usable &= basis.rescale_pending(factors, products)
            if usable or self._passes >= self._attempt.passes_left:
                with self._algebra():
                    return basis.absorb(products)
            self._begin(products)

    def _roots(self, values: Array) -> Array:
        return np.sqrt(values) * self._operator.unit

    def _errors(self, found: Estimates) -> tuple[Array, Array, Array]:
        """For each value: its error from stopping here, from rounding, and what it may have."""
        values = np.maximum(found.values, 1e-200)
        # What the basis has not caught is about as large as the value one block down, and that
        # value may itself still rise. A block that has lost rank is narrower.
        edge = self._edge(found)
        beyond, reach = values[edge], values[edge] * (1 + found.outside[edge])
        truncation = found.outside**2 * beyond / np.maximum(values - reach, 1e-250)
        truncation *= 1 + 4 * np.minimum(beyond / values, 1) ** 3  # less sure on a flat spectrum
        if not self._history:  # after one pass, poor guesses can make that value anything
            truncation = np.maximum(truncation, found.outside**2)
        truncation = np.minimum(truncation, found.outside)
        if self._goal.tol < 1e-10:  # to rounding: the vectors too
            truncation = np.maximum(truncation, found.outside * beyond / values / 100)
        rounding = 8 * EPS * values[0] / values
        if self._basis.locked:  # the products still pass through the unprojected data
            rounding += EPS * np.sqrt(self._locked_values[0] * values[0]) / values
        if self._attempt.precision is Precision.SINGLE:
            rounding += found.asymmetry / values + self._operator.slip + FLOAT32_FLOOR
        roots = np.sqrt(np.concatenate([self._locked_values, found.values]))
        return truncation, rounding, self._goal.allowed_error(roots)[self._basis.locked :]

    def _edge(self, found: Estimates) -> int:
        return min(len(self._basis.pending) or self._width, len(found.ritz_values)) - 1

    def _threshold(self, found: Estimates, wanted: int, allowed: Array) -> float:
        """An unfound eigenvalue above this would make the result wrong."""
        last = min(max(wanted, 1), len(found.values)) - 1
        first = max(self._locked_values.max(initial=0), found.values[0])
        return float(found.values[last] * (1 + min(allowed[last], 1)) + (16 * EPS) ** 2 * first)

    def _verdict(
        self, found: Estimates, count: int, truncation: Array, rounding: Array, allowed: Array
    ) -> dict[str, Any] | None:
        """{} when done, changes to the goal when another plan is needed, None to go on."""
        goal, attempt, wanted = self._goal, self._attempt, max(count - self._basis.locked, 0)
        shortfall = (truncation + rounding) / allowed
        settled = int(np.argmax(np.append((shortfall > 1) | (found.outside > 0.03), True)))
        threshold = self._threshold(found, wanted, allowed)
        hidden = self._basis.hidden_overlap(found, max(settled, wanted), threshold)
        distance = max(shortfall[:wanted].max(initial=0), min(hidden, 1e3) ** 2)
        if self._only_rounding_is_left(found):
            distance = 0
        self._history.append(distance)
        exhausted = not len(self._basis.pending)
        if count > goal.rank and (self._passes > 1 or exhausted) and distance > 1:
            return {"rank": self._larger_rank(found, count)}
        if distance <= 1 and (exhausted or self._passes >= goal.settings.min_passes):
            return {} if count <= goal.rank + 4 or exhausted else {"rank": count}
        too_coarse = (rounding > 0.7 * allowed)[:wanted]
        if too_coarse.any() and attempt.precision is not Precision.FULL:
            settling = (truncation < 100 * rounding)[:wanted].all()
            if settling:  # until then, cheap passes make as much progress as dear ones
                return {"precision": attempt.precision.next}
        if self._is_stuck() or (exhausted and not too_coarse.any()):
            if attempt.precision is Precision.FULL:
                return {"may_iterate": False}
            return {"precision": attempt.precision.next}
        if self._passes > 1 and (left := self._passes_left(found, wanted)) > attempt.rival_passes:
            return {
                "krylov_passes": math.ceil(min(left, 10 * attempt.rival_passes)),
                "stalled": True,
            }
        return None

    def _only_rounding_is_left(self, found: Estimates) -> bool:
        return bool(found.values[0] < (16 * EPS) ** 2 * self._locked_values.max(initial=0))

    def _may_lack_copies(self, found: Estimates, wanted: int, allowed: Array) -> bool:
        """r random rows find only r copies of a value, so a cluster of r may have more members."""
        values, r = found.values[: wanted + self._n_random - 1], self._n_random
        if r >= wanted or self._width == self._goal.layout.n_features or len(values) < r:
            return False
        # A mixture of a wider cluster's members would have too large a residual to pass.
        gaps = values[: 1 - r] / (found.values[self._edge(found)] + 1e-200) - 1
        near = allowed[: len(gaps)]
        spread = np.clip(10 * np.sqrt(near * np.maximum(gaps, 0)), 10 * near, 0.02)
        clustered = (values[r - 1 :] > (1 - spread) * values[: 1 - r]) & (near < 1)
        if len(self._confirmed) == wanted:
            clustered &= (values[:wanted] > self._confirmed * (1 + 2 * allowed[:wanted])).any()
        return bool(clustered.any()) and self._passes + 2 <= self._attempt.passes_left

    def _larger_rank(self, found: Estimates, count: int) -> int:
        """For a variance fraction: no later value is larger than the last one that is trusted."""
        trusted = found.values[: self._goal.rank]
        total = (norm(self._goal.norms(self._operator.moments)) / self._operator.unit) ** 2
        missing = (
            (self._goal.settings.fraction or 0) * total - trusted.sum() - self._locked_values.sum()
        )
        at_least = len(trusted) + int(missing / max(trusted[-1], 1e-12))
        reached = count < len(found.values)
        return min(count + 4 if reached else max(2 * count, at_least), *self._goal.layout.shape)

    def _is_stuck(self) -> bool:
        patience, history = _PATIENCE[self._attempt.precision], self._history
        return len(history) > patience and min(history[-patience:]) > min(history[:-patience]) / 2

    def _rate(self, found: Estimates, wanted: int) -> float:
        """The log of Chebyshev's gain in one pass, for the gap below the last wanted value."""
        last, beyond = found.values[[max(wanted, 1) - 1, self._edge(found)]]
        return 2 * math.acosh(max(2 * (last + 1e-200) / (beyond + 1e-200) - 1, 1))

    def _passes_left(self, found: Estimates, wanted: int) -> float:
        """By Chebyshev's rate for the gap or by the last pass's gain, whichever is better."""
        if self._passes > 2 * self._attempt.rival_passes + 3:
            return math.inf
        *earlier, distance = (math.log(max(value, 1)) for value in self._history)
        rate = max(self._rate(found, wanted), earlier[-1] - distance if earlier else math.inf, 1e-3)
        return distance / rate

    def _lock(self, found: Estimates, wanted: int, rounding: Array, allowed: Array) -> bool:
        """Project out large values once they are exact, so that they stop drowning small ones."""
        coarse = (rounding > 0.7 * allowed)[:wanted]
        if self._attempt.precision is not Precision.FULL or not coarse.any():
            return False
        ritz = found.ritz_values
        count = max(min(int(coarse.argmax()), int((ritz > 1e-4 * ritz[0]).sum())), 1)
        residuals = np.linalg.norm(found.residuals[:, :count], axis=0)
        first = self._locked_values.max(initial=ritz[0])
        self._history[-1] = float((residuals / (4 * EPS * np.sqrt(ritz[:count] * first))).max())
        if self._history[-1] > 1:
            return False
        self._locked_values = np.concatenate([self._locked_values, ritz[:count]])
        self._begin(self._basis.lock(found, count, n_guesses(self._goal)))
        return True

    def _solution(
        self, found: Estimates, values: Array, errors: Array, retry: dict[str, Any]
    ) -> Solution:
        goal, moments, precision = self._goal, self._operator.moments, self._attempt.precision
        kept = self._roots(values)
        components = self._basis.combine(found.vectors[:, : len(errors)])[: len(kept)]
        if precision is Precision.SINGLE:
            components = orthonormalised(components)
        errors = np.concatenate([np.zeros(self._basis.locked), errors])[: len(kept)]
        score_norms = kept
        if not goal.settings.center:
            means = np.abs(components @ (moments.mean * self._operator.gain))
            means *= np.sqrt(moments.weight)
            score_norms = np.sqrt(np.maximum(kept - means, 0) * (kept + means))
        rest, rest_error = spectrum.rest_by_difference(goal, moments, kept, precision)
        rest_error *= precision is Precision.SINGLE  # float64 is the best that this solver has
        errors = np.maximum(errors, rounding_error(kept))
        return Solution(moments, kept, components, score_norms, rest, errors, rest_error, retry)
