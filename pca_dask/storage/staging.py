"""All-or-nothing output: build it beside its destination, then swap it in."""

import contextlib
import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import filelock

from pca_dask.errors import StorageError
from pca_dask.storage.destination import Destination

_MARKER = "written-by-pca-dask"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextlib.contextmanager
def claimed(folder: Path, purpose: str) -> Iterator[None]:
    """Hold a working folder against other runs. One that is not ours is left alone."""
    is_file = folder.exists() and not folder.is_dir()
    if is_file or (any(folder.glob("*")) and not (folder / _MARKER).exists()):
        raise FileExistsError(
            f"{folder} is needed for {purpose}, but pca_dask did not write it. "
            "Move it, or choose another path."
        )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    lock = filelock.FileLock(folder / "lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise StorageError(f"Another run is using {folder} for {purpose}.") from None
    try:
        yield
    finally:
        done = {entry.name for entry in folder.iterdir()} <= {_MARKER, "lock"}
        lock.release()
        if done:
            shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def staged(destination: Destination) -> Iterator[Path]:
    """Yield a path to write at. It replaces the destination only if the body finishes."""
    target = destination.path
    work = target.with_name(target.name + ".partial")
    new, old = work / "new", work / "old"
    with claimed(work, f"writing {target.name}"):
        _clear(work, target)
        try:
            yield new
            destination.check_existing()
            if target.exists():
                flush(new)  # the old output must outlive a power cut too
                _swap(new, target, old)
            else:
                new.rename(target)
        finally:
            _clear(work, target)


def _clear(work: Path, target: Path) -> None:
    if (work / "old").exists() and not target.exists():  # stopped between the two renames
        (work / "old").rename(target)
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
