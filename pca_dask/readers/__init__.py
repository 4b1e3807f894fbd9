"""Turn whatever a user brings into a `Source`. A reader's library is imported only when needed."""

import os
import warnings
from typing import Any

from pca_dask.blocks import is_sparse
from pca_dask.errors import InputWarning
from pca_dask.readers.lazy import Indexable, attached
from pca_dask.readers.memory import MemorySource
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import Source

_DEFAULTS = ReadOptions()


def open_source(data: Any, options: ReadOptions = _DEFAULTS) -> Source:
    if isinstance(data, Source):
        return data
    locations = data if isinstance(data, list | tuple) else [data]
    if locations and all(isinstance(location, str | os.PathLike) for location in locations):
        from pca_dask.readers.paths import open_paths

        return open_paths(locations, options)
    return _open_labelled(data, options) or _open_array(data, options)


def open_noisily(data: Any, options: ReadOptions = _DEFAULTS) -> Source:
    """As `open_source`, and warn of what the reader had to say, once for each source."""
    source = open_source(data, options)
    for note in () if source.announced else source.notes:
        warnings.warn(note, InputWarning, stacklevel=4)
    source.announced = True
    return source


def comes_from(data: Any, library: str) -> bool:
    """Whether it is one of that library's objects, told without importing the library."""
    return any(kind.__module__.partition(".")[0] == library for kind in type(data).__mro__)


def _open_labelled(data: Any, options: ReadOptions) -> Source | None:
    """The objects that know more than their numbers: members, names, packing."""
    if comes_from(data, "zarr"):
        from pca_dask.readers.zarr_store import open_zarr
        from pca_dask.storage.locations import open_node

        return open_zarr(data if hasattr(data, "attrs") else open_node(data), options)
    if comes_from(data, "h5py"):
        from pca_dask.readers.hdf5 import open_h5py

        return open_h5py(data, options)
    if comes_from(data, "xarray") and hasattr(data, "coords"):
        from pca_dask.readers.xarrays import open_xarray

        return open_xarray(data, options, open_source)
    if comes_from(data, "anndata") and (hasattr(data, "var_names") or hasattr(data, "group")):
        from pca_dask.readers.annotated import open_anndata

        return open_anndata(data, options, open_source)
    if hasattr(data, "iloc") and hasattr(data, "npartitions"):
        from pca_dask.readers.dask_frames import open_dask_frame

        return open_dask_frame(data, options)
    if hasattr(data, "columns") and hasattr(data, "iloc"):
        from pca_dask.readers.frames import open_frame

        return open_frame(data, options)
    if hasattr(data, "columns") and hasattr(data, "__arrow_c_stream__"):
        from pca_dask.readers.arrow import open_arrow

        return open_arrow(data, options)
    return None


def _open_array(data: Any, options: ReadOptions) -> Source:
    if hasattr(data, "__dask_graph__"):
        return _open_dask(data.to_dask_array() if hasattr(data, "to_dask_array") else data, options)
    options.allow_only(reason="the input is a single array")
    if is_sparse(data):
        from pca_dask.readers.sparse import open_sparse

        return open_sparse(data)
    return MemorySource(data)


def _open_dask(array: Any, options: ReadOptions) -> Source:
    """An untouched `from_zarr` array, or one of ours, is read from where it came from."""
    from pca_dask.readers.dask_array import DaskSource
    from pca_dask.readers.dask_roots import wrapped_arrays
    from pca_dask.storage.locations import location_of

    options.allow_only("fill_absent", reason="the input is a single array")
    roots = wrapped_arrays(array)
    root = roots.get(array.name)
    if isinstance(root, Indexable):
        return root.source
    if array.name.startswith("from-zarr-") and getattr(root, "shape", None) == array.shape:
        from pca_dask.readers.zarr_array import ZarrSource

        stored = ZarrSource(root, fill_absent=options.fill_absent)  # undecoded, as Dask has it
        if stored.shape == array.shape:  # rows that were appended since are not the array's
            return stored
    paths = [path for r in roots.values() if isinstance(r, Indexable) for path in r.source.paths]
    paths += [location_of(r) for r in roots.values() if hasattr(r, "store_path")]
    source = DaskSource(array, tuple(paths))
    source.parts = attached(array)
    return source
