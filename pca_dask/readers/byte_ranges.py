"""Read any range of a file's bytes, also where they are deflated, as in .npz and .gz files.

`gzip` and `zipfile` seek by inflating from the top, which makes reading in parts quadratic.
"""

import io
import weakref
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

from pca_dask.errors import StorageError

ReadInto: TypeAlias = Callable[[int, memoryview], int]  # fills from an offset; returns the count

_INPUT_BYTES, _OUTPUT_BYTES = 1 << 16, 1 << 20
_FIRST_SPACING, _MOST_SEEK_POINTS = 1 << 22, 64
INFLATING_BYTES = 2 * _OUTPUT_BYTES + 48_000 * _MOST_SEEK_POINTS


@dataclass(frozen=True)
class File:
    """A local file as it was when first opened, so that no job mixes two versions of it."""

    path: str
    size: int
    modified: int

    @classmethod
    def at(cls, path: str | Path) -> "File":
        status = Path(path).stat()
        return cls(str(path), status.st_size, status.st_mtime_ns)

    def checked(self) -> str:
        """The path, if it still leads to the same content."""
        try:
            now = File.at(self.path)
        except FileNotFoundError:
            raise StorageError(
                f"{self.path} cannot be found, though it was there when it was opened. Either it "
                "has gone, or this worker cannot see that path: put it where every worker can."
            ) from None
        # Two machines may round one file's time differently.
        if now.size != self.size or abs(now.modified - self.modified) >= _time_grain(self, now):
            raise StorageError(f"{self.path} has changed since it was opened. Open it again.")
        return self.path

    def stamp(self, *choices: object) -> str:
        return repr((self.size, self.modified, *choices))

    def damaged(self, why: object) -> StorageError:
        return StorageError(f"{self.path} is damaged ({why}). Copy or write it again.")


def _time_grain(*files: File) -> int:
    return 10**9 if any(file.modified % 10**9 == 0 for file in files) else 1000


class SeekPoints:
    """States of one inflation, shared by a process's readers so that none starts from the top."""

    def __init__(self) -> None:
        self._points: dict[int, _Position] = {}
        self._spacing = _FIRST_SPACING

    def __reduce__(self) -> tuple[Any, ...]:
        return SeekPoints, ()

    def clear(self) -> None:
        self._points = {}

    def before(self, offset: int) -> "_Position | None":
        points = [point for point in self._points.copy().values() if point.output <= offset]
        return max(points, key=lambda point: point.output, default=None)

    def offer(self, position: "_Position") -> None:
        if position.output // self._spacing not in self._points:
            self._points[position.output // self._spacing] = position.copy()
        if len(self._points) > _MOST_SEEK_POINTS:
            self._spacing *= 2
            self._points = {p.output // self._spacing: p for p in self._points.copy().values()}


@dataclass(frozen=True)
class Bytes:
    """The content of a file or of one member of an archive."""

    file: File
    start: int = 0
    packing: Literal["deflate", "gzip"] | None = None
    crc: int | None = None  # of deflated content; gzip carries its own
    points: SeekPoints = field(default_factory=SeekPoints, compare=False, repr=False)

    def reader(self) -> ReadInto:
        self.file.checked()
        return _Inflater(self) if self.packing else _Plain(self)

    def read(self, offset: int, count: int) -> bytearray:
        return read_range(self.reader(), offset, count)


def read_range(read: ReadInto, offset: int, count: int) -> bytearray:
    """Fewer bytes than asked for only at the end."""
    buffer = bytearray(count)
    with memoryview(buffer) as view:
        count = read(offset, view)
    del buffer[count:]
    return buffer


class _Plain:
    """Unbuffered, since a buffer costs each short read a second system call."""

    def __init__(self, content: Bytes) -> None:
        self._start, self._stream = content.start, io.FileIO(content.file.path)
        weakref.finalize(self, self._stream.close)

    def __call__(self, offset: int, out: memoryview) -> int:
        self._stream.seek(self._start + offset)
        done = 0
        while done < len(out) and (count := self._stream.readinto(out[done:])):
            done += count
        return done


@dataclass
class _Position:
    state: Any
    input: int = 0
    output: int = 0
    crc: int = 0

    def copy(self) -> "_Position":
        return replace(self, state=self.state.copy())


class _Inflater:
    def __init__(self, content: Bytes) -> None:
        self._content, self._raw = content, _Plain(content)
        self._at = _Position(self._fresh_state())

    def _fresh_state(self) -> Any:
        return zlib.decompressobj(31 if self._content.packing == "gzip" else -15)

    def __call__(self, offset: int, out: memoryview) -> int:
        point = self._content.points.before(offset)
        if self._at.output > offset or (point and point.output > self._at.output):
            self._at = point.copy() if point else _Position(self._fresh_state())
        while self._at.output < offset and self._inflate(offset - self._at.output):
            pass
        done = 0
        while done < len(out) and (piece := self._inflate(len(out) - done)):
            out[done : done + len(piece)] = piece
            done += len(piece)
        return done

    def _inflate(self, most: int) -> bytes:
        """The next bytes, or none at the end."""
        at, content, piece = self._at, self._content, b""
        while not piece:
            if at.state.eof and content.packing == "deflate":
                if at.crc != content.crc:
                    raise content.file.damaged("its checksum does not match")
                break
            data = read_range(self._raw, at.input, _INPUT_BYTES)
            if at.state.eof:  # a gzip file may be several, joined
                if not data.strip(b"\0"):
                    break
                at.state = self._fresh_state()
            try:
                piece = at.state.decompress(data, min(most, _OUTPUT_BYTES))
            except zlib.error as error:
                raise content.file.damaged(error) from None
            if not (data or piece or at.state.eof):
                raise content.file.damaged("it ends too soon")
            left = at.state.unused_data if at.state.eof else at.state.unconsumed_tail
            at.input += len(data) - len(left)
        at.output += len(piece)
        if content.crc is not None:
            at.crc = zlib.crc32(piece, at.crc)
        content.points.offer(at)
        return piece
