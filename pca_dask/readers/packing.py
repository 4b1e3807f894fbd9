"""Numbers packed by the CF conventions, as NetCDF and xarray's Zarr store them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pca_dask.blocks import Array
from pca_dask.kernels.tiles import Scratch


@dataclass(frozen=True)
class Packing:
    stored: np.dtype[Any]  # the file's type or, under _Unsigned, its twin
    gaps: tuple[Any, ...]  # in the file's type
    scale: float
    offset: float
    dtype: np.dtype[Any]

    def unpack(self, raw: Array, scratch: Scratch) -> Array:
        gaps = [found for gap in self.gaps if (found := raw == gap).any()]
        if not gaps and (self.scale, self.offset, raw.dtype) == (1, 0, self.dtype):
            return raw
        values, stored = scratch.shaped(*raw.shape), self.stored.newbyteorder(raw.dtype.byteorder)
        np.multiply(raw.view(stored), self.scale, out=values, dtype=self.dtype)
        if self.offset:
            values += self.offset
        for found in gaps:
            np.copyto(values, np.nan, where=found)
        return values


def packing_of(dtype: np.dtype[Any], attributes: Mapping[str, Any]) -> Packing | None:
    """None if the stored numbers are the values."""
    if dtype.kind not in "iuf":
        return None
    given = [attributes.get(name) for name in ("_FillValue", "missing_value")]
    marks = [mark for found in given if found is not None for mark in np.ravel(found)]
    with np.errstate(all="ignore"):
        gaps = tuple(np.unique([np.array(m).astype(dtype) for m in marks if _is_mark(m, dtype)]))
    scale, offset = (
        float(np.ravel(attributes.get(name, default))[0])
        for name, default in (("scale_factor", 1), ("add_offset", 0))
    )
    kind = {"true": "u", "false": "i"}.get(str(attributes.get("_Unsigned")).lower())
    stored = np.dtype(f"{kind}{dtype.itemsize}") if kind and dtype.kind != "f" else dtype
    is_scaled = (scale, offset) != (1, 0)
    if not gaps and not is_scaled and stored.kind == dtype.kind:
        return None
    # float32 would round a small step away beside a large offset.
    unpacked = np.dtype(np.float64) if is_scaled else np.result_type(stored, np.float32)
    return Packing(stored, gaps, scale, offset, unpacked)


def _is_mark(mark: Any, dtype: np.dtype[Any]) -> bool:
    """Whether a stored number could equal it. NaN needs no decoding."""
    try:
        number = float(mark)
    except ValueError:
        return False
    if dtype.kind == "f":
        return not np.isnan(number)
    return number.is_integer() and -(2 ** (8 * dtype.itemsize - 1)) <= number <= 256**dtype.itemsize
