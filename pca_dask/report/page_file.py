"""Where a page may go, and writing it there whole or not at all."""

import os
import uuid
from collections.abc import Iterable
from pathlib import Path

from pca_dask.storage.destination import check_apart, check_destination
from pca_dask.storage.locations import is_url, local_path
from pca_dask.storage.staging import flush

OPENING = "<!DOCTYPE html>\n<!-- A report written by pca_dask -->\n"


def check_page_path(
    location: str | os.PathLike[str], *, overwrite: bool, inputs: Iterable[str] = ()
) -> Path:
    path = local_path(location)
    if is_url(os.fspath(location)) or not path.exists():
        return check_destination(location, "report", overwrite=overwrite, inputs=inputs).path
    for other in inputs:
        check_apart(path, other, "the input")
    if not _is_page(path):
        raise FileExistsError(
            f"{path} exists and is not a report that pca_dask wrote, so it is never overwritten. "
            "Choose another path, or remove it yourself."
        )
    if not overwrite:
        raise FileExistsError(
            f"{path} already exists. Pass overwrite=True (--overwrite) to replace it."
        )
    return path


def _is_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(OPENING)) == OPENING.encode()


def write_page(page: str, path: Path, *, overwrite: bool) -> None:
    draft = path.with_name(f".pca-dask-{uuid.uuid4().hex}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        draft.write_bytes(page.encode())
        flush(draft)
        check_page_path(path, overwrite=overwrite)  # something may have come there meanwhile
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
