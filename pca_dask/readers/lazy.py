"""Show a source as a Dask array, in a way that lets the engine get the source back."""

import uuid
from typing import Any

import numpy as np
from dask.base import tokenize

from pca_dask.readers.source import Source

_ATTACHED = "_pca_dask"


class Indexable:
    """What Dask slices. Each slice is a fresh read, so a result is never a reused buffer."""

    def __init__(self, source: Source) -> None:
        self.source, self.dtype = source, source.layout.dtype
        self.shape = (source.layout.shape[0], *source.features.shape)
        self.ndim, self._token = len(self.shape), uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        """Query planning names an array by this, whatever name it is given."""
        return self._token

    def __getitem__(self, index: tuple[Any, ...]) -> Any:
        first, *rest = index if isinstance(index, tuple) else (index,)
        rows = range(self.shape[0])[first if isinstance(first, slice) else slice(first, None)]
        rows = rows if isinstance(first, slice) else rows[:1]
        low, high = (min(rows[0], rows[-1]), max(rows[0], rows[-1]) + 1) if rows else (0, 0)
        values = self.source.reader()(slice(low, high), slice(0, self.source.layout.n_features))
        if isinstance(values, np.ndarray):
            values = np.require(values, self.dtype, "W").reshape(high - low, *self.shape[1:])
        return values[(slice(None, None, rows.step) if isinstance(first, slice) else 0, *rest)]


def as_dask(source: Source, name: str, rows: int) -> Any:
    from scipy import sparse

    from pca_dask.readers.dask_roots import from_indexable

    indexable = Indexable(source)
    meta = np.empty((0,) * indexable.ndim, indexable.dtype)
    if source.layout.density is not None:
        meta = sparse.csr_array(meta)
    chunks = (rows, *indexable.shape[1:])
    # A new name each time: Dask would serve a persisted copy of a store that has since changed.
    return from_indexable(indexable, chunks, f"pca-dask-{name}-{uuid.uuid4().hex}", meta)


def attach(collection: Any, value: Any) -> Any:
    """Have a Dask collection carry what its graph cannot, for as long as it is unchanged."""
    vars(collection)[_ATTACHED] = tokenize(collection), value
    return collection


def attached(collection: Any) -> Any:
    token, value = vars(collection).get(_ATTACHED, (None, None))
    return value if token and token == tokenize(collection) else None
