"""xarray's objects, and the dimensions and coordinates that they lend to a source."""

import copy
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.features import Coordinate
from pca_dask.readers.fields import as_field, axis_order
from pca_dask.readers.members import auxiliaries, choose_member
from pca_dask.readers.memory import MemorySource
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.packing import packing_of
from pca_dask.readers.source import GridSource, Region, Source, check_matrix
from pca_dask.storage.locations import is_url

_CHUNK_CACHE_BYTES = 1 << 26  # the most that the NetCDF library keeps of one variable


class VariableSource(GridSource):
    """An xarray variable that reads from its file when it is sliced."""

    def __init__(self, variable: Any, block_copies: float) -> None:
        check_matrix(variable.shape, variable.dtype)
        self._variable, encoding = variable, variable.encoding
        preferred = encoding.get("preferred_chunks") or {}
        chunks = tuple(
            max(min(int(np.max(preferred.get(dim, size if axis else 1))), size), 1)
            for axis, (dim, size) in enumerate(variable.sizes.items())
        )
        held = _CHUNK_CACHE_BYTES + 3 * math.prod(chunks) * variable.dtype.itemsize
        super().__init__(
            variable.shape,
            variable.dtype,
            chunks,
            block_copies=block_copies,
            fixed_bytes=min(held, 3 * variable.nbytes) if preferred else 0,
            read_rate=2e8 if encoding.get("zlib") else 1e9,
        )

    def region_reader(self) -> Callable[[Region], Array]:
        return lambda region: self._variable[region].values


def choose_variable(groups: dict[str, Any], key: str | None, where: str) -> tuple[Any, Any]:
    """A Dataset of those given by their paths, and the name of a variable in it."""
    places = {
        f"{path}/{name}".lstrip("/"): (group, name)
        for path, group in groups.items()
        for name in group.variables
    }
    variables = {found: group.variables[name] for found, (group, name) in places.items()}
    shapes = {n: v.shape for n, v in variables.items() if v.dtype.kind in "biuf" or n == key}
    aside = auxiliaries({name: v.encoding | v.attrs for name, v in variables.items()})
    aside |= {found for found, (group, name) in places.items() if name in group.coords}
    return places[choose_member(shapes, key, where, aside)]


def chosen_array(data: Any, options: ReadOptions) -> Any:
    """The DataArray that the options pick from a Dataset or DataArray, with its samples first."""
    options.allow_only("key", "sample_dim", reason="the input is an xarray object")
    if hasattr(data, "data_vars"):
        data = data[choose_variable({"": data}, options.key, "The Dataset")[1]]
    else:
        options.refuse("key", "the input is a single array")
    check_matrix(data.shape, data.dtype)
    return data.transpose(*(data.dims[i] for i in axis_order(dims_of(data), options)))


def open_xarray(data: Any, options: ReadOptions, open_dask: Callable[[Any], Source]) -> Source:
    array = chosen_array(data, options)
    # Attributes such as scale_factor are still there only if xarray was told not to decode.
    packing = packing_of(array.dtype, array.attrs)
    source: Source
    if array.chunks is not None:
        source = copy.copy(open_dask(_decoded(array).data if packing else array.data))
    elif getattr(array.variable, "_in_memory", True):
        source = as_field(MemorySource(array.data), packing)
    else:
        source = as_field(VariableSource(array.variable, block_copies=4), packing)
    origin = array.encoding.get("source")
    source.paths += (origin,) if isinstance(origin, str) and not is_url(origin) else ()
    return described(source, dims_of(array), array.coords)


def _decoded(array: Any) -> Any:
    import xarray

    return xarray.decode_cf(array.to_dataset(name="values"), decode_times=False)["values"]


def dims_of(array: Any) -> tuple[str, ...]:
    return tuple(map(str, array.dims))


def described(source: Source, dims: tuple[str, ...], coords: Any) -> Source:
    """Give a source the dimensions and coordinates of its field. `dims` has the samples first."""
    over_features = tuple(
        Coordinate.of(str(name), dims_of(found), found.values, found.attrs)
        for name, found in coords.items()
        if found.dims and set(dims_of(found)) <= set(dims[1:])
    )
    axis = next((c for c in over_features if (c.name,) == dims[1:] == c.dims), None)
    source.features = replace(
        source.features,
        names=axis.texts if axis and axis.texts else source.features.names,
        dims=dims[1:],
        coordinates=over_features,
    )
    source.remarks += (f"Samples run along {dims[0]!r}; --sample-dim names another dimension.",)
    if labels := {str(n): c.values for n, c in coords.items() if dims_of(c) == dims[:1]}:
        source.row_labels = labels
    return source


def coordinates_of(raw: Any, name: str) -> Any:
    """A variable's coordinates, from a Dataset that was opened without decoding."""
    import xarray

    wanted = {*raw[name].dims, *str(raw[name].attrs.get("coordinates", "")).split()}
    found = xarray.Dataset(coords={n: raw.variables[n] for n in raw.variables if n in wanted})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of how times are represented, which no fit depends on
        try:
            return xarray.decode_cf(found, decode_timedelta=False).compute().coords
        except (ValueError, OverflowError, ImportError):  # such as "months since": keep numbers
            return xarray.decode_cf(found, decode_times=False).compute().coords
