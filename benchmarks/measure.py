"""Time and peak resident memory, of a call or of a whole command; and a process a run (Linux)."""

import contextlib
import gc
import json
import multiprocessing
import subprocess
import sys
import time
import traceback
import warnings
from pathlib import Path

import psutil

# A child inherits its parent's peak, so a small process stands in between.
_GO_BETWEEN = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.check_output(sys.argv[1:], text=True)
seconds = time.perf_counter() - start
print(json.dumps([output, seconds, 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss]))
"""


class RunError(Exception):
    """A run raised, died or took too long."""


def status_bytes(pid: int, field: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith(field)).split()[1])


def read_into_page_cache(path: Path) -> None:
    buffer = bytearray(1 << 20)
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with file.open("rb", buffering=0) as stream:
            while stream.readinto(buffer):
                pass


def measured(call):
    """The call's result, its seconds, and the most that it added to this process or to a worker."""
    gc.collect()
    before = {}
    for process in psutil.Process(), *psutil.Process().children(recursive=True):
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # resets the high-water mark
        before[process.pid] = status_bytes(process.pid, "VmRSS")
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    return result, seconds, max(status_bytes(pid, "VmHWM") - rss for pid, rss in before.items())


def measured_python(*arguments):
    """A new interpreter's output, seconds and peak bytes, imports included."""
    command = [sys.executable, "-c", _GO_BETWEEN, sys.executable, *map(str, arguments)]
    return json.loads(subprocess.check_output(command))


def best_seconds(call, budget: float = 0.3) -> float:
    """The best of two calls, or of as many as fit in the budget."""
    times = []
    while len(times) < 2 or sum(times) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def _send_outcome(pipe, call, arguments) -> None:
    warnings.simplefilter("ignore")
    try:
        pipe.send(call(*arguments))
    except Exception as error:
        traceback.print_exc()
        pipe.send(RunError(f"failed: {type(error).__name__}"))


def apart(call, *arguments, timeout: float | None = None):
    """Call in a fork, which has this process's imports and none of another run's buffers.

    So the caller must do no work of its own that starts threads.
    """
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_send_outcome, args=(sender, call, arguments))
    gc.freeze()  # or the child's collector would copy every page that it inherits
    with warnings.catch_warnings(action="ignore"):  # of BLAS's idle threads, which handle a fork
        child.start()
    sender.close()
    try:
        outcome = receiver.recv() if receiver.poll(timeout) else RunError(f"over {timeout:g} s")
    except EOFError:
        outcome = RunError("died")
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in psutil.Process(child.pid).children(recursive=True):
                process.kill()
        child.kill()
        child.join()
    if isinstance(outcome, RunError):
        raise outcome
    return outcome
