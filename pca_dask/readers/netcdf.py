"""NetCDF 3 and 4 files."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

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

_UNWRITTEN = 9.969209968386869e36  # what NetCDF fills floats with, unless told otherwise
_LEAST_HEADER_BYTES = 32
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
    unwritten = {"_FillValue": _UNWRITTEN} if variable.dtype.kind == "f" else {}
    order = axis_order(dims, options)
    source = as_field(grid, packing_of(variable.dtype, unwritten | variable.attrs), order)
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


def _check_length(file: File, dataset: Any) -> None:
    """The library reads what a classic file has lost as zeros."""
    sizes = (variable.nbytes + _LEAST_HEADER_BYTES for variable in dataset.variables.values())
    if Bytes(file).read(0, 3) == b"CDF" and sum(sizes) > file.size:
        raise file.damaged("it ends too soon")
