"""Tell Dask how large our records are. It would take each for 48 bytes, and move it freely."""

import dataclasses
from functools import cache
from typing import Any, TypeVar

from dask.sizeof import sizeof

Value = TypeVar("Value")


def sized(value: Value) -> Value:
    """The same value. Its class, or its items', is from now on measured by its fields."""
    for item in value[:1] if isinstance(value, list | tuple) else [value]:
        if dataclasses.is_dataclass(item):
            kind: Any = type(item)
            _register(kind)
    return value


@cache
def _register(kind: Any) -> None:
    sizeof.register(kind, _bytes_of_fields)


def _bytes_of_fields(record: Any) -> int:
    return sum(sizeof(sized(getattr(record, field.name))) for field in dataclasses.fields(record))
