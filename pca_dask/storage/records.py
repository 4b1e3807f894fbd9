"""One serialiser for models and summaries: dataclasses to JSON values and named arrays."""

import dataclasses
import hashlib
import json
import math
import types
import typing
from collections.abc import Callable
from typing import Any

import google_crc32c
import numpy as np

from pca_dask.blocks import Array


def flatten(record: Any, arrays: dict[str, Array], name: str = "") -> Any:
    """The record as JSON values. Its arrays go into `arrays`, and leave their names behind."""
    if dataclasses.is_dataclass(record):
        prefix = f"{name}." if name else ""
        return {
            field.name: flatten(getattr(record, field.name), arrays, prefix + field.name)
            for field in dataclasses.fields(record)
        }
    if isinstance(record, np.ndarray):
        arrays[name] = record
        return {"array": name}
    if isinstance(record, tuple | list):
        return [flatten(item, arrays, f"{name}.{i}") for i, item in enumerate(record)]
    if isinstance(record, np.generic):
        record = record.item()
    if isinstance(record, float) and not math.isfinite(record):
        return {"float": str(record)}  # JSON has no such numbers
    return record


def digest(record: Any) -> str:
    """A hash of every value in a record."""
    arrays: dict[str, Array] = {}
    hasher = hashlib.sha256(json.dumps(flatten(record, arrays), default=str).encode())
    for array in arrays.values():
        # A checksum is ten times faster than a hash, and there is no adversary to fool it.
        checksum = google_crc32c.value(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
        hasher.update(f"{array.shape}{array.dtype}{checksum}".encode())
    return hasher.hexdigest()


def rebuild(kind: Any, value: Any, read_array: Callable[[str], Array]) -> Any:
    """The inverse of `flatten`. Classes come from `kind`'s annotations, never from the file."""
    if isinstance(value, dict) and value.keys() == {"array"}:
        return read_array(value["array"])
    if isinstance(value, dict) and value.keys() == {"float"}:
        return float(value["float"])
    if typing.get_origin(kind) in (types.UnionType, typing.Union):
        kind = typing.get_args(kind)[0]
    if isinstance(value, list):
        item_kind = next(iter(typing.get_args(kind)), Any)
        return tuple(rebuild(item_kind, item, read_array) for item in value)
    if isinstance(value, dict) and isinstance(kind, type) and dataclasses.is_dataclass(kind):
        kinds = typing.get_type_hints(kind)
        return kind(**{key: rebuild(kinds[key], item, read_array) for key, item in value.items()})
    return value
