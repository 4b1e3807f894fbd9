"""Tell a listener how far a pass has come. The engine knows nothing of bars or terminals."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """One report. A stage that succeeds ends with `finished`."""

    stage: str
    done_bytes: int
    total_bytes: int | None  # None for a Dask array of unknown length
    finished: bool = False


Listener = Callable[[Progress], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


class Meter:
    """Adds up what the lanes have read, and reports it one call at a time, if it has a stage."""

    def __init__(self, stage: str | None, total_bytes: int | None, done_bytes: int = 0) -> None:
        self._listener, self._lock = _listener.get() if stage else None, threading.Lock()
        self._stage, self._total, self._done = stage or "", total_bytes, done_bytes
        self.add(0)

    @property
    def is_watched(self) -> bool:
        return self._listener is not None

    def add(self, nbytes: int) -> None:
        with self._lock:
            self._done += nbytes
            if self._listener:  # a retried task counts its blocks twice
                done = min(self._done, self._total or self._done)
                self._listener(Progress(self._stage, done, self._total))

    def finish(self) -> None:
        with self._lock:
            listener, self._listener = self._listener, None
            if listener:
                listener(Progress(self._stage, self._total or self._done, self._total, True))
