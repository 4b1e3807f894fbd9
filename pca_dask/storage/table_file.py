"""Where a Parquet or CSV file may go, and putting it there whole or not at all."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pca_dask.features import SCORE_PREFIX
from pca_dask.storage.destination import Destination, check_apart, check_destination
from pca_dask.storage.locations import is_url, local_path
from pca_dask.storage.marks import MARK
from pca_dask.storage.staging import claimed, flush

SEPARATORS = {".csv": ",", ".tsv": "\t"}
SUFFIXES = (".parquet", ".pq", *SEPARATORS)
_SCORES_HEADER = re.compile(rf'(".*[,\t])?"{SCORE_PREFIX}0"([,\t]"{SCORE_PREFIX}\d+")*\n'.encode())


@dataclass(frozen=True)
class TableDestination(Destination):
    suffix: str = ".parquet"  # as typed, whatever a link points to

    def check_existing(self) -> None:
        if not self.path.exists():
            return
        if not self.path.is_file() or not self._is_ours():
            raise FileExistsError(
                f"{self.path} exists and is not known to be pca_dask's, so it is never "
                "overwritten. Choose another path, or remove it yourself."
            )
        if not self.overwrite:
            raise FileExistsError(
                f"{self.path} already exists. Pass overwrite=True (--overwrite) to replace it."
            )

    def _is_ours(self) -> bool:
        """Text has no room for a mark, so only scores are known, by their header."""
        if self.suffix in SEPARATORS:
            with self.path.open("rb") as stream:
                return _SCORES_HEADER.fullmatch(stream.readline(1 << 20)) is not None
        from pyarrow import ArrowInvalid, OSFile, parquet

        try:
            with OSFile(str(self.path)) as stream:
                return MARK.encode() in (parquet.read_metadata(stream).metadata or {})
        except ArrowInvalid:
            return False


def is_table_path(location: str | os.PathLike[str]) -> bool:
    return Path(location).suffix.lower() in SUFFIXES


def check_table_path(
    location: str | os.PathLike[str], *, overwrite: bool, inputs: Iterable[str] = ()
) -> TableDestination:
    if not is_table_path(location):
        raise ValueError(f"{location} must end in one of {', '.join(SUFFIXES)}.")
    if is_url(os.fspath(location)):
        raise ValueError("A table must go to a local path, not to a URL. Write Zarr there instead.")
    path = local_path(location)
    if not path.exists():
        check_destination(location, "table", overwrite=overwrite, inputs=inputs)
    for other in inputs:
        check_apart(path, other, "the input")
    destination = TableDestination(path, "table", overwrite, suffix=Path(location).suffix.lower())
    destination.check_existing()
    return destination


@contextlib.contextmanager
def staged_file(destination: TableDestination) -> Iterator[Path]:
    """Yield a path to write at. It replaces the destination only if the body finishes."""
    target = destination.path
    work = target.with_name(target.name + ".partial")
    with claimed(work, f"writing {target.name}"):
        try:
            yield work / "draft"
            flush(work / "draft")
            destination.check_existing()
            (work / "draft").replace(target)
        finally:
            (work / "draft").unlink(missing_ok=True)
