"""A folder that holds, for each pass of a fit, how far it came and its summary so far.

A solver is a function of its passes' results. To resume, it is simply run again, and each pass
that the folder already has returns at once.
"""

import contextlib
import json
import os
import time
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.storage.destination import check_apart, check_claimable
from pca_dask.storage.locations import local_path
from pca_dask.storage.records import digest, flatten, rebuild
from pca_dask.storage.staging import claimed

FORMAT_VERSION = 1
_WORK_PER_SAVE = 30  # saving takes at most one part in this many of the time


class Bookmark:
    """Where a pass starts. This one remembers nothing."""

    is_saved = False

    def __init__(self, position: int = 0, summary: Any = None, finished: bool = False) -> None:
        self.position, self._summary, self.finished = position, summary, finished

    def take_summary(self) -> Any:
        summary, self._summary = self._summary, None
        return summary

    def reached(self, position: int, summary: Any) -> None:
        self.position = position

    def finish(self, summary: Any) -> None:
        self.finished = True


class _SavedBookmark(Bookmark):
    is_saved = True

    def __init__(self, file: Path, task: str, kind: Any) -> None:
        super().__init__()
        self._file, self._task, self._saved_at = file, task, -1
        self._due = 0.0
        # A file that a power cut damaged, or that is of another pass, only costs a read.
        with contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            self._load(kind)

    def _load(self, kind: Any) -> None:
        with np.load(self._file, allow_pickle=False) as arrays:
            record = json.loads(str(arrays["record"]))
            if record["task"] == self._task:
                summary = rebuild(kind, record["summary"], arrays.__getitem__)
                super().__init__(record["position"], summary, self._done_file().exists())

    def _done_file(self) -> Path:
        return self._file.with_suffix(".done")

    def reached(self, position: int, summary: Any) -> None:
        super().reached(position, summary)
        if time.monotonic() >= self._due:
            self._save(summary)

    def finish(self, summary: Any) -> None:
        if self._saved_at != self.position:
            self._save(summary)
        self._done_file().touch()

    def _save(self, summary: Any) -> None:
        start, temporary = time.monotonic(), self._file.with_suffix(".part")
        arrays: dict[str, Array] = {}
        flat = flatten(summary, arrays, "summary")
        record = {"task": self._task, "position": self.position, "summary": flat}
        with temporary.open("wb") as stream:
            np.savez(stream, record=json.dumps(record), allow_pickle=False, **arrays)
        self._done_file().unlink(missing_ok=True)
        temporary.replace(self._file)
        self._saved_at, self._due = (
            self.position,
            start + _WORK_PER_SAVE * (time.monotonic() - start),
        )


class Checkpoint:
    def __init__(self, folder: Path, key: str | None) -> None:
        self.folder, self.key = folder, key
        self._n_passes = 0

    def begin(self, identity: dict[str, Any]) -> None:
        """Claim the folder for this data and these settings, or refuse if it has others'."""
        identity = json.loads(json.dumps(identity | {"format": FORMAT_VERSION}))
        saved = self.note("identity", identity)
        if changed := [name for name in identity if saved.get(name) != identity[name]]:
            differences = "; ".join(
                f"{name} has changed"
                if name.startswith("the ")
                else f"{name} was {saved.get(name)!r} and is now {identity[name]!r}"
                for name in changed
            )
            raise ValueError(
                f"The checkpoint in {self.folder} is of another fit: {differences}. Repeat the "
                "same call to resume it, or remove the folder to start again."
            )

    def note(self, name: str, value: Any) -> Any:
        """Keep a JSON value, or return the one that an earlier run kept under this name."""
        file = self.folder / f"{name}.json"
        with contextlib.suppress(FileNotFoundError, ValueError):
            return json.loads(file.read_text())
        file.with_suffix(".part").write_text(json.dumps(value))
        file.with_suffix(".part").replace(file)
        return value

    def has_note(self, name: str) -> bool:
        return (self.folder / f"{name}.json").exists()

    def bookmark(self, task: Any, kind: Any) -> Bookmark:
        """For the next pass. `task` is a record of all that decides its result."""
        self._n_passes += 1
        return _SavedBookmark(self.folder / f"pass-{self._n_passes}.npz", digest(task), kind)

    def files(self, *suffixes: str) -> list[Path]:
        ours = "pass-[0-9]*", "identity", "budget", "outputs"
        return [f for stem in ours for suffix in suffixes for f in self.folder.glob(stem + suffix)]


@contextlib.contextmanager
def checkpointing(
    location: str | os.PathLike[str] | None, key: str | None = None, inputs: Iterable[str] = ()
) -> Iterator[Checkpoint | None]:
    """Yield the checkpoint, if there is to be one. It is removed once the body has succeeded."""
    if location is None:
        if key is not None:
            raise ValueError("checkpoint_key has no use without a checkpoint.")
        yield None
        return
    checkpoint = Checkpoint(local_path(location), key)
    for other in inputs:
        check_apart(checkpoint.folder, other, "the input or output")
    check_claimable(checkpoint.folder, "the checkpoint")
    with claimed(checkpoint.folder, "the checkpoint"):
        succeeded = False
        try:
            yield checkpoint
            succeeded = True
        finally:  # one with no work in it would only stand in the way of a corrected call
            if succeeded or not (checkpoint.files(".npz") or checkpoint.has_note("outputs")):
                for file in checkpoint.files(".done", ".npz", ".part", ".json"):
                    file.unlink()
