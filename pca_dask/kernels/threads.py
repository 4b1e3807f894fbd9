"""Share the cores between our own threads and those of the BLAS libraries."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

Part = TypeVar("Part")
Result = TypeVar("Result")
WORTH_THREADS = 2e8  # multiplications
LARGEST_TEAM = 8
_ALONE = None, 1
_team: ContextVar[tuple[ThreadPoolExecutor | None, int]] = ContextVar("team", default=_ALONE)


@cache
def _blas_libraries() -> Any:
    import scipy.linalg  # noqa: F401 - its own OpenBLAS must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: Any, threads: int) -> None:
    # From 3.8, threadpoolctl ignores every thread but the first to set a limit, until told not to.
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(threads)
    release(force=True)


class _BlasLimit:
    """The limit is process-wide, so the first to enter sets it and the last to leave lifts it."""

    def __init__(self) -> None:
        self._lock, self._holders = threading.Lock(), 0
        self._before: list[tuple[Any, int]] = []

    @contextlib.contextmanager
    def __call__(self, threads: int) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._before = [(library, library.num_threads) for library in _blas_libraries()]
                for library, before in self._before:
                    _set_threads(library, min(threads, before))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                for library, before in self._before if not self._holders else ():
                    _set_threads(library, before)


blas_threads = _BlasLimit()


def blas_threads_for(multiplications: float) -> contextlib.AbstractContextManager[None]:
    """Waking BLAS's threads costs more than a small job saves, and they spin on afterwards."""
    return blas_threads(1) if multiplications < WORTH_THREADS else contextlib.nullcontext()


@contextlib.contextmanager
def team_of(threads: int) -> Iterator[None]:
    """Give so many cores to `side_by_side`, and none to BLAS. It shares out thin products badly."""
    if threads == 1:
        yield
        return
    with blas_threads(1), ThreadPoolExecutor(threads, "pca-dask") as pool:
        token = _team.set((pool, threads))
        try:
            yield
        finally:
            _team.reset(token)


def own_threads() -> contextlib.AbstractContextManager[None]:
    """A team on the cores that BLAS would use."""
    threads = min((library.num_threads for library in _blas_libraries()), default=1)
    return team_of(min(threads, LARGEST_TEAM))


def team_size() -> int:
    return _team.get()[1]


def side_by_side(function: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """`map`, in parallel within `team_of`."""
    if len(parts) < 2 or (pool := _team.get()[0]) is None:
        return list(map(function, parts))
    context = copy_context()  # for NumPy's error state
    context.run(_team.set, _ALONE)  # a part that waited for the pool could wait for ever
    return list(pool.map(lambda part: context.copy().run(function, part), parts))
