"""Changes to a Dask array's graph that keep its values, and lower its memory or its task count."""

import math
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from dask.task_spec import Alias, DataNode, GraphNode, List, Task, TaskRef
from dask.utils import key_split

from pca_dask.engine.executors import Executor, Graph, Work
from pca_dask.readers.dask_stages import SMALL_BYTES, Stage, ancestry, name_of, needs

_MANY = 8
_REDUCING_THREADS = 4  # more would hold more chunks, which no plan has priced


def subgraph(graph: Graph, keys: Iterable[Any]) -> Graph:
    """What the keys need. A key that is not in the graph is a future, and needs nothing."""
    return {key: graph[key] for key in ancestry(graph, keys) if key in graph}


def shared_results(graph: Graph, stages: dict[str, Stage], n_bands: int, nbytes: float) -> set[Any]:
    """Small results that many tasks take in, in the graph of an array of `nbytes`.

    Blocks would pile up before a mean, and also behind a row of weights: Dask's threads run all
    the tasks that one result sets free before any other, whatever band they belong to.
    """
    least, users = max(min(n_bands, _MANY), 2), defaultdict(list)
    for key in graph:
        for needed in needs(graph, key):
            users[needed].append(key)
    shared = [key for key in users if len(users[key]) >= least and _is_work(graph.get(key))]

    def reduces_all(key: Any) -> bool:
        return _draws_on(graph, key, max(n_bands, _MANY))

    def spans_bands(key: Any) -> bool:
        return len({user[1:2] for user in users[key] if isinstance(user, tuple)}) >= least

    def reduces_part(key: Any) -> bool:
        return spans_bands(key) and _draws_on(graph, key, _MANY)

    found = set[Any]()
    for keys, total in _steps(shared, stages, nbytes / n_bands):
        if total <= SMALL_BYTES:
            found.update(key for key in keys if spans_bands(key) or reduces_all(key))
        elif total <= nbytes / _MANY:
            found.update(key for key in keys if reduces_all(key) or reduces_part(key))
        elif math.isnan(total) and len(keys) <= max(n_bands / 2, 1):  # more are the data itself
            found.update(filter(reduces_all, keys))
    return found


def _steps(
    keys: list[Any], stages: dict[str, Stage], band_bytes: float
) -> list[tuple[list[Any], float]]:
    """Keys of one kind, with their bytes in all: each file or month may be an array of its own."""
    sizes = {key: getattr(stages.get(name_of(key)), "chunk_bytes", math.nan) for key in keys}
    steps = defaultdict(list)
    for key, size in sizes.items():
        kind = name_of(key) if math.isnan(size) else key_split(key)
        steps[kind, size * _MANY <= band_bytes].append(key)
    return [(step, sum(sizes[key] for key in step)) for step in steps.values()]


def _is_work(node: Any) -> bool:
    """Not a value or a future, which is there already."""
    return isinstance(node, Task | Alias | tuple)


def _draws_on(graph: Graph, key: Any, count: int) -> bool:
    """Whether it needs that many tasks. Counting them all, for each key, would be quadratic."""
    if "barrier" in str(name_of(key)):  # of a cluster's own rechunk: a signal, not a result
        return False
    found, waiting = set[Any](), [key]
    while waiting and len(found) < count:
        if (key := waiting.pop()) in graph and key not in found:
            found.add(key)
            waiting += needs(graph, key)
    return len(found) >= count


def settle(graph: Graph, keys: set[Any], executor: Executor, depth: int = _MANY) -> None:
    """Put results in the place of these tasks. They stay where the executor computed them.

    In one graph with the mean of `x - x.mean(0)`, every block would wait for it. The same holds
    for a deviation that needs that mean, so what the others need goes first.
    """
    if not keys:
        return
    needed = {dependency for key in keys for dependency in needs(graph, key)}
    inner = keys & ancestry(graph, needed) if depth else set()  # a running sum has no end
    settle(graph, inner, executor, depth - 1)
    order = list(keys - inner)
    lanes = min(executor.resources(None).threads, _REDUCING_THREADS)
    handles = executor.persist(Work(subgraph(graph, order), order), lanes)
    done = f"pca-settled-{uuid.uuid4().hex}", 0
    executor.start(Work({done: Task(done, len, List(*handles))}, done), 1)()
    for key, handle in zip(order, handles, strict=True):
        graph[key] = DataNode(key, handle.value) if isinstance(handle, DataNode) else handle


def fused(graph: Graph, keys: list[Any]) -> Graph:
    """Each of the keys as one task, together with all that nothing else needs."""
    if not keys:
        return graph
    uses = Counter(needed for key in graph for needed in needs(graph, key))
    for key in keys:
        tasks = _private_tasks(graph, key, uses)
        whole = _Fused(Task.fuse(*(graph.pop(task) for task in tasks), key=key))
        graph[key] = Task(key, whole, *map(TaskRef, whole.inputs))
    return graph


class _Fused:
    """A client hashes every task that it sends, which takes longer than running small ones."""

    def __init__(self, task: Any) -> None:
        self._task, self.inputs = task, list(task.dependencies)

    def __call__(self, *values: Any) -> Any:
        return self._task(dict(zip(self.inputs, values, strict=True)))

    def __dask_tokenize__(self) -> Any:
        return self._task.key  # which no other wave has


def _private_tasks(graph: Graph, key: Any, uses: Counter[Any]) -> list[Any]:
    private, seen = [key], Counter[Any]()
    for task in private:  # which grows
        for needed in graph[task].dependencies:
            seen[needed] += 1
            node = graph.get(needed)
            is_task = isinstance(node, GraphNode) and not isinstance(node, TaskRef)
            if seen[needed] == uses[needed] and is_task and node.key == needed:  # type: ignore[union-attr]
                private.append(needed)
    return private
