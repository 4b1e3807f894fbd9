"""Price every solver at every precision, and choose."""

import math
from dataclasses import dataclass, replace

from pca_dask.blocks import COLUMNS, Layout
from pca_dask.engine.schedule import Resources
from pca_dask.planning.lanes import Lanes, best_lanes, overhead
from pca_dask.planning.room import Room
from pca_dask.solvers import ALIASES, SOLVERS
from pca_dask.solvers.base import Goal, Precision, Solver

_KEEPING_READS = 1.3  # what a read into fresh memory costs


@dataclass(frozen=True)
class Route:
    solver: Solver
    precision: Precision
    lanes: tuple[Lanes, ...]  # for each kind of pass
    passes: int
    seconds: float
    peak_bytes: float
    late_bytes: float  # the peak once the first passes are over
    kept_share: float = 0  # of the blocks, between passes
    survey_bytes: float = math.inf  # the room for decomposing a sample

    @property
    def next_pass_seconds(self) -> float:
        """Once the kept blocks have been read."""
        keeping = _KEEPING_READS * self.lanes[0].read_seconds * self.kept_share
        return (self.seconds - keeping) / self.passes


def price_routes(goal: Goal, stored: Layout, resources: Resources) -> list[Route]:
    """Each solver's route at the least precision that may do, fastest first."""
    routes: list[Route] = []
    for solver in SOLVERS:
        precision = next((p for p in solver.precisions if p >= goal.precision), None)
        if precision is None or not _applies(solver, goal):
            continue
        if route := _price(solver, precision, goal, stored, resources):
            routes.append(route)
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
    route = Route(solver, precision, lanes, int(min(sum(repeats), allowed)), seconds, peak, peak)
    if cost.lead is None or stored.n_samples is None:
        return route
    return _holding(route, Room(lanes[0], finish, cost.lead, stored, resources))


def _holding(route: Route, room: Room) -> Route:
    (lanes,), schedule, n_bands = route.lanes, room.schedule, room.n_bands
    rehearsed = max(schedule.rehearsed_bands, default=0) * schedule.step
    spared = int(rehearsed >= room.lead.rehearsals.saving_rows and route.passes > 2)
    kept = [schedule.kept_through(i) / n_bands for i in range(max(route.passes - spared - 1, 1))]
    saved = lanes.read_seconds * (sum(kept) - (_KEEPING_READS - 1) * kept[0])
    saved += spared * lanes.seconds
    added = lanes.work_seconds * sum(schedule.rehearsed_bands) / n_bands
    return replace(
        route,
        lanes=(replace(lanes, schedule=schedule),),
        passes=route.passes - spared,
        seconds=route.seconds - saved + added,
        peak_bytes=room.peak_bytes,
        late_bytes=route.late_bytes + schedule.kept_by_pass[-1] * room.band_bytes,
        kept_share=kept[0],
        survey_bytes=room.survey_bytes,
    )


def asked_for(goal: Goal) -> str:
    return ALIASES.get(goal.settings.svd_solver, goal.settings.svd_solver)


def choose_route(routes: list[Route], goal: Goal, memory: int, *, first: bool) -> Route | None:
    """The user's solver stands until it has proved unable to keep the promise."""
    fitting = [route for route in routes if route.peak_bytes <= memory]
    if fitting and goal.krylov_passes > (goal.settings.max_passes or math.inf):
        # Krylov would be stopped early, so an exact answer is worth some more time.
        bearable = max(10 * fitting[0].seconds, 2.0)
        fitting.sort(key=lambda route: route.solver.iterates or route.seconds > bearable)
    named = next((route for route in fitting if route.solver.name == asked_for(goal)), None)
    if named and not (named.solver.iterates and goal.stalled):
        return named
    return None if first and asked_for(goal) != "auto" else next(iter(fitting), None)
