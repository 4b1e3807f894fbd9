"""A folder that holds, for each pass of a fit, how far it came and its summary so far.

A solver is a function of its passes' results. To resume, it is simply run again, and each pass
that the folder already has returns at once.
"""

import contextlib
import io
import json
import re
import time
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import NonFiniteError
from pca_dask.storage.destination import check_apart
from pca_dask.storage.locations import place
from pca_dask.storage.records import digest, flatten, rebuild
from pca_dask.storage.staging import claimed

FORMAT_VERSION = 1
_WORK_PER_SAVE = 30  # saving takes at most one part in this many of the time
_OUR_FILE = re.compile(r"(pass-\d+|identity|budget|outputs)\.(done|npz|part|json)")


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

    def __init__(self, folder: Any, name: str, task: str, kind: Any) -> None:
        super().__init__()
        self._file, self._done_file = folder / f"{name}.npz", folder / f"{name}.done"
        self._task, self._saved_at, self._due = task, -1, 0.0
        # A store that fails is an error, or the saved work would be written over.
        saved, end = _opened(self._file), _text(self._done_file)
        # A file that a power cut damaged, or that is of another pass, only costs a read.
        damage = OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile
        with saved, contextlib.suppress(*damage):
            self._load(saved, end, kind)

    def _load(self, saved: Any, end: str, kind: Any) -> None:
        with np.load(saved, allow_pickle=False) as arrays:
            record = json.loads(str(arrays["record"]))
            if record["task"] == self._task:
                summary = rebuild(kind, record["summary"], arrays.__getitem__)
                position = record["position"]
                super().__init__(position, summary, end == f"{self._task} {position}")

    def reached(self, position: int, summary: Any) -> None:
        super().reached(position, summary)
        if time.monotonic() >= self._due:
            self._save(summary)

    def finish(self, summary: Any) -> None:
        if self._saved_at != self.position:
            self._save(summary)
        self._done_file.write_bytes(f"{self._task} {self.position}".encode())

    def _save(self, summary: Any) -> None:
        start = time.monotonic()
        arrays: dict[str, Array] = {}
        flat = flatten(summary, arrays, "summary")
        record = {"task": self._task, "position": self.position, "summary": flat}
        with _replacing(self._file) as stream:
            np.savez(stream, record=json.dumps(record), allow_pickle=False, **arrays)
        self._saved_at, self._due = (
            self.position,
            start + _WORK_PER_SAVE * (time.monotonic() - start),
        )


def _opened(file: Any) -> Any:
    """A stream, which is empty if there is no such file."""
    with contextlib.suppress(FileNotFoundError):
        return file.open("rb") if isinstance(file, Path) else io.BytesIO(file.read_bytes())
    return io.BytesIO()


def _text(file: Any) -> str:
    with _opened(file) as stream:
        return str(stream.read().decode(errors="replace"))


@contextlib.contextmanager
def _replacing(file: Any) -> Iterator[Any]:
    """A stream whose content takes the file's place at once, as an uploaded object does."""
    if isinstance(file, Path):
        with file.with_suffix(".part").open("wb") as stream:
            yield stream
        file.with_suffix(".part").replace(file)
    else:
        yield (buffer := io.BytesIO())
        file.write_bytes(buffer.getvalue())


class Checkpoint:
    def __init__(self, folder: Any, key: str | None) -> None:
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
        with contextlib.suppress(ValueError):
            return json.loads(_text(file))
        with _replacing(file) as stream:
            stream.write(json.dumps(value).encode())
        return value

    def has_note(self, name: str) -> bool:
        return bool((self.folder / f"{name}.json").exists())

    def bookmark(self, task: Any, kind: Any) -> Bookmark:
        """For the next pass. `task` is a record of all that decides its result."""
        self._n_passes += 1
        return _SavedBookmark(self.folder, f"pass-{self._n_passes}", digest(task), kind)

    def clear(self, *, succeeded: bool) -> None:
        """One with no work in it would only stand in the way of a corrected call."""
        folder = self.folder
        names = [f.name for f in folder.iterdir()] if isinstance(folder, Path) else folder.names()
        ours = sorted(filter(_OUR_FILE.fullmatch, names), reverse=True)  # the identity after work
        if succeeded or not any(name.endswith(".npz") or name == "outputs.json" for name in ours):
            for name in ours:
                (folder / name).unlink()


@contextlib.contextmanager
def checkpointing(
    location: Any, key: str | None = None, inputs: Iterable[str] = ()
) -> Iterator[Checkpoint | None]:
    """Yield the checkpoint, if there is to be one. It is removed once the body has succeeded."""
    if location is None:
        if key is not None:
            raise ValueError("checkpoint_key has no use without a checkpoint.")
        yield None
        return
    checkpoint = Checkpoint(place(location), key)
    for other in inputs:
        check_apart(checkpoint.folder, other, "the input or output")
    with claimed(checkpoint.folder, "the checkpoint"):
        spent = False
        try:
            yield checkpoint
            spent = True
        except NonFiniteError:  # the same call can never succeed, and would block a corrected one
            spent = True
            raise
        finally:
            checkpoint.clear(succeeded=spent)
