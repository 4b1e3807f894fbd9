"""The loop: apply the operator, assess the basis, and go on, stop or ask for another plan."""

import math
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.kernels.rows import orthonormalised, threads_for_rows
from pca_dask.kernels.threads import blas_threads_for
from pca_dask.moments import EPS, Moments
from pca_dask.solvers import spectrum
from pca_dask.solvers.base import Attempt, Goal, Precision, Run, Solution, Start, rounding_error
from pca_dask.solvers.krylov.assessment import Assessment
from pca_dask.solvers.krylov.basis import Basis
from pca_dask.solvers.krylov.foresight import foreseen
from pca_dask.solvers.krylov.needs import n_needed, needs_of
from pca_dask.solvers.krylov.operator import ScatterOperator
from pca_dask.solvers.krylov.rehearsal import rehearsed
from pca_dask.solvers.krylov.sizes import RANDOM_ROWS, basis_rows, block_width, n_guesses

_PATIENCE = {Precision.SINGLE: 12, Precision.DOUBLE: 100, Precision.FULL: 100}
_PASSES_FOR_A_NEW_START = 4


class Iteration:
    def __init__(self, run: Run, goal: Goal, attempt: Attempt) -> None:
        d = goal.layout.n_features
        start = attempt.take_start() or Start(Moments(1, np.zeros(d), np.ones(d)), np.empty((0, d)))
        start = rehearsed(start, goal, attempt)
        self._run, self._goal, self._attempt, self._width = run, goal, attempt, block_width(goal)
        self._operator = ScatterOperator(goal, attempt.precision, start.moments)
        self._random = np.random.default_rng(goal.settings.seed)
        capacity = basis_rows(goal, attempt.precision, attempt.spare_bytes)
        self._basis = Basis(capacity, d, attempt.precision.dtype)
        self._confirmed = np.empty(0)  # values that outlived a start with new random rows
        self._locked_values = np.empty(0)
        self._passes = 0
        self._history: list[float] = []  # how far from done, after each pass
        self._begin(start.components)

    def solve(self) -> Solution:
        while True:
            self._step()
            now = self._assess()
            self._history.append(now.distance)
            retry = self._verdict(now)
            is_last = self._passes >= self._attempt.passes_left
            may_lack_copies = retry == {} and self._may_lack_copies(now)
            if (retry is None or may_lack_copies) and self._needs_a_random_start(now):
                self._begin(np.empty((0, self._goal.layout.n_features)))
            elif may_lack_copies and not is_last:
                self._confirmed = now.found.values[: now.wanted]
                found = self._basis.combine(now.found.vectors[:, : now.wanted])
                self._begin(found[self._basis.locked :])
            elif retry is not None or is_last:
                errors = self._final_errors(now, converged=retry == {} and not may_lack_copies)
                return self._solution(now, errors, retry or {})
            elif not self._lock(now):
                self._prepare_next(now)

    def _algebra(self) -> AbstractContextManager[None]:
        return threads_for_rows(self._width, self._goal.layout.n_features)

    def _begin(self, guesses: Array) -> None:
        guesses = guesses[: n_guesses(self._goal)]
        with self._algebra():
            self._basis.begin(guesses, self._width, self._random)
        self._history, self._n_applied, self._least_value = [], self._width, 0.0

    def _step(self) -> None:
        operator, basis = self._operator, self._basis
        while True:
            gain, was_measured = operator.gain, operator.measured
            products = operator.apply(
                basis.pending[: self._n_applied], self._run, self._least_value
            )
            self._passes += 1
            usable = operator.measured
            if not was_measured and self._goal.settings.standardize:
                factors = np.divide(gain, operator.gain, out=np.ones_like(gain), where=gain != 0)
                varies = (operator.moments.norms > 0) & (gain != 0)
                with self._algebra():
                    usable &= basis.rescale_pending(factors, varies, products)
            if usable or self._passes >= self._attempt.passes_left:
                with self._algebra():
                    return basis.absorb(products)
            self._begin(products)

    def _roots(self, values: Array) -> Array:
        return np.sqrt(values) * self._operator.unit

    def _assess(self) -> Assessment:
        with blas_threads_for(20 * self._width**3):
            found = self._basis.estimates()
        with self._algebra():
            cancelled = self._basis.along(found, self._operator.cancelled) ** 2
        roots = self._roots(np.concatenate([self._locked_values, found.values]))
        is_single = self._attempt.precision is Precision.SINGLE
        return Assessment(
            self._goal,
            found,
            self._locked_values,
            count=spectrum.choose_count(self._goal, self._operator.moments, roots),
            width=min(len(self._basis.pending), self._width) or self._width,
            cancelled=cancelled,
            is_first=not self._history,
            float32_slip=self._operator.slip if is_single else None,
        )

    def _verdict(self, now: Assessment) -> dict[str, Any] | None:
        """{} when done, changes to the goal when another plan is needed, None to go on."""
        goal, precision, rival = self._goal, self._attempt.precision, self._attempt.rival_passes
        converged, exhausted = self._history[-1] <= 1, not len(self._basis.pending)
        if now.count > goal.rank and (self._passes > 1 or exhausted) and not converged:
            return {"rank": self._larger_rank(now)}
        if converged and (exhausted or self._passes >= goal.settings.min_passes):
            return {} if now.count <= goal.rank + 4 or exhausted else {"rank": now.count}
        if precision is not Precision.FULL and self._needs_more_digits(now):
            return {"precision": precision.next}
        if self._is_stuck() or (exhausted and not now.too_coarse.any()):
            is_last = precision is Precision.FULL
            return {"may_iterate": False} if is_last else {"precision": precision.next}
        # Early rates mislead, so spend a tenth of an exact solver's time before turning to it.
        if self._passes > rival / 10 and (left := self._passes_left(now)) > rival:
            return {"krylov_passes": math.ceil(min(left, 10 * rival)), "stalled": True}
        return None

    def _needs_more_digits(self, now: Assessment) -> bool:
        """Until values settle, cheap passes make as much progress as dear ones.

        But sparse input needs many passes after each new start, so it starts again at once.
        """
        is_sparse, wanted = self._goal.layout.density is not None, slice(now.wanted)
        hopeless = now.float32_slip is not None and (now.rounding > 3 * now.allowed)[wanted].any()
        settling = (now.truncation < 100 * now.rounding)[wanted].all()
        return bool(now.too_coarse.any() and (settling or (is_sparse and hopeless)))

    def _may_lack_copies(self, now: Assessment) -> bool:
        """r random rows find only r copies of a value, so a cluster of r may have more members."""
        wanted = now.wanted
        if self._width == self._goal.layout.n_features:
            return False
        if len(self._confirmed) == wanted:
            risen = now.found.values[:wanted] > self._confirmed * (1 + 2 * now.allowed[:wanted])
            if not risen.any():
                return False
        return now.cluster_end(now.found.n_random) < min(wanted, len(now.found.values))

    def _needs_a_random_start(self, now: Assessment) -> bool:
        """Values tie, as those of one-hot data do, and only a random block can find every copy."""
        has_time = self._passes + _PASSES_FOR_A_NEW_START <= self._attempt.passes_left
        size = min(now.found.n_random, RANDOM_ROWS)
        return has_time and now.found.n_random < now.wanted and now.has_tie(size)

    def _prepare_next(self, now: Assessment) -> None:
        basis, found = self._basis, now.found
        most = min(len(basis.pending), self._width)
        count = n_needed(now, most)
        self._n_applied, self._least_value = count, now.threshold
        if not basis.has_room_for(count):
            basis.restart(found, now.threshold, most)
            found = basis.estimates()
        if count == len(basis.pending):
            return
        needs, rehearsals = needs_of(now, found), self._attempt.rehearsals
        directions = needs.directions
        # Only a narrower second pass leaves the plan room for one more rehearsal and its result.
        if rehearsals and self._passes == 1 and count <= 0.7 * self._width:
            directions = foreseen(needs.first(count), now, basis, self._operator, rehearsals[-1])
        with self._algebra():
            basis.focus(directions)

    def _larger_rank(self, now: Assessment) -> int:
        """For a variance fraction: no later value is larger than the last one that is trusted."""
        found, count = now.found, now.count
        trusted = found.values[: self._goal.rank]
        wanted = (self._goal.settings.fraction or 0) * self._operator.trace
        missing = wanted - trusted.sum() - self._locked_values.sum()
        at_least = len(trusted) + int(missing / max(trusted[-1], 1e-12))
        reached = count < len(found.values)
        return min(count + 4 if reached else max(2 * count, at_least), *self._goal.layout.shape)

    def _is_stuck(self) -> bool:
        patience, history = _PATIENCE[self._attempt.precision], self._history
        return len(history) > patience and min(history[-patience:]) > min(history[:-patience]) / 2

    def _passes_left(self, now: Assessment) -> float:
        """By Chebyshev's rate for the gap or by the last pass's gain, whichever is better."""
        if self._passes > 2 * self._attempt.rival_passes + 3:
            return math.inf
        *earlier, distance = (math.log(max(value, 1)) for value in self._history)
        rate = max(now.rate, earlier[-1] - distance if earlier else 0, 1e-3)
        return distance / rate

    def _lock(self, now: Assessment) -> bool:
        """Project out large values once they are exact, so that they stop drowning small ones."""
        found, coarse = now.found, now.too_coarse
        if self._attempt.precision is not Precision.FULL or not coarse.any():
            return False
        ritz = found.ritz_values
        count = max(min(int(coarse.argmax()), int((ritz > 1e-4 * ritz[0]).sum())), 1)
        # Locking is for good, so nothing larger may turn up later: no copy, and nothing hidden.
        count = min(count, now.cluster_end(now.found.n_random))
        hidden = found.hidden_overlap(count, now.ceilings[count - 1])
        residuals = np.linalg.norm(found.residuals[:, :count], axis=0)
        first = self._locked_values.max(initial=ritz[0])
        inexact = (residuals / (4 * EPS * np.sqrt(ritz[:count] * first))).max()
        self._history[-1] = float(max(inexact, hidden))
        if self._history[-1] > 1:
            return False
        self._locked_values = np.concatenate([self._locked_values, ritz[:count]])
        self._begin(self._basis.lock(found, count, n_guesses(self._goal)))
        return True

    def _final_errors(self, now: Assessment, converged: bool) -> Array:
        errors = np.minimum(now.truncation + now.rounding, 1)[: now.wanted]
        if not converged:  # not shown to be right, whatever the residuals say
            errors = np.maximum(errors, now.errors_if_copies_lack(RANDOM_ROWS))
            return np.maximum(errors, min(self._history[-1] * self._goal.tol, 1))
        return np.zeros_like(errors) if now.only_rounding_is_left else errors

    def _solution(self, now: Assessment, errors: Array, retry: dict[str, Any]) -> Solution:
        goal, moments, precision = self._goal, self._operator.moments, self._attempt.precision
        kept = self._roots(now.values[: now.count])
        with self._algebra():
            components = self._basis.combine(now.found.vectors[:, : len(errors)])[: len(kept)]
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
