"""Object stores through fsspec. Passing errors are retried, and only "not found" means absent."""

import asyncio
import contextlib
import random
import re
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from zarr.abc.store import RangeByteRequest
from zarr.core.buffer import default_buffer_prototype
from zarr.core.sync import sync
from zarr.storage import FsspecStore

from pca_dask.errors import StorageError
from pca_dask.storage.locations import without_secrets

RETRY_SECONDS = (0.2, 1, 3, 9)  # on top of what the store's own client does
_SECRET_NAME = re.compile("secret|key|token|password|credential|auth|connection_string", re.I)
_defaults: ContextVar[dict[str, Any] | None] = ContextVar("storage options", default=None)


@contextlib.contextmanager
def default_options(options: dict[str, Any]) -> Iterator[None]:
    """The storage options of each URL that is opened without its own."""
    token = _defaults.set(options)
    try:
        yield
    finally:
        _defaults.reset(token)


class PatientStore(FsspecStore):
    @classmethod
    def at(cls, url: str, options: dict[str, Any] | None, *, read_only: bool) -> "PatientStore":
        return cls.from_url(url, _defaults.get() if options is None else options, read_only)  # type: ignore[no-any-return]

    async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
        request = partial(super().get, key, prototype or default_buffer_prototype(), byte_range)
        return await self._patiently("read", key, request)

    async def exists(self, key: str) -> bool:
        """By a read: over HTTP, fsspec's own test says no for every refusal and failure."""
        return await self.get(key, byte_range=RangeByteRequest(0, 1)) is not None

    async def set(self, key: str, value: Any, byte_range: Any = None) -> None:
        if hasattr(self.fs, "sync_fs"):  # SFTP, SMB and the like have real folders
            await self.fs._makedirs(f"{self.path}/{key}".rpartition("/")[0], exist_ok=True)
        await self._patiently("write", key, partial(super().set, key, value))

    async def delete(self, key: str) -> None:
        await self._patiently("delete", key, partial(super().delete, key))

    async def listing(self, prefix: str = "") -> dict[str, dict[str, Any]]:
        """What the store says now of each object under a prefix, by the rest of its name."""
        root = f"{self.path.rstrip('/')}/{prefix}".rstrip("/")

        async def find() -> Any:
            try:
                with contextlib.suppress(FileNotFoundError):
                    return await self.fs._find(root, detail=True)
                return {}
            finally:  # a remembered listing would go stale
                self.fs.invalidate_cache()

        self.fs.invalidate_cache()
        found = await self._patiently("list", prefix, find)
        return {
            name.removeprefix(root).lstrip("/"): details
            for name, details in found.items()
            if not name.endswith("/")  # the empty object that a console makes for a folder
        }

    async def _patiently(self, verb: str, key: str, request: Callable[[], Awaitable[Any]]) -> Any:
        for pause in (*RETRY_SECONDS, None):
            try:
                return await request()
            except Exception as error:
                if pause is None or not _may_pass(error):
                    failure = self._failure(verb, key, error)
                    break
            await asyncio.sleep(pause * random.uniform(0.5, 1.5))  # so that lanes fall out of step
        raise failure  # outside the handler: the original may quote a signed URL

    def _failure(self, verb: str, key: str, error: Exception) -> OSError:
        where = without_secrets(self.fs.unstrip_protocol(f"{self.path}/{key}".rstrip("/")))
        cause = re.sub(r"\w+://[^\s'\"]+", lambda url: without_secrets(url[0]), str(error))
        for secret in _secrets(self.fs.storage_options):
            cause = cause.replace(secret, "***")
        problem = f"Cannot {verb} {where} ({type(error).__name__}: {cause})."
        if _is_denial(error):
            return PermissionError(
                f"{problem} Check the credentials, in storage_options (--storage-option) or in "
                "the environment of this process and of every worker."
            )
        return StorageError(f"{problem} Check the address, and that the store is up.")


def _is_denial(error: Exception) -> bool:
    denied = isinstance(error, PermissionError) or getattr(error, "status", None) in (401, 403)
    return denied or "Credential" in type(error).__name__


def _may_pass(error: Exception) -> bool:
    """Each client library has classes of its own, so it is the lasting errors that are listed."""
    lasting = FileNotFoundError, ValueError, TypeError, ImportError, NotImplementedError
    status = getattr(error, "status", None)
    refused = isinstance(status, int) and 400 <= status < 500 and status not in (408, 429)
    return not (isinstance(error, lasting) or refused or _is_denial(error))


def _secrets(options: dict[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if isinstance(value, dict):
            yield from _secrets(value)
        elif isinstance(value, str) and len(value) > 3 and _SECRET_NAME.search(name):
            yield value


@dataclass(frozen=True)
class RemotePath:
    """The little of `pathlib.Path` that an object store can offer. It prints without secrets."""

    fs: Any = field(repr=False)
    key: str = field(repr=False)

    @classmethod
    def of(cls, location: Any, options: dict[str, Any] | None = None) -> "RemotePath":
        """From a URL, or from an fsspec mapper, which brings its own options."""
        if hasattr(location, "fs"):
            store = PatientStore.from_mapper(location)
        else:
            store = PatientStore.at(location, options, read_only=False)
        return cls(store.fs, store.path.rstrip("/"))

    def __fspath__(self) -> str:
        return without_secrets(self.fs.unstrip_protocol(self.key))

    __str__ = __repr__ = __fspath__

    def __truediv__(self, name: str) -> "RemotePath":
        return replace(self, key=f"{self.key}/{name}")

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    @property
    def parents(self) -> list["RemotePath"]:
        ends = [slash.start() for slash in re.finditer(r"(?<=[^:/])/", self.key)]
        return [replace(self, key=self.key[:end]) for end in reversed(ends)]

    def store(self) -> PatientStore:
        return PatientStore(self.fs, path=self.key)

    def names(self) -> list[str]:
        """Of the objects under it, at any depth. An object at the path itself has the name ""."""
        return sorted(sync(self.store().listing()))

    def exists(self) -> bool:
        return bool(sync(self._beside().exists(self.name)))

    def read_bytes(self) -> bytes:
        if (found := sync(self._beside().get(self.name))) is None:
            raise FileNotFoundError(f"{self} does not exist.")
        return bytes(found.to_bytes())

    def write_bytes(self, data: bytes) -> None:
        sync(self._beside().set(self.name, default_buffer_prototype().buffer.from_bytes(data)))

    def unlink(self, missing_ok: bool = True) -> None:
        sync(self._beside().delete(self.name))

    def remove(self, names: list[str]) -> None:
        async def delete(some: list[str]) -> None:
            await asyncio.gather(*map(self.store().delete, some))

        for start in range(0, len(names), 64):
            sync(delete(names[start : start + 64]))

    def _beside(self) -> PatientStore:
        return PatientStore(self.fs, path=self.key.rpartition("/")[0])
