"""Output on an object store, where nothing can be renamed.

It is written in place, beside a mark that names the run. Zarr's metadata comes last, so no reader
can open a part. A finished output is never replaced, since it could not outlive a failure.
"""

import contextlib
import json
import re
import uuid
from collections.abc import Iterator
from typing import Any

from pca_dask.storage.claims import Claim
from pca_dask.storage.marks import FOLDER_MARK
from pca_dask.storage.records import digest

_OUR_FILES = {
    "array": re.compile(r"c(/\d+)*"),
    "model": re.compile(r"(model|settings|state)[\w.]*/(zarr\.json|c(/\d+)*)"),
}


def unfinished_files(folder: Any, kind: str) -> list[str]:
    """What a stopped run has left there. Anything else is refused."""
    names = folder.names()
    if "zarr.json" in names:
        raise FileExistsError(
            f"{folder} already exists. On an object store nothing is overwritten, since the old "
            "output would not outlive a failure. Choose another path, or remove it yourself."
        )
    files = [name for name in names if name != FOLDER_MARK]
    if files and not (FOLDER_MARK in names and all(map(_OUR_FILES[kind].fullmatch, files))):
        raise FileExistsError(
            f"{folder} holds objects that pca_dask did not write and will not delete. "
            "Choose another path."
        )
    return files


def check_writable(folder: Any) -> None:
    """Better to learn it now than after the fit."""
    if not (mark := folder / FOLDER_MARK).exists():
        mark.write_bytes(b"{}")
        mark.unlink()


@contextlib.contextmanager
def uploading(destination: Any, identity: str | None) -> Iterator[tuple[Any, Claim]]:
    """As `staging.staged`. The body ends by writing zarr.json."""
    folder, label = destination.path, identity and digest(identity)
    text = json.dumps({"output": label, "run": uuid.uuid4().hex}).encode()
    claim, left = Claim(folder / FOLDER_MARK, text), unfinished_files(folder, destination.kind)
    resumes = left and label and json.loads(claim.mark.read_bytes()).get("output") == label
    if left and not resumes:
        if not destination.overwrite:  # there is no lock to say whether its run has ended
            raise FileExistsError(
                f"{folder} holds another run's unfinished output. If that run has ended, pass "
                "overwrite=True (--overwrite)."
            )
        claim.mark.write_bytes(b"{}")  # stops that run, and vouches for none of its chunks
        folder.remove(left)
    claim.mark.write_bytes(text)
    try:
        yield folder, claim
    except BaseException:
        if not (identity and destination.keeps_partial):
            with contextlib.suppress(OSError):  # what cannot be removed stays plainly unfinished
                _withdraw(folder, destination.kind, claim)
        raise
    claim.mark.unlink()


def _withdraw(folder: Any, kind: str, claim: Claim) -> None:
    if claim.holds():
        folder.remove(unfinished_files(folder, kind))
        claim.mark.unlink()
