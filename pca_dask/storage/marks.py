"""The attribute by which we know the stores that we wrote."""

from collections.abc import Mapping
from typing import Any

from pca_dask.version import __version__

MARK = "pca_dask"
FOLDER_MARK = "written-by-pca-dask"  # an empty file, in a working folder that is not a store


def mark(kind: str, **details: Any) -> dict[str, Any]:
    return {MARK: {"kind": kind, "written_by": __version__, **details}}


def kind_of(attributes: Any) -> str | None:
    found = attributes.get(MARK) if isinstance(attributes, Mapping) else None
    return found.get("kind") if isinstance(found, dict) else None
