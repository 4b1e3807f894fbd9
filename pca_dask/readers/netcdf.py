"""NetCDF 3 and 4 files."""

from collections.abc import Callable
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
_AS_STORED = dict.fromkeys(  # `open_groups` does not act on decode_cf=False
    ("mask_and_scale", "decode_times", "decode_timedelta", "decode_coords"), False
)


class NetcdfSource(VariableSource):
    def __init__(self, file: File, name: str, variable: Any) -> None:
        self._file, self._name, self.paths = file, name, (file.path,)
        super().__init__(variable, block_copies=3)

    def region_reader(self) -> Callable[[Region], Array]:
        self._file.checked()
        read = super().region_reader()

        def read_checked(region: Region) -> Array:
            try:
                return read(region)
            except RuntimeError as error:
                raise self._file.damaged(error) from error

        return read_checked

    def fingerprint(self) -> str:
        return self._file.stamp(self._name)


def open_netcdf(file: File, options: ReadOptions) -> Source:
    options.allow_only("key", "sample_dim", reason=f"{file.path} is a NetCDF file")
    groups = _groups(file)
    try:
        group, name = choose_variable(groups, options.key, file.path)
        variable, coords = group.variables[name], coordinates_of(group, name)
    finally:  # reading reopens it, so a source that is only planned holds no lock
        for opened in groups.values():
            opened.close()
    grid, dims = NetcdfSource(file, options.key or name, variable), dims_of(variable)
    unwritten = {"_FillValue": _UNWRITTEN} if variable.dtype.kind == "f" else {}
    order = axis_order(dims, options)
    source = as_field(grid, packing_of(variable.dtype, unwritten | variable.attrs), order)
    return described(source, tuple(dims[axis] for axis in order), coords)


def _groups(file: File) -> dict[str, Any]:
    require("netCDF4", "netcdf", "Reading NetCDF")
    xarray = require("xarray", "netcdf", "Reading NetCDF")
    try:
        groups = xarray.open_groups(file.path, engine="netcdf4", cache=False, **_AS_STORED)
    except OSError as error:
        raise file.damaged(error) from error
    # The library reads what a classic file has lost as zeros.
    sizes = (v.nbytes + _LEAST_HEADER_BYTES for v in groups["/"].variables.values())
    if Bytes(file).read(0, 3) == b"CDF" and sum(sizes) > file.size:
        raise file.damaged("it ends too soon")
    return dict(groups)
