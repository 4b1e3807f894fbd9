"""Where graphs run: on this process's threads, or on the current `distributed` client."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeAlias

import dask
import dask.local
import dask.system
import dask.threaded
from dask.task_spec import DataNode

from pca_dask.engine.machine import available_memory
from pca_dask.engine.progress import Meter
from pca_dask.engine.schedule import Resources
from pca_dask.sizes import parse_bytes

Graph: TypeAlias = dict[Any, Any]
Tick: TypeAlias = Callable[[int], None]


@dataclass(frozen=True)
class Work:
    graph: Graph
    key: Any  # or a list of keys
    groups: Sequence[Sequence[Any]] = ()  # the keys in each are best run in one process


class Executor(Protocol):
    waves_ahead: int  # how many may be started before the last one's result is taken

    def resources(self, memory_limit: str | float | None) -> Resources: ...

    def must_see(self, paths: Iterable[str]) -> None:
        """Have work refused if a process that would do it lacks one of these."""

    def spread(self, lanes: int) -> tuple[int, int]:
        """Of a plan for so many lanes in all: the lanes in each process, and the processes now."""

    def start(self, work: Work, lanes: int) -> Callable[[], Any]:
        """A function that waits for the result."""

    def persist(self, work: Work, lanes: int) -> list[Any]:
        """Compute and keep results where they are. Each handle can be a later task's argument."""

    def share(self, value: Any) -> Any:
        """A task argument that reaches each process once."""

    def ticking(self, meter: Meter) -> contextlib.AbstractContextManager[Tick]:
        """What tasks call with the bytes of each block that they finish, and with 0 at last."""


class Threads:
    waves_ahead = 0

    def __init__(self) -> None:
        self._stop = threading.Event()

    def resources(self, memory_limit: str | float | None) -> Resources:
        threads = dask.config.get("num_workers", None) or dask.system.CPU_COUNT
        if dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded"):
            threads = 1
        memory = available_memory() // 2 if memory_limit is None else parse_bytes(memory_limit)
        return Resources(memory, threads, in_place=True)

    def must_see(self, paths: Iterable[str]) -> None:
        """This process has opened them."""

    def spread(self, lanes: int) -> tuple[int, int]:
        return lanes, 1

    def start(self, work: Work, lanes: int) -> Callable[[], Any]:
        return partial(self.compute, work.graph, work.key, lanes)

    def compute(self, graph: Graph, key: Any, lanes: int) -> Any:
        if lanes == 1:
            return dask.local.get_sync(graph, key)
        self._stop.clear()
        with ThreadPoolExecutor(lanes, "pca-dask") as pool:
            try:
                return dask.threaded.get(graph, key, pool=pool)
            finally:  # after an error or Ctrl-C, the other lanes stop at their next block
                self._stop.set()

    def persist(self, work: Work, lanes: int) -> list[Any]:
        return [self.share(value) for value in self.start(work, min(lanes, len(work.key)))()]

    def share(self, value: Any) -> Any:
        return DataNode(None, value)

    @contextlib.contextmanager
    def ticking(self, meter: Meter) -> Iterator[Tick]:
        def tick(nbytes: int) -> None:
            if not nbytes:
                return
            if self._stop.is_set() and threading.current_thread() is not caller:
                raise CancelledError
            meter.add(nbytes)

        caller = threading.current_thread()
        yield tick


def current_executor(*, in_memory: bool = False) -> Executor:
    """Data in this process's memory stays there, whatever cluster is connected."""
    if not in_memory and "distributed" in sys.modules:
        client = getattr(dask.base.get_scheduler(), "__self__", None)
        if hasattr(client, "scheduler_info"):
            from pca_dask.engine.cluster import Cluster

            return Cluster(client)
    return Threads()
