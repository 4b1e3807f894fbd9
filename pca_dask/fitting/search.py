"""Try the fastest route, check its answer, and move on until one keeps the promise."""

import contextlib
import math
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

from pca_dask.blocks import Pass, Summary
from pca_dask.errors import AccuracyError, ConvergenceWarning
from pca_dask.fitting.job import Job
from pca_dask.planning.plan import refusal
from pca_dask.planning.room import USABLE_SPARE
from pca_dask.planning.routes import Route, asked_for, choose_route, price_routes
from pca_dask.solvers.base import (
    Attempt,
    Goal,
    OutOfRangeError,
    Precision,
    Rehearsal,
    Solution,
    Start,
)
from pca_dask.solvers.survey import Forecast, survey

_PASSES_FOR_A_CHOSEN_KRYLOV = 30  # before it may hand over to an exact solver


class Search:
    def __init__(self, job: Job, goal: Goal) -> None:
        self._job, self.goal = job, goal
        self.routes = price_routes(goal, job.stored, job.resources)
        route = choose_route(self.routes, goal, job.resources.memory, first=True)
        if route is None:
            raise refusal(self.routes, goal, job.stored, job.resources)
        self.route: Route = route
        self._start: Start | None = None
        self._best: tuple[Solution, str] | None = None

    def run(self) -> tuple[Solution, str]:
        self._follow(self._forecast())
        while changes := self._try_route():
            if not self._move(changes):
                return self._settle(replace(self.goal, **changes))
        assert self._best is not None
        return self._best

    @property
    def _passes_left(self) -> float:
        return (self._job.settings.max_passes or math.inf) - self._job.n_passes

    def _forecast(self) -> Forecast:
        """Skipped where there is nothing to decide, or where a second read costs less."""
        route, unchanged = self.route, Forecast(self.goal.precision, self.goal.rank)
        small = self._job.stored.in_memory and route.seconds < 0.1
        if not route.solver.iterates and (small or route.precision is Precision.FULL):
            return unchanged
        look = partial(
            survey,
            goal=self.goal,
            wants_start=route.solver.iterates,
            spare_bytes=route.survey_bytes,
        )
        return self._job.peek(look, route.lanes[0].schedule) or unchanged

    def _follow(self, forecast: Forecast) -> None:
        self._start = forecast.start
        passes = max(forecast.krylov_passes, self.goal.krylov_passes)
        self._move(
            {"precision": forecast.precision, "rank": forecast.rank, "krylov_passes": passes}
        )

    def _take_start(self) -> Start | None:
        start, self._start = self._start or self._forecast().start, None
        return start

    def _rehearsal(self, n_bands: int) -> Rehearsal:
        schedule = self.route.lanes[0].schedule

        def run(task: Pass[Summary], sweep: int = 0) -> Summary:
            return self._job.rehearse(task, schedule, n_bands)

        return Rehearsal(run, n_bands * schedule.step)

    def _move(self, changes: dict[str, Any]) -> bool:
        """Adopt the changed goal if it is new and some route can serve it."""
        job, goal = self._job, replace(self.goal, **changes)
        if goal == self.goal:
            return False
        routes = [
            route
            for route in price_routes(goal, job.stored, job.resources)
            if (1 if route.solver.iterates else route.passes) <= self._passes_left
        ]
        route = choose_route(routes, goal, job.resources.memory, first=False)
        if route is None:
            return False
        old, new = self.route.lanes[0].schedule, route.lanes[0].schedule
        if new != old or job.n_passes:
            # An iteration counts its memory in bands of its own size, one wave to its lanes.
            is_recut = (old.step, old.lanes) != (new.step, new.lanes)
            job.passes.forget(first_wave_too=route.solver.iterates and is_recut)
        self.goal, self.routes, self.route = goal, routes, route
        return True

    def _try_route(self) -> dict[str, Any]:
        """The changes that the goal needs: none if this route has met it."""
        job, route, goal = self._job, self.route, self.goal
        passes_before = job.n_passes

        def run(task: Pass[Summary], sweep: int = 0) -> Summary:
            schedule = replace(route.lanes[sweep].schedule, pass_index=job.n_passes - passes_before)
            return job.run(task, schedule, route.solver.name)

        if not route.solver.iterates:
            self._start = None
        solution = None
        with contextlib.suppress(OutOfRangeError):
            solution = route.solver.solve(run, goal, self._attempt())
        if solution is None:
            if route.precision is Precision.FULL and not route.solver.iterates:
                raise AccuracyError("The values overflow float64 sums. Scale them down.")
            self._start = None
            job.free_failed_work()
            return {"precision": route.precision.next, "may_iterate": route.precision == 0}
        self._start = Start(solution.moments, solution.components)
        accurate = self._is_accurate(solution)
        if accurate or not (self._best and self._is_accurate(self._best[0])):
            self._best = solution, route.solver.name
        if accurate and solution.rest_error <= math.sqrt(goal.tol):
            return {}
        if route.precision is Precision.FULL:
            return solution.retry or {"may_iterate": False}
        return solution.retry or {"precision": route.precision.next}

    def _attempt(self) -> Attempt:
        route, memory = self.route, self._job.resources.memory
        rivals = [
            other.seconds
            for other in self.routes
            if not other.solver.iterates and other.peak_bytes <= memory
        ]
        rival_passes = min(rivals, default=math.inf) / route.next_pass_seconds
        if asked_for(self.goal) != "auto":
            rival_passes = max(rival_passes, _PASSES_FOR_A_CHOSEN_KRYLOV)
        spare = USABLE_SPARE * (memory - route.late_bytes)
        rehearsals = tuple(map(self._rehearsal, route.lanes[0].schedule.rehearsed_bands))
        return Attempt(
            route.precision, self._take_start, self._passes_left, rival_passes, spare, rehearsals
        )

    def _is_accurate(self, solution: Solution) -> bool:
        within = solution.errors <= self.goal.allowed_error(solution.singular_values)
        return bool(within.all()) and not solution.retry

    def _settle(self, wanted: Goal) -> tuple[Solution, str]:
        """No route is left. What there is must keep the promise, or be all that was allowed."""
        job, best = self._job, self._best
        error = min(best[0].errors.max(initial=0), 1) if best else math.inf
        # Small input aims at rounding, which is past what the user asked for.
        if best and (self._is_accurate(best[0]) or error <= job.settings.tol > wanted.tol):
            return best
        if best and self._passes_left < 2:
            warnings.warn(
                f"max_passes={job.settings.max_passes} stopped the fit with a relative error of "
                f"about {error:.1e} in the variances, above tol={job.settings.tol:g}.",
                ConvergenceWarning,
                stacklevel=7,
            )
            return best
        if self._passes_left < 2:
            raise AccuracyError("Squares of these values are out of range. Raise max_passes.")
        free = replace(wanted, settings=replace(wanted.settings, svd_solver="auto"))
        routes = price_routes(free, job.stored, job.resources)
        too_large = refusal(routes, free, job.stored, job.resources)
        if wanted.rank > self.goal.rank:
            raise too_large
        raise AccuracyError(f"This data needs a more precise solver to reach tol. {too_large}")
