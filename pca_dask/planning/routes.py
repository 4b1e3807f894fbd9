"""Price every solver at every precision, and choose."""

import math
from dataclasses import dataclass, replace

from pca_dask.blocks import COLUMNS, Layout
from pca_dask.engine.schedule import Resources
from pca_dask.planning.lanes import Lanes, best_lanes, overhead
from pca_dask.solvers import ALIASES, SOLVERS
from pca_dask.solvers.base import Goal, Precision, Solver


@dataclass(frozen=True)
class Route:
    solver: Solver
    precision: Precision
    lanes: tuple[Lanes, ...]  # for each kind of pass
    passes: int
    seconds: float
    peak_bytes: float
    keeps_blocks: bool = False


def price_routes(goal: Goal, stored: Layout, resources: Resources) -> list[Route]:
    """Each solver's route at the least precision that may do, fastest first."""
    routes = []
    for solver in SOLVERS:
        precision = next((p for p in solver.precisions if p >= goal.precision), None)
        if precision is not None and _applies(solver, goal):
            routes += filter(None, [_price(solver, precision, goal, stored, resources)])
    return sorted(routes, key=lambda route: route.seconds)


def _applies(solver: Solver, goal: Goal) -> bool:
    settings = goal.settings
    return not solver.iterates or (goal.may_iterate and not settings.wants_mle)


def _price(
    solver: Solver, precision: Precision, goal: Goal, stored: Layout, resources: Resources
) -> Route | None:
    cost = solver.cost(goal, precision)
    if stored.n_samples is None and any(COLUMNS in sweep.axes for sweep in cost.sweeps):
        return None
    repeats = [sweep.repeats for sweep in cost.sweeps]
    allowed = goal.settings.max_passes or math.inf
    if not solver.iterates and sum(repeats) > allowed:
        return None
    lanes = tuple(best_lanes(sweep, stored, resources, cost.held_bytes) for sweep in cost.sweeps)
    finish = overhead(cost.finish_bytes, resources.threads)
    peak = max(finish, *(choice.peak_bytes for choice in lanes))
    seconds = cost.finish_seconds + sum(c.seconds * n for c, n in zip(lanes, repeats, strict=True))
    route = Route(solver, precision, lanes, int(min(sum(repeats), allowed)), seconds, peak)
    kept = peak + 1.1 * stored.nbytes / resources.processes
    worth_keeping = solver.iterates and stored.n_samples is not None and stored.read_rate < 5e9
    if worth_keeping and kept <= resources.memory:
        saved = lanes[0].read_seconds * (repeats[0] - 1.3)
        return replace(route, seconds=seconds - saved, peak_bytes=kept, keeps_blocks=True)
    return route


def asked_for(goal: Goal) -> str:
    return ALIASES.get(goal.settings.svd_solver, goal.settings.svd_solver)


def choose_route(routes: list[Route], goal: Goal, memory: int, *, first: bool) -> Route | None:
    """The user's solver stands until it has proved unable to keep the promise."""
    fitting = [route for route in routes if route.peak_bytes <= memory]
    if goal.krylov_passes > (goal.settings.max_passes or math.inf):
        fitting.sort(key=lambda route: route.solver.iterates)  # it would be stopped early
    named = next((route for route in fitting if route.solver.name == asked_for(goal)), None)
    if named and not (named.solver.iterates and goal.stalled):
        return named
    return None if first and asked_for(goal) != "auto" else next(iter(fitting), None)
