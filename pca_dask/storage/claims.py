"""Which run an unfinished output belongs to."""

import contextlib
from dataclasses import dataclass
from typing import Any

from pca_dask.errors import StorageError


@dataclass(frozen=True)
class Claim:
    """One run's hold on a folder, which any of its workers can check."""

    mark: Any  # a path, local or remote
    text: bytes

    def holds(self) -> bool:
        with contextlib.suppress(FileNotFoundError):
            return bool(self.mark.read_bytes() == self.text)
        return False

    def check(self) -> None:
        if not self.holds():
            raise StorageError(
                f"{self.mark} is not as this run left it. Either a worker cannot see that path, "
                "or another run is writing there. Give each run an output of its own, at a path "
                "that every worker shares."
            )
