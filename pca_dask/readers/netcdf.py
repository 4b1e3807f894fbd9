"""NetCDF 3 and 4 files."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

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


class NetcdfSource(VariableSource):
    def __init__(self, file: File, name: str, variable: Any, close: Callable[[], None]) -> None:
        self._file, self._name, self._close, self.paths = file, name, close, (file.path,)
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
            self._close()

    def fingerprint(self) -> str:
        return self._file.stamp(self._name)


def open_netcdf(file: File, options: ReadOptions) -> Source:
    options.allow_only("key", "sample_dim", reason=f"{file.path} is a NetCDF file")
    require("netCDF4", "netcdf", "Reading NetCDF")
    xarray = require("xarray", "netcdf", "Reading NetCDF")
    try:
        root = xarray.backends.NetCDF4DataStore.open(file.path)
    except OSError as error:
        raise file.damaged(error) from error
    with root:  # reading reopens it, so a source that is only planned holds no lock
        groups = {
            path: xarray.open_dataset(store, decode_cf=False, cache=False)
            for path, store in _stores(root)
        }
        _check_length(file, groups[""])
        group, name = choose_variable(groups, options.key, file.path)
        variable, coords = group.variables[name], coordinates_of(group, name)
    grid, dims = NetcdfSource(file, options.key or name, variable, root.close), dims_of(variable)
    unwritten = {"_FillValue": _UNWRITTEN} if variable.dtype.kind == "f" else {}
    order = axis_order(dims, options)
    source = as_field(grid, packing_of(variable.dtype, unwritten | variable.attrs), order)
    return described(source, tuple(dims[axis] for axis in order), coords)


def _stores(store: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Every group's, all on one open file."""
    yield path, store
    for name in store.ds.groups:
        child = type(store)(store._manager, group=f"{path}/{name}", mode="r")
        yield from _stores(child, f"{path}/{name}")


def _check_length(file: File, dataset: Any) -> None:
    """The library reads what a classic file has lost as zeros."""
    sizes = (variable.nbytes + _LEAST_HEADER_BYTES for variable in dataset.variables.values())
    if Bytes(file).read(0, 3) == b"CDF" and sum(sizes) > file.size:
        raise file.damaged("it ends too soon")
