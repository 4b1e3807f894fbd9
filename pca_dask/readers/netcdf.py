"""NetCDF 3 and 4 files."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import psutil

from pca_dask.blocks import Array
from pca_dask.readers.byte_ranges import Bytes, File
from pca_dask.readers.extras import require
from pca_dask.readers.fields import as_field, axis_order
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.packing import packing_of
from pca_dask.readers.source import Region, Source
from pca_dask.readers.xarrays import (
    VariableSource,
    choose_variable,
    coordinates_of,
    described,
    dims_of,
)

_READING = threading.Lock()  # the library serves one thread, and no file may close under it
_KEPT_OPEN: dict[File, Any] = {}


class NetcdfSource(VariableSource):
    def __init__(self, file: File, name: str, variable: Any, manager: Any) -> None:
        self._file, self._name, self._manager, self.paths = file, name, manager, (file.path,)
        super().__init__(variable, block_copies=3)

    def region_reader(self) -> Callable[[Region], Array]:
        self._file.checked()
        read = super().region_reader()

        def read_checked(region: Region) -> Array:
            try:
                with _READING:
                    return read(region)
            except RuntimeError as error:
                raise self._file.damaged(error) from error

        return read_checked

    def release(self) -> None:
        """An open file keeps its chunk cache."""
        with _READING:
            _close(self._file, self._manager)

    def fingerprint(self) -> str:
        return self._file.stamp(self._name)


def open_netcdf(file: File, options: ReadOptions) -> Source:
    options.allow_only("key", "sample_dim", reason=f"{file.path} is a NetCDF file")
    with _READING:
        manager = _manager(file)
        try:
            groups = dict(_groups(file, manager))
            _check_length(file, groups[""])
            group, name = choose_variable(groups, options.key, file.path)
            variable, coords = group.variables[name], coordinates_of(group, name)
        finally:  # reading reopens it, so a source that is only planned holds no lock
            _close(file, manager)
    grid, dims = NetcdfSource(file, options.key or name, variable, manager), dims_of(variable)
    order = axis_order(dims, options)
    source = as_field(
        grid, packing_of(variable.dtype, _unwritten(variable) | variable.attrs), order
    )
    return described(source, tuple(dims[axis] for axis in order), coords)


def _manager(file: File) -> Any:
    """One handle on a file for all of our sources.

    netCDF-C crashes when a file with strings is opened, closed and opened again while another
    handle is on it. So beside a caller's own handle, ours on such a file stays open.
    """
    opener = require("netCDF4", "netcdf", "Reading NetCDF").Dataset
    backends = require("xarray.backends", "netcdf", "Reading NetCDF")
    manager = backends.CachingFileManager(opener, file.path, mode="r", manager_id=file.stamp())
    if file not in _KEPT_OPEN:
        manager.close()
        is_held = any(held.path == file.path for held in psutil.Process().open_files())
        if is_held and _has_strings(manager.acquire()):
            _KEPT_OPEN[file] = manager
    return manager


def _has_strings(group: Any) -> bool:
    own = any(variable.dtype is str for variable in group.variables.values())
    return own or any(map(_has_strings, group.groups.values()))


def _close(file: File, manager: Any) -> None:
    if file not in _KEPT_OPEN:
        manager.close()


def _groups(file: File, manager: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    import xarray

    try:
        store = xarray.backends.NetCDF4DataStore(manager, group=path or None, mode="r")
    except OSError as error:
        raise file.damaged(error) from error
    yield path, xarray.open_dataset(store, decode_cf=False, cache=False)
    for name in store.ds.groups:
        yield from _groups(file, manager, f"{path}/{name}")


def _unwritten(variable: Any) -> dict[str, Any]:
    """What the library fills with by default, unless that is a likely count or pixel."""
    import netCDF4

    code = variable.dtype.str[1:]
    is_gap = code in ("f4", "f8", "i2", "i4", "i8") and "_Unsigned" not in variable.attrs
    return {"_FillValue": netCDF4.default_fillvals[code]} if is_gap else {}


def _check_length(file: File, dataset: Any) -> None:
    """The library reads what a classic file has lost as zeros."""
    if Bytes(file).read(0, 3) == b"CDF" and _least_bytes(dataset) > file.size:
        raise file.damaged("it ends too soon")


def _least_bytes(dataset: Any) -> int:
    """Of the header, as the classic format lays it out, and of the values."""

    def padded(value: Any) -> int:
        size = len(value) if isinstance(value, str | bytes) else np.asarray(value).nbytes
        return -(-size // 4) * 4

    def attributes(found: Any) -> int:
        return sum(12 + padded(name) + padded(value) for name, value in found.attrs.items())

    variables = dataset.variables.items()
    header = 32 + attributes(dataset) + sum(8 + padded(dim) for dim in dataset.dims)
    return header + sum(
        28 + padded(n) + 4 * v.ndim + attributes(v) + v.nbytes for n, v in variables
    )
