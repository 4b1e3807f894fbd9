"""A plan as a value that explains itself, and the refusal when there is none."""

import math
from dataclasses import dataclass, replace
from typing import Any

from pca_dask.blocks import ROWS, Layout
from pca_dask.engine.schedule import Resources
from pca_dask.errors import BudgetError
from pca_dask.planning.routes import Route, asked_for, choose_route, price_routes
from pca_dask.sizes import format_bytes
from pca_dask.solvers.base import Goal


@dataclass(frozen=True)
class Plan:
    """What a fit will try first. The first block may still move it to a more precise route."""

    solver: str
    precision: str
    passes: int
    seconds: float  # a rough guess, good for comparing plans
    peak_bytes: int
    memory_limit: int
    input: str
    reading: str
    why: tuple[str, ...]

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def __str__(self) -> str:
        passes = f"{self.passes} pass" + "es" * (self.passes != 1)
        lines = [
            f"input    {self.input}",
            f"solver   {self.solver} in {self.precision}, {passes}",
            f"reading  {self.reading}",
            f"memory   {format_bytes(self.peak_bytes)} of {format_bytes(self.memory_limit)}",
            *(f"{'why' if i == 0 else '':9}{line}" for i, line in enumerate(self.why)),
        ]
        return "\n".join(lines)

    __repr__ = __str__


def describe_layout(layout: Layout) -> str:
    rows = "an unknown number" if layout.n_samples is None else f"{layout.n_samples:,}"
    text = f"{rows} x {layout.n_features:,} {layout.dtype.name}"
    if layout.density is not None:
        text += f", sparse (up to {layout.density:.2%} stored)"
    return text if layout.n_samples is None else f"{text}, {format_bytes(layout.nbytes)}"


def explain(
    route: Route,
    routes: list[Route],
    goal: Goal,
    stored: Layout,
    resources: Resources,
) -> Plan:
    lanes = route.lanes[0]
    schedule = lanes.schedule
    step = min(schedule.step, stored.shape[schedule.axis])
    reading = f"blocks of {step:,} {'rows' if schedule.axis == ROWS else 'columns'}"
    reading += f", {schedule.lanes} at a time"
    if schedule.team > 1:
        reading += f", each on {schedule.team} threads"
    if lanes.rereads > 1 and not stored.in_memory:
        reading += f"; each stored chunk is decoded {lanes.rereads} times a pass"
    if route.kept_share:
        reading += f"; {route.kept_share:.0%} kept in memory between passes"
    chosen = "the fastest that fits" if asked_for(goal) == "auto" else "as asked"
    why = [f"{_label(route)}: {chosen}"]
    why += [_verdict(other, route, resources.memory) for other in routes if other is not route]
    return Plan(
        route.solver.name,
        route.precision.dtype.name,
        route.passes,
        round(route.seconds, 3),
        math.ceil(route.peak_bytes),
        resources.memory,
        describe_layout(stored),
        reading,
        tuple(why),
    )


def _label(route: Route) -> str:
    transposed = route.solver.name == "tsqr" and len(route.lanes) > 1
    return route.solver.name + " of the transpose" * transposed


def _verdict(other: Route, chosen: Route, memory: int) -> str:
    if other.peak_bytes > memory:
        return f"{_label(other)}: needs {format_bytes(other.peak_bytes)}"
    ratio = other.seconds / chosen.seconds
    return f"{_label(other)}: about {ratio:,.{0 if ratio > 10 else 1}f} times as long"


def refusal(routes: list[Route], goal: Goal, stored: Layout, resources: Resources) -> Exception:
    """Say how much is needed, and what would fit instead."""
    name = asked_for(goal)
    own = [route for route in routes if name in ("auto", route.solver.name)]
    if not own:
        return ValueError(
            f"svd_solver={name!r} cannot be used with n_components={goal.settings.n_components!r} "
            f"and max_passes={goal.settings.max_passes}. Use svd_solver='auto'."
        )
    needed = format_bytes(min(route.peak_bytes for route in own))
    ways = [f"raise memory_limit (--memory-limit) to {needed}"]
    if other := next((route for route in routes if route.peak_bytes <= resources.memory), None):
        ways.append(f"use svd_solver={other.solver.name!r}")
    elif rank := _largest_rank(goal, stored, resources):
        ways.append(f"ask for at most {rank:,} components")
    if not stored.in_memory and stored.reader_bytes(ROWS, 1) > resources.memory / 2:
        chunk = " x ".join(f"{size:,}" for size in stored.chunk_shape)
        ways.append(f"store the input in chunks smaller than {chunk}")
        if stored.has_graph:
            ways.append("pass the array as it was before any rechunk or shuffle")
    return BudgetError(
        f"Finding {goal.rank:,} components of {describe_layout(stored)} needs {needed} of memory, "
        f"and the limit is {format_bytes(resources.memory)}. You can {', or '.join(ways)}."
    )


def _largest_rank(goal: Goal, stored: Layout, resources: Resources) -> int:
    def fits(rank: int) -> bool:
        fewer = replace(goal, rank=rank, settings=replace(goal.settings, n_components=rank))
        routes = price_routes(fewer, stored, resources)
        return choose_route(routes, fewer, resources.memory, first=True) is not None

    low, high = 0, goal.rank
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low
