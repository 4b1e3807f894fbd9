"""All-or-nothing output: build it beside its destination, then swap it in."""

import contextlib
import ctypes
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from pca_dask.errors import StorageError
from pca_dask.storage.claims import Claim
from pca_dask.storage.destination import Destination, check_claimable
from pca_dask.storage.marks import FOLDER_MARK
from pca_dask.storage.uploads import uploading

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def claimed(folder: Any, purpose: str) -> contextlib.AbstractContextManager[None]:
    """Hold a working folder, if it is local against other runs. One not ours is left alone."""
    check_claimable(folder, purpose)
    return _locked(folder, purpose) if isinstance(folder, Path) else _marked(folder)


@contextlib.contextmanager
def _marked(folder: Any) -> Iterator[None]:
    (folder / FOLDER_MARK).write_bytes(b"{}")
    try:
        yield
    finally:
        if folder.names() == [FOLDER_MARK]:
            (folder / FOLDER_MARK).unlink()


@contextlib.contextmanager
def _locked(folder: Path, purpose: str) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / FOLDER_MARK).touch()
    lock = filelock.FileLock(folder / "lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise StorageError(f"Another run is using {folder} for {purpose}.") from None
    try:
        yield
    finally:
        if {entry.name for entry in folder.iterdir()} <= {FOLDER_MARK, "lock"}:
            with contextlib.suppress(OSError):  # while it is ours: the next run may come at once
                (folder / FOLDER_MARK).unlink()
                (folder / "lock").unlink()
        lock.release()
        with contextlib.suppress(OSError):  # only if it is empty
            folder.rmdir()


@contextlib.contextmanager
def updating(destination: Destination) -> Iterator[bool]:
    """From loading to saving, or one of two updates at once would be lost. Says if it exists."""
    if not isinstance(destination.path, Path):  # in a bucket a model is only ever created
        yield False
        return
    path, work = destination.path, destination.working_folder
    with claimed(path.with_name(f"{path.name}.updating"), "an update"):
        if (work / "old").exists():  # it is the model, if a swap was stopped half way
            with claimed(work, f"writing {path.name}"):
                _clear(work, path)
        yield any(path.glob("*"))


def staged(
    destination: Destination, identity: str | None = None
) -> contextlib.AbstractContextManager[tuple[Any, Claim]]:
    """Gives a path to write at, and the claim on it. It is the output only if the body finishes.

    What a stopped run with the same `identity` had written is still there.
    """
    return (_swapping if isinstance(destination.path, Path) else uploading)(destination, identity)


@contextlib.contextmanager
def _swapping(destination: Destination, identity: str | None) -> Iterator[tuple[Any, Claim]]:
    target, work = destination.path, destination.working_folder
    new, old, label = work / "new", work / "old", work / "identity"
    with claimed(work, f"writing {target.name}"):
        if not (identity and label.exists() and label.read_text() == identity):
            _clear(work, target)
            label.write_text(identity or "")
        claim = Claim(work / "run", uuid.uuid4().hex.encode())
        claim.mark.write_bytes(claim.text)
        try:
            yield new, claim
            destination.check_existing()
            label.unlink()
            if target.exists():
                flush(new)  # the old output must outlive a power cut too
                _swap(new, target, old)
            else:
                new.rename(target)
        finally:
            claim.mark.unlink(missing_ok=True)
            if not (identity and destination.keeps_partial and label.exists()):
                _clear(work, target)


def _clear(work: Path, target: Path) -> None:
    if (work / "old").exists() and not target.exists():  # stopped between the two renames
        (work / "old").rename(target)
    (work / "identity").unlink(missing_ok=True)
    for name in ("new", "old"):
        shutil.rmtree(work / name, ignore_errors=True)


def _swap(new: Path, target: Path, old: Path) -> None:
    exchange = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    paths = _AT_FDCWD, os.fsencode(new), _AT_FDCWD, os.fsencode(target)
    if exchange is None or exchange(*paths, _RENAME_EXCHANGE) != 0:
        target.rename(old)
        new.rename(target)


def flush(root: Path) -> None:
    """Force a file, or the files under a folder, onto the disk."""
    for path in [root, *root.rglob("*")]:
        if path.is_file():
            with path.open("rb+") as stream:
                os.fsync(stream.fileno())
