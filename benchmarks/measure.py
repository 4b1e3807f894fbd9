"""Time one call, and measure what it adds to this process's peak resident memory (Linux)."""

import gc
import time
from pathlib import Path


def _status_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith(field)).split()[1])


def measured(call):
    """The call's result, its seconds and its added peak bytes."""
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before, start = _status_bytes("VmRSS"), time.perf_counter()
    result = call()
    return result, time.perf_counter() - start, _status_bytes("VmHWM") - before
