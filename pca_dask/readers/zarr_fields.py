"""What xarray adds to a Zarr array: packed values, named dimensions and coordinates."""

import base64
import importlib.util
import struct
from dataclasses import replace
from typing import Any

from pca_dask.readers.fields import as_field, axis_order
from pca_dask.readers.options import ReadOptions
from pca_dask.readers.packing import packing_of
from pca_dask.readers.source import Source
from pca_dask.readers.xarrays import coordinates_of, described
from pca_dask.readers.zarr_array import ZarrSource
from pca_dask.storage.marks import kind_of

NAMES_ATTRIBUTE = "feature_names"  # of an array that we wrote
_FORMAT_2_DIMS = "_ARRAY_DIMENSIONS"


def open_zarr_array(array: Any, options: ReadOptions, *, in_group: bool) -> Source:
    grid = ZarrSource(array, fill_absent=options.fill_absent)
    if kind_of(array.attrs) and NAMES_ATTRIBUTE in array.attrs:
        grid.features = replace(grid.features, names=tuple(array.attrs[NAMES_ATTRIBUTE]))
    packing = packing_of(array.dtype, _attributes(array))
    names = array.attrs.get(_FORMAT_2_DIMS) or getattr(array.metadata, "dimension_names", None)
    if not names or None in names:
        options.refuse("sample_dim", "the array's dimensions have no names")
        return as_field(grid, packing)
    order = axis_order(names, options)
    dims = tuple(names[axis] for axis in order)
    return described(as_field(grid, packing, order), dims, _coordinates(array) if in_group else {})


def _attributes(array: Any) -> dict[str, Any]:
    attributes = dict(array.attrs)
    fill = attributes.get("_FillValue")
    if _FORMAT_2_DIMS in attributes and array.metadata.zarr_format == 2 and fill is None:
        attributes["_FillValue"] = array.fill_value
    elif isinstance(fill, str) and len(fill) == 12 and fill.endswith("="):  # format 3's floats
        (attributes["_FillValue"],) = struct.unpack("<d", base64.b64decode(fill))
    return attributes


def _coordinates(array: Any) -> Any:
    """The values need no coordinates, so a group that xarray cannot open goes without."""
    if importlib.util.find_spec("xarray") is None:
        return {}
    import xarray

    group, _, name = array.path.rpartition("/")
    settings: Any = {"decode_cf": False, "chunks": None, "consolidated": False}
    try:
        return coordinates_of(xarray.open_zarr(array.store, group or None, **settings), name)
    except (KeyError, ValueError):
        return {}
