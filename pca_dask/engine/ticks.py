"""Carry progress from a cluster's lanes to the client, and stop lanes that nobody waits for."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

import distributed

from pca_dask.engine.executors import Tick
from pca_dask.engine.progress import Meter

_TOPIC = "pca-dask-progress"  # one for all runs, since the scheduler never forgets a topic
_SECONDS_BETWEEN_REPORTS = 0.5
_meters: dict[str, Meter] = {}
_lane = threading.local()


class _LaneTick:
    def __init__(self, run: str | None) -> None:
        self._run = run

    def __call__(self, nbytes: int) -> None:
        worker = distributed.get_worker()
        task = worker.state.tasks.get(worker.get_current_task())
        if getattr(task, "state", None) == "cancelled":
            _lane.unreported = 0
            raise distributed.Reschedule  # unlike an error, harmless if it is wanted again
        if self._run is None:
            return
        _lane.unreported = getattr(_lane, "unreported", 0) + nbytes
        if _lane.unreported and (not nbytes or time.monotonic() >= getattr(_lane, "due", 0)):
            worker.log_event(_TOPIC, (self._run, _lane.unreported))
            _lane.unreported, _lane.due = 0, time.monotonic() + _SECONDS_BETWEEN_REPORTS


def _on_event(event: tuple[float, tuple[str, int]]) -> None:
    run, nbytes = event[1]
    if meter := _meters.get(run):
        meter.add(nbytes)


@contextlib.contextmanager
def ticking(client: Any, meter: Meter) -> Iterator[Tick]:
    if not meter.is_watched:
        yield _LaneTick(None)
        return
    run = uuid.uuid4().hex
    _meters[run] = meter
    client.subscribe_topic(_TOPIC, _on_event)
    try:
        yield _LaneTick(run)
    finally:
        del _meters[run]
