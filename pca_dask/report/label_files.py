"""Labels that the command line names: a file of their own, or a part of the input's file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.errors import DataError
from pca_dask.storage.locations import is_url, local_path, open_node


@dataclass(frozen=True)
class _Mapped:
    """Mapped afresh for each read, so that the pages do not stay resident."""

    path: Path
    shape: tuple[int, ...]

    def __getitem__(self, rows: slice) -> Array:
        return np.array(np.load(self.path, mmap_mode="r")[rows])


def is_file(name: str) -> bool:
    return is_url(name) or local_path(name).exists()


def open_file(location: str) -> Any:
    path = None if is_url(location) else local_path(location)
    if path is not None and path.suffix == ".npy":
        return _Mapped(path, np.load(path, mmap_mode="r").shape)
    if (path is None or path.is_dir()) and hasattr(node := open_node(location), "shape"):
        return node
    raise DataError("A file of labels must be a .npy file or a Zarr array.")


def open_member(name: str, inputs: tuple[str, ...]) -> Any:
    """The array or AnnData `obs` column of that name beside the input's matrix, or None."""
    if len(inputs) != 1 or is_url(inputs[0]):
        return None
    path = local_path(inputs[0])
    if path.suffix == ".npz":
        with np.load(path) as archive:
            return archive.get(name)
    if path.suffix in (".h5ad", ".h5", ".hdf5"):
        import h5py

        with h5py.File(path, "r") as root:
            found = _member(root, name)
            return found[:] if isinstance(found, h5py.Dataset) else found
    groups = (folder for folder in (path, path.parent) if _is_zarr(folder))
    roots = (root for root in map(open_node, map(str, groups)) if not hasattr(root, "shape"))
    return next((found for root in roots if (found := _member(root, name)) is not None), None)


def _is_zarr(folder: Path) -> bool:
    return (folder / "zarr.json").exists() or (folder / ".zgroup").exists()


def _member(root: Any, name: str) -> Any:
    if name in root and hasattr(root[name], "shape"):
        return root[name]
    if f"obs/{name}" not in root:
        return None
    from anndata.io import read_elem

    return read_elem(root[f"obs/{name}"])
