"""Decide, before any work is done, whether output may go to a path."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pca_dask.errors import StorageError
from pca_dask.storage.locations import is_url, local_path
from pca_dask.storage.marks import FOLDER_MARK, MARK, kind_of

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


def check_destination(
    location: str | os.PathLike[str], kind: str, *, overwrite: bool, inputs: Iterable[str] = ()
) -> Destination:
    if is_url(os.fspath(location)):
        raise StorageError("Output must go to a local path, not to a URL.")
    path = local_path(location)
    for other in inputs:
        check_apart(path, other, "the input")
    for parent in path.parents:
        metadata = _metadata(parent)
        holds_array = metadata.get("node_type") == "array" or (parent / ".zarray").exists()
        if holds_array or kind_of(metadata.get("attributes", {})):
            raise StorageError(f"{path} is inside the Zarr store {parent}. Choose another path.")
    destination = Destination(path, kind, overwrite)
    destination.check_existing()
    check_claimable(destination.working_folder, f"writing {path.name}")
    folder = next(parent for parent in path.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(f"Cannot write {path}: {folder} is not a writable folder.")
    return destination


def check_claimable(folder: Path, purpose: str) -> None:
    is_file = folder.exists() and not folder.is_dir()
    if is_file or (any(folder.glob("*")) and not (folder / FOLDER_MARK).exists()):
        raise FileExistsError(
            f"{folder} is needed for {purpose}, but pca_dask did not write it. "
            "Move it, or choose another path."
        )


def check_apart(path: Path, other: str | os.PathLike[str], role: str) -> None:
    if is_url(os.fspath(other)):
        return
    other = local_path(other)
    if path.is_relative_to(other) or other.is_relative_to(path):
        relation = "is" if path == other else "is inside" if other in path.parents else "contains"
        raise StorageError(f"The output {path} {relation} {role} {other}. Choose another path.")


def _metadata(folder: Path) -> dict[str, Any]:
    try:
        metadata = json.loads((folder / "zarr.json").read_bytes())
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
