"""The memory that this process can really use."""

import contextlib
from functools import cache
from pathlib import Path

import psutil

_CGROUP_FILES = (  # the mount, the limit, the use, and the part of the use that is spare cache
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def available_memory() -> int:
    free = [psutil.virtual_memory().available]
    for limit, usage, cache_name in _limited_cgroups():
        with contextlib.suppress(OSError, ValueError):
            statistics = dict(
                map(str.split, usage.with_name("memory.stat").read_text().splitlines())
            )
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
