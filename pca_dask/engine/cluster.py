"""Run graphs on a `distributed` client, whose workers may come and go."""

import contextlib
import math
import pickle
import time
import uuid
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

import cloudpickle
import dask
import distributed
from dask.task_spec import DataNode, Task
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from pca_dask.engine import ticks
from pca_dask.engine.executors import Tick, Work
from pca_dask.engine.progress import Meter
from pca_dask.engine.schedule import Resources
from pca_dask.engine.sizing import sized
from pca_dask.engine.workers import Workers

_WORTH_SHARING = 50_000  # bytes; a smaller value goes along with each task
_SECONDS_TO_STOP = 60
_SECONDS_BETWEEN_LOOKS = 2


class Cluster:
    waves_ahead = 1  # so that no worker idles while the last wave is merged and fetched

    def __init__(self, client: Any) -> None:
        self._client, self._workers = client, Workers(client)
        self._planned_processes = 1
        self._homes: dict[Any, str] = {}  # of the results that `persist` keeps
        self._awaited: weakref.WeakSet[Any] = weakref.WeakSet()
        self._lane_names: set[str] = set()

    def resources(self, memory_limit: str | float | None) -> Resources:
        resources = self._workers.resources(memory_limit)
        self._planned_processes = resources.processes
        return resources

    def must_see(self, paths: Iterable[str]) -> None:
        self._workers.must_see(paths)

    def spread(self, lanes: int) -> tuple[int, int]:
        with _explained():
            processes = len(self._workers.addresses()) or 1
        return math.ceil(lanes / self._planned_processes), processes

    def start(self, work: Work, lanes: int) -> Callable[[], Any]:
        with _explained():
            future = self._submit(work, self._placed(work))
        self._awaited.add(future)
        return partial(self._result, future)

    def persist(self, work: Work, lanes: int) -> list[Any]:
        with _explained():
            homes = self._placed(work)
            self._homes |= homes
            return list(self._submit(work, homes))

    def share(self, value: Any) -> Any:
        """As a task, which the scheduler can run again. Scattered data dies with its workers."""
        pickled = cloudpickle.dumps(value)
        if len(pickled) < _WORTH_SHARING:
            return DataNode(None, value)
        key = f"pca-share-{uuid.uuid4().hex}"
        with (
            _explained(),
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}),
        ):
            return self._client.get({key: Task(key, _unpickled, pickled)}, key, sync=False)

    @contextlib.contextmanager
    def ticking(self, meter: Meter) -> Iterator[Tick]:
        with ticks.ticking(self._client, meter) as tick:
            try:
                yield tick
            except BaseException:
                with contextlib.suppress(Exception):  # a lost cluster has stopped already
                    self._stop_lanes()
                raise

    def _placed(self, work: Work) -> dict[Any, str]:
        """Left alone, the scheduler would put every lane beside the value that they share."""
        addresses, homes = self._workers.addresses(), {}
        for place, group in enumerate(work.groups if addresses else ()):
            home = addresses[place % len(addresses)]
            for key in group:
                held = (self._homes.get(needed) for needed in work.graph[key].dependencies)
                homes[key] = home = next(filter(addresses.__contains__, held), None) or home
        return homes

    def _submit(self, work: Work, homes: dict[Any, str]) -> Any:
        self._lane_names.update(key[0] for key in work.graph if _is_ours(key))
        # A preference only: if that worker goes, another takes over.
        preferred = defaultdict(list, {key: [home] for key, home in homes.items()})
        with dask.annotate(workers=preferred.__getitem__, allow_other_workers=True):
            return self._client.get(work.graph, work.key, sync=False, fifo_timeout="0s")

    def _result(self, future: Any) -> Any:
        try:
            with _explained():
                while not _done_soon(future):
                    self._client.run_on_scheduler(_place_stranded)
                return future.result()
        except (ImportError, ChildProcessError):
            self._workers.addresses()  # a newcomer without the package has a plainer error
            raise

    def _stop_lanes(self) -> None:
        """Wait for them too: a lane of a failed write must not write into the next attempt."""
        if self._client.status != "running":
            return
        self._client.cancel(list(self._awaited))
        deadline = time.monotonic() + _SECONDS_TO_STOP
        busy = partial(self._client.run, _is_running, self._lane_names, on_error="ignore")
        while any(busy().values()) and time.monotonic() < deadline:
            time.sleep(0.05)


def _unpickled(pickled: bytes) -> Any:
    return sized(pickle.loads(pickled))


def _done_soon(future: Any) -> bool:
    with contextlib.suppress(TimeoutError):
        distributed.wait([future], timeout=_SECONDS_BETWEEN_LOOKS)
    return bool(future.done())


def _place_stranded(dask_scheduler: Any) -> None:
    """Once no worker is left, Dask has a task wait for the one it prefers, even a dead one."""
    stranded = [task.key for task in dask_scheduler.unrunnable if _is_ours(task.key)]
    if stranded and dask_scheduler.running:
        dask_scheduler.transitions(dict.fromkeys(stranded, "processing"), "pca-stranded")


def _is_ours(key: Any) -> bool:
    return isinstance(key, tuple) and key[0].startswith("pca-")


def _is_running(names: set[str], dask_worker: Any) -> bool:
    return any(_is_ours(task.key) and task.key[0] in names for task in dask_worker.state.executing)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except distributed.KilledWorker as error:
        raise ChildProcessError(
            f"One worker after another died while running {error.task}, most likely for lack of "
            "memory. Lower memory_limit (--memory-limit) or start larger workers; their logs "
            "give the cause."
        ) from error
    except (CancelledError, ClosedClientError, CommClosedError) as error:
        raise ConnectionError(
            "The cluster was restarted or lost, or the workers that held the input are gone. "
            "Run the job again: with a checkpoint (--checkpoint) it goes on from where it was."
        ) from error
