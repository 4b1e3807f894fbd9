"""AnnData: its objects, and the names that its HDF5 and Zarr layouts keep beside a matrix."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.readers.members import choose_member
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import Source


def is_annotated(group: Any) -> bool:
    return str(group.attrs.get("encoding-type")) == "anndata" or all(
        name in group for name in ("X", "obs", "var")
    )


def full_key(key: str | None, has: Callable[[str], bool]) -> str | None:
    """`X` by default, and a layer by its bare name too."""
    key = {None: "X", "raw": "raw/X", "raw.X": "raw/X"}.get(key, key or "").strip("/")
    return next((name for name in (key, f"layers/{key}") if has(name)), None)


def _var_frame(key: str) -> str | None:
    """Where the names of a matrix's columns are."""
    return "var" if key == "X" or key.startswith("layers/") else {"raw/X": "raw/var"}.get(key)


def _has_obs_rows(key: str) -> bool:
    return bool(_var_frame(key)) or key.startswith(("obsm/", "obsp/"))


class StoredIndex:
    """The index of a stored data frame, read only in the parts that are asked for."""

    def __init__(self, open_root: Callable[[], Any], frame: str) -> None:
        self._open_root, self._frame = open_root, frame

    def __getitem__(self, rows: slice) -> Array:
        frame = self._open_root()[self._frame]
        node = frame[frame.attrs["_index"]]
        if hasattr(node, "shape"):
            return _texts(node, rows)
        if "codes" in node:
            return _texts(node["categories"], slice(None))[node["codes"][rows]]
        return _texts(node["values"], rows)


def _texts(node: Any, rows: slice) -> Array:
    is_encoded = hasattr(node, "asstr") and node.dtype.kind in "OS"
    return np.asarray((node.asstr("utf-8") if is_encoded else node)[rows]).astype(object)


def annotate(source: Source, open_root: Callable[[], Any], key: str) -> None:
    root, var = open_root(), _var_frame(key)
    if var and var in root and "_index" in root[var].attrs:
        names = tuple(map(str, StoredIndex(open_root, var)[:]))
        source.features = replace(source.features, names=names)
    if _has_obs_rows(key) and "obs" in root and "_index" in root["obs"].attrs:
        source.row_labels = {"obs_names": StoredIndex(open_root, "obs")}


def open_anndata(data: Any, options: ReadOptions, open_matrix: Callable[[Any], Source]) -> Source:
    """An AnnData object, in memory or backed, or the stored sparse matrix of a backed one."""
    if hasattr(data, "group"):
        options.allow_only(reason="the input is a single matrix")
        return open_matrix(data.group)
    options.allow_only("key", reason="the input is an AnnData object")
    matrices = _matrices(data)
    key = full_key(options.key, matrices.__contains__) or choose_member(
        {name: get().shape for name, get in matrices.items()}, options.key, "The AnnData"
    )
    matrix = matrices[key]()
    source = copy.copy(
        open_matrix(np.asarray(matrix) if isinstance(matrix, np.ndarray) else matrix)
    )
    if frame := _var_frame(key):
        names = (data if frame == "var" else data.raw).var_names
        source.features = replace(source.features, names=tuple(map(str, names)))
    source.row_labels = {"obs_names": data.obs_names} if hasattr(data, "obs_names") else {}
    return source


def _matrices(data: Any) -> dict[str, Callable[[], Any]]:
    """Not fetched yet, since a view copies whichever matrix is asked for."""
    found: dict[str, Callable[[], Any]] = {}
    if getattr(data, "isbacked", False) or (matrix := data.X) is not None:
        found["X"] = (lambda: data.X) if getattr(data, "isbacked", False) else lambda: matrix
    if getattr(data, "raw", None) is not None:
        found["raw/X"] = lambda: data.raw.X
    for slot in ("layers", "obsm"):
        members = getattr(data, slot, {})
        found |= {f"{slot}/{n}": partial(members.__getitem__, n) for n in members if n is not None}
    return found
