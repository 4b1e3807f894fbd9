"""Decide, before any work is done, whether output may go to a path."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pca_dask.errors import StorageError
from pca_dask.storage.locations import comparable, is_url, place, without_secrets
from pca_dask.storage.marks import FOLDER_MARK, MARK, kind_of
from pca_dask.storage.uploads import check_writable, unfinished_files

ARRAY_FILE = re.compile(r"zarr\.json|c(/\d+)*")


@dataclass(frozen=True)
class Destination:
    """A checked place for one output. `kind` is "array" or "model"."""

    path: Path
    kind: str
    overwrite: bool
    keeps_partial: bool = False  # after an error or Ctrl-C, for the same call to go on with

    @property
    def working_folder(self) -> Path:
        return self.path.with_name(self.path.name + ".partial")

    def check_existing(self) -> None:
        """What is there may be replaced only if we wrote all of it, as the same kind of output."""
        path = self.path
        if not path.exists() or (path.is_dir() and not any(path.iterdir())):
            return
        attributes = _metadata(path).get("attributes", {})
        found = kind_of(attributes)
        if found is None:
            raise FileExistsError(
                f"{path} exists and pca_dask did not write it, so it is never overwritten. "
                "Choose another path, or remove it yourself."
            )
        if found != self.kind:
            raise FileExistsError(
                f"{path} holds a saved {found}, not a saved {self.kind}. Choose another path."
            )
        if not self.overwrite:
            raise FileExistsError(
                f"{path} already exists. Pass overwrite=True (--overwrite) to replace it."
            )
        if (stranger := _first_foreign_file(path, attributes[MARK].get("arrays"))) is not None:
            raise FileExistsError(
                f"{path} holds {stranger}, which pca_dask did not write and will not delete. "
                "Move it, or choose another path."
            )


@dataclass(frozen=True)
class RemoteDestination(Destination):
    path: Any  # a RemotePath

    def check_existing(self) -> None:
        unfinished_files(self.path, self.kind)


def check_destination(
    location: str | os.PathLike[str],
    kind: str,
    *,
    overwrite: bool,
    inputs: Iterable[str] = (),
    storage_options: dict[str, Any] | None = None,
) -> Destination:
    if kind not in ("array", "model") and is_url(os.fspath(location)):
        raise StorageError(f"A {kind} must go to a local path, not to a URL.")
    path = place(location, storage_options)
    for other in inputs:
        check_apart(path, other, "the input")
    is_local = isinstance(path, Path)
    destination = (Destination if is_local else RemoteDestination)(path, kind, overwrite)
    if not is_local:  # first, for its error if the store cannot be reached
        destination.check_existing()
    _check_outside_stores(path)
    if is_local:
        _check_local(destination)
    else:
        check_writable(path)
    return destination


def _check_outside_stores(path: Any) -> None:
    for parent in path.parents:
        metadata = _metadata(parent)
        holds_array = metadata.get("node_type") == "array" or _metadata(parent, ".zarray")
        if holds_array or kind_of(metadata.get("attributes", {})):
            raise StorageError(f"{path} is inside the Zarr store {parent}. Choose another path.")


def _check_local(destination: Destination) -> None:
    path = destination.path
    destination.check_existing()
    check_claimable(destination.working_folder, f"writing {path.name}")
    folder = next(parent for parent in path.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(f"Cannot write {path}: {folder} is not a writable folder.")


def check_claimable(folder: Any, purpose: str) -> None:
    if isinstance(folder, Path):
        is_taken = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
    else:
        is_taken = bool(folder.names())
    if is_taken and not (folder / FOLDER_MARK).exists():
        raise FileExistsError(
            f"{folder} is needed for {purpose}, but pca_dask did not write it. "
            "Move it, or choose another path."
        )


def check_apart(path: Path, other: str | os.PathLike[str], role: str) -> None:
    ours, theirs = comparable(path), comparable(other)
    if ours.is_relative_to(theirs) or theirs.is_relative_to(ours):
        relation = "is" if ours == theirs else "is inside" if theirs in ours.parents else "contains"
        shown = theirs if theirs.is_absolute() else without_secrets(os.fspath(other))
        raise StorageError(f"The output {path} {relation} {role} {shown}. Choose another path.")


def _metadata(folder: Any, name: str = "zarr.json") -> dict[str, Any]:
    try:
        metadata = json.loads((folder / name).read_bytes())
    except (OSError, ValueError):
        return {}
    return metadata if isinstance(metadata, dict) else {}


def _first_foreign_file(root: Path, members: list[str] | None) -> str | None:
    for folder, _, names in os.walk(root):
        for name in names:
            relative = (Path(folder) / name).relative_to(root).as_posix()
            member, _, rest = relative.partition("/")
            if not ARRAY_FILE.fullmatch(rest if member in (members or ()) else relative):
                return relative
    return None
