"""Where a page may go, and writing it there whole or not at all."""

import os
from collections.abc import Iterable

from pca_dask.errors import StorageError
from pca_dask.storage.destination import check_apart, check_destination
from pca_dask.storage.locations import is_url, local_path
from pca_dask.storage.table_file import TableDestination, staged_file

OPENING = "<!DOCTYPE html>\n<!-- A report written by pca_dask -->\n"


class PageDestination(TableDestination):
    """One file, like a table, and known for ours by its first lines."""

    def _is_ours(self) -> bool:
        with self.path.open("rb") as stream:
            return stream.read(len(OPENING)) == OPENING.encode()


def check_page_path(
    location: str | os.PathLike[str], *, overwrite: bool, inputs: Iterable[str] = ()
) -> PageDestination:
    if is_url(os.fspath(location)):
        raise StorageError("A report must go to a local path, not to a URL.")
    destination = PageDestination(local_path(location), "report", overwrite)
    for other in inputs:
        check_apart(destination.path, other, "the input")
    if destination.path.exists():
        destination.check_existing()
    else:
        check_destination(location, "report", overwrite=overwrite)
    return destination


def write_page(page: str, destination: PageDestination) -> None:
    with staged_file(destination) as draft:
        draft.write_bytes(page.encode())
