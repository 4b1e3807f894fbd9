"""Turn whatever a user brings into a `Source`. A reader's library is imported only when needed."""

import os
import warnings
from typing import Any

from pca_dask.blocks import is_sparse
from pca_dask.errors import InputWarning
from pca_dask.readers.lazy import Indexable
from pca_dask.readers.memory import MemorySource
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.source import Source

_DEFAULTS = ReadOptions()


def open_source(data: Any, options: ReadOptions = _DEFAULTS) -> Source:
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike):
        from pca_dask.readers.zarr_store import open_zarr_path

        return open_zarr_path(os.fspath(data), options)
    library = type(data).__module__.partition(".")[0]
    if library == "zarr":
        from pca_dask.readers.zarr_store import open_zarr
        from pca_dask.storage.locations import open_node

        return open_zarr(data if hasattr(data, "attrs") else open_node(data), options)
    options.refuse("key", "the input is a single array")
    if hasattr(data, "__dask_graph__"):
        return _open_dask(data.to_dask_array() if hasattr(data, "to_dask_array") else data, options)
    if is_sparse(data):
        from pca_dask.readers.sparse import open_sparse

        return open_sparse(data)
    return MemorySource(data)


def open_noisily(data: Any, options: ReadOptions = _DEFAULTS) -> Source:
    """As `open_source`, and warn of what the reader had to say, once for each source."""
    source = open_source(data, options)
    for note in () if source.announced else source.notes:
        warnings.warn(note, InputWarning, stacklevel=4)
    source.announced = True
    return source


def _open_dask(array: Any, options: ReadOptions) -> Source:
    """An untouched `from_zarr` array, or one of ours, is read from where it came from."""
    from pca_dask.readers.dask_array import DaskSource, wrapped_arrays
    from pca_dask.storage.locations import location_of

    roots = wrapped_arrays(array)
    root = roots.get(array.name)
    if isinstance(root, Indexable):
        return root.source
    if array.name.startswith("from-zarr-") and getattr(root, "shape", None) == array.shape:
        return open_source(root, options)
    paths = [path for r in roots.values() if isinstance(r, Indexable) for path in r.source.paths]
    paths += [location_of(r) for r in roots.values() if hasattr(r, "store_path")]
    return DaskSource(array, tuple(paths))
