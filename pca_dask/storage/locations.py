"""Paths and URLs, and opening what is at one without creating anything."""

import os
import re
from pathlib import Path
from typing import Any

from pca_dask.errors import StorageError


def is_url(location: str) -> bool:
    return "://" in location and not location.startswith("file://")


def local_path(location: str | os.PathLike[str]) -> Path:
    """Absolute and free of links, so that two names for one place compare equal."""
    return Path(os.fspath(location).removeprefix("file://")).expanduser().resolve()


def without_secrets(location: str) -> str:
    """A URL can carry a password before its host and a token in its query."""
    if not is_url(location):
        return location
    return re.sub(r"(?<=://)[^/@]*@", "", location.partition("?")[0])


def local_folder(node: Any) -> str | None:
    """The folder of a Zarr array or group, if it is read straight from this machine's files."""
    from zarr.storage import LocalStore

    store = node.store
    protocols = getattr(getattr(store, "fs", None), "protocol", ())
    return location_of(node) if type(store) is LocalStore or "local" in protocols else None


def location_of(node: Any) -> str:
    store = node.store
    if hasattr(store, "fs"):
        is_local = "local" in store.fs.protocol
        root = str(local_path(store.path)) if is_local else store.fs.unstrip_protocol(store.path)
        return without_secrets(f"{root}/{node.path}".rstrip("/"))
    if hasattr(store, "root"):
        return str(local_path(store.root / node.path))
    if isinstance(getattr(store, "path", None), Path):  # a zip file
        return str(local_path(store.path))
    return str(node.store_path)


def open_node(location: Any, storage_options: dict[str, Any] | None = None) -> Any:
    """The Zarr array or group at a path, at a URL or in a store, read-only."""
    import zarr

    store, shown = location, str(location)
    if isinstance(location, str) and is_url(location):
        shown = without_secrets(location)
    elif isinstance(location, str):
        store = local_path(location)
        if not store.exists():
            raise FileNotFoundError(f"{location} does not exist. Check the path.")
        if store.suffix == ".zip" and store.is_file():
            store = zarr.storage.ZipStore(store, mode="r")
    try:
        return zarr.open(store, mode="r", storage_options=storage_options)
    except (FileNotFoundError, NotADirectoryError):
        raise StorageError(
            f"{shown} is not a Zarr store, or its writing never finished: it has no zarr.json, "
            ".zarray or .zgroup."
        ) from None
    except (ValueError, KeyError) as error:
        raise StorageError(f"The Zarr metadata of {shown} cannot be read: {error}") from error
