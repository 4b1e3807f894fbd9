"""Paths and URLs, and opening what is at one without creating anything."""

import os
import re
from pathlib import Path, PurePath, PurePosixPath
from typing import Any

from pca_dask.errors import StorageError

_SAME_SCHEMES = {"s3a": "s3", "gcs": "gs", "az": "abfs", "abfss": "abfs"}


def is_url(location: str) -> bool:
    return "://" in location and not location.startswith("file://")


def local_path(location: str | os.PathLike[str]) -> Path:
    """Absolute and free of links, so that two names for one place compare equal."""
    return Path(os.fspath(location).removeprefix("file://")).expanduser().resolve()


def place(location: Any, storage_options: dict[str, Any] | None = None) -> Any:
    """A `Path`, or a `RemotePath` for a URL or an fsspec mapper."""
    if isinstance(location, str | os.PathLike) and not is_url(os.fspath(location)):
        if storage_options:
            raise ValueError(f"storage_options does not apply here: {location} is a local path.")
        return local_path(location)
    from pca_dask.storage.remote import RemotePath

    return RemotePath.of(location, storage_options)


def comparable(location: str | os.PathLike[str]) -> PurePath:
    """A form in which two names for one place are equal, and a part is relative to its whole."""
    if not is_url(url := os.fspath(location)):
        return local_path(location)
    scheme, _, rest = without_secrets(url.rpartition("::")[2]).partition("://")
    if scheme in ("file", "local"):
        return local_path(rest)
    return PurePosixPath(f"{_SAME_SCHEMES.get(scheme, scheme)}:/{rest}")


def without_secrets(location: str) -> str:
    """A URL can carry a password before its host and a token in its query."""
    if not is_url(location):
        return location
    return re.sub(r"(?<=://)[^/]*@", "", location.partition("?")[0])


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
        from pca_dask.storage.remote import PatientStore

        store = PatientStore.at(location, storage_options, read_only=True)
        shown, storage_options = without_secrets(location), None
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
    except (ValueError, KeyError, AttributeError, TypeError) as error:
        raise StorageError(f"The Zarr metadata of {shown} cannot be read: {error}") from error
