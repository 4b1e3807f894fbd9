"""A cluster's workers: who they are now, whether they can do the job, and what they can hold."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pca_dask.engine.machine import available_memory
from pca_dask.engine.schedule import Resources
from pca_dask.errors import StorageError
from pca_dask.sizes import format_bytes, parse_bytes
from pca_dask.version import __version__

_SPILLS_AT = 0.7  # of a worker's limit, by Dask's default
_IDLE_WORKER_BYTES = 250e6  # Python, Dask, SciPy and Zarr

Findings = tuple[str | None, list[str]]  # the version of pca_dask, and the paths that are absent


class Workers:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._paths: list[str] = []
        self._vetted: set[str] = set()

    def must_see(self, paths: Iterable[str]) -> None:
        if new := [path for path in paths if Path(path).is_absolute()]:
            self._paths, self._vetted = self._paths + new, set()

    def addresses(self) -> list[str]:
        """Those that are there now. Newcomers are vetted first."""
        addresses = sorted(self._client.nthreads())
        if new := [address for address in addresses if address not in self._vetted]:
            # A worker that is just leaving cannot answer, and need not.
            answers = self._client.run(_inspector(), self._paths, workers=new, on_error="ignore")
            for address, findings in answers.items():
                _require_able(f"The worker {address}", findings)
            self._vetted.update(answers)
        return addresses

    def resources(self, memory_limit: str | float | None) -> Resources:
        _require_able("The scheduler", self._client.run_on_scheduler(_inspector(), []))
        workers = self._at_least_one()
        self.addresses()
        limit = min(self._limits(workers))
        room = int(max(_SPILLS_AT * limit - _IDLE_WORKER_BYTES, limit / 8))
        memory = min(limit // 2, room) if memory_limit is None else parse_bytes(memory_limit)
        if memory > room:
            warnings.warn(
                f"Workers with {format_bytes(limit)} have room for {format_bytes(room)} of work, "
                f"so that is the limit, not {format_bytes(memory)}. Start larger ones for more.",
                stacklevel=1,
            )
        threads = min(worker["nthreads"] for worker in workers.values())
        return Resources(min(memory, room), threads, len(workers))

    def _at_least_one(self) -> dict[str, Any]:
        while not (workers := self._client.scheduler_info(n_workers=-1)["workers"]):
            warnings.warn("The cluster has no worker yet. Waiting for one.", stacklevel=1)
            self._client.submit(int, pure=False).result()  # an adaptive cluster grows for a task
        return dict(workers)

    def _limits(self, workers: dict[str, Any]) -> list[int]:
        """Workers that have no limit share their machine's free memory."""
        limits = {address: worker["memory_limit"] for address, worker in workers.items()}
        if unlimited := [address for address, limit in limits.items() if not limit]:
            on_host = Counter(worker["host"] for worker in workers.values())
            for address, free in self._client.run(available_memory, workers=unlimited).items():
                limits[address] = free // on_host[workers[address]["host"]]
        return [int(limit) for limit in limits.values()]


def _inspector() -> Callable[[list[str]], Findings]:
    """A local function is pickled whole, so it also runs where this package is missing."""

    def inspect(paths):  # type: ignore[no-untyped-def]
        import os

        absent = [path for path in paths if not os.path.exists(path)]  # noqa: PTH110
        try:
            import pca_dask
        except ImportError:
            return None, absent
        return getattr(pca_dask, "__version__", None), absent

    return inspect


def _require_able(who: str, findings: Findings) -> None:
    version, absent = findings
    if version != __version__:
        has = "cannot import pca_dask" if version is None else f"has pca_dask {version}"
        raise ImportError(
            f"{who} {has}. Install pca-dask {__version__} for the scheduler and every worker."
        )
    if absent:
        raise StorageError(
            f"{who} cannot see {absent[0]}. Use a file system that every worker mounts at the "
            "same path, or an object store."
        )
