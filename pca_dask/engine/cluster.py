"""Run graphs on a `distributed` client."""

import contextlib
import pickle
import uuid
from collections.abc import Iterator
from functools import partial
from typing import Any

import distributed
from dask.task_spec import DataNode

from pca_dask.engine.executors import Graph, Tick
from pca_dask.engine.machine import available_memory
from pca_dask.engine.progress import Meter
from pca_dask.engine.schedule import Resources
from pca_dask.sizes import parse_bytes

_TOPIC = "pca-dask-progress"
_WORTH_SCATTERING = 1_000_000


def _log_tick(run: str | None, nbytes: int) -> None:
    if run:
        distributed.get_worker().log_event(_TOPIC, (run, nbytes))


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client

    def resources(self, memory_limit: str | float | None) -> Resources:
        workers = list(self._client.scheduler_info(n_workers=-1)["workers"].values())
        # Workers spill at 60 % of their limit. An adaptive cluster may have none yet.
        limits = [worker["memory_limit"] for worker in workers if worker["memory_limit"]]
        default = min(limits, default=available_memory()) // 2
        threads = min((worker["nthreads"] for worker in workers), default=1)
        memory = default if memory_limit is None else parse_bytes(memory_limit)
        return Resources(memory, threads, max(len(workers), 1))

    def compute(self, graph: Graph, key: Any, lanes: int) -> Any:
        return self._client.get(graph, key)

    def persist(self, graph: Graph, keys: list[Any], lanes: int) -> list[Any]:
        return list(self._client.get(graph, keys, sync=False))

    def share(self, value: Any) -> Any:
        buffers: list[pickle.PickleBuffer] = []
        size = len(pickle.dumps(value, 5, buffer_callback=buffers.append))
        if size + sum(buffer.raw().nbytes for buffer in buffers) < _WORTH_SCATTERING:
            return DataNode(None, value)
        return self._client.scatter([value], broadcast=True, hash=False)[0]

    @contextlib.contextmanager
    def ticking(self, meter: Meter) -> Iterator[Tick]:
        if not meter.is_watched:
            yield partial(_log_tick, None)
            return
        run = uuid.uuid4().hex

        def on_event(event: tuple[float, tuple[str, int]]) -> None:
            if event[1][0] == run:
                meter.add(event[1][1])

        self._client.subscribe_topic(_TOPIC, on_event)
        try:
            yield partial(_log_tick, run)
        finally:
            self._client.unsubscribe_topic(_TOPIC)
