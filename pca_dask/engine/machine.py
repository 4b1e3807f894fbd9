"""The memory that this process can really use, and the threads of its BLAS libraries."""

import contextlib
import threading
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import psutil

_CGROUP_FILES = (  # the mount, the limit, the use, and the part of the use that is spare cache
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def available_memory() -> int:
    free = [psutil.virtual_memory().available]
    for limit, usage, cache_name in _limited_cgroups():
        with contextlib.suppress(OSError, ValueError):
            statistics = dict(map(str.split, usage.with_name("memory.stat").read_text().splitlines()))
            caches = (cache_name, cache_name.replace("inactive", "active"))
            used = int(usage.read_text()) - sum(int(statistics.get(name, 0)) for name in caches)
            free.append(limit - used)
    return max(int(min(free)), 1)


@cache
def _limited_cgroups(
    membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> list[tuple[int, Path, str]]:
    """Containers limit the root group, and Slurm one of the groups above the process's own."""
    limited = []
    lines = membership.read_text().splitlines() if membership.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        for mount, limit_name, usage_name, cache_name in _CGROUP_FILES:
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents) if mount in controllers.split(",") else ():
                with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                    limit = int((root / mount / folder / limit_name).read_text())
                    if limit < 2**60:
                        limited.append((limit, root / mount / folder / usage_name, cache_name))
    return limited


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
