"""Labels that the command line names: a file of their own, or an array beside the input's."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import DataError
from pca_dask.storage.locations import is_url, local_path, open_node


@dataclass(frozen=True)
class MappedLabels:
    """Mapped afresh for each read, so that the pages do not stay resident."""

    path: Path
    shape: tuple[int, ...]

    def __getitem__(self, rows: slice) -> Array:
        return np.array(np.load(self.path, mmap_mode="r")[rows])


def stored_labels(name: str, inputs: tuple[str, ...]) -> Any:
    """A .npy file or Zarr array at that path, or else the input's neighbour of that name."""
    if is_url(name) or local_path(name).exists():
        return _open(name)
    if len(inputs) != 1 or is_url(inputs[0]):
        return None
    path = local_path(inputs[0])
    if path.suffix == ".npz" and zipfile.is_zipfile(path):
        with np.load(path) as archive:
            return archive.get(name)
    beside = (folder / name for folder in (path, path.parent))
    return next((_open(str(p)) for p in beside if p.is_dir() and any(p.glob("*za*"))), None)


def _open(location: str) -> Any:
    if not is_url(location) and location.endswith(".npy"):
        return MappedLabels(
            local_path(location), np.load(local_path(location), mmap_mode="r").shape
        )
    if (is_url(location) or local_path(location).is_dir()) and hasattr(
        node := open_node(location), "shape"
    ):
        return node
    raise DataError("A file of labels must be a .npy file or a Zarr array.")
