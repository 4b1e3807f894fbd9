"""The choices that a user can make about how an input is read."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from pca_dask.features import Features


@dataclass(frozen=True)
class ReadOptions:
    key: str | None = None
    fill_absent: bool = False
    storage_options: dict[str, Any] | None = None
    sample_dim: str | None = None
    columns: Sequence[Any] | None = None
    exclude: Sequence[Any] | None = None
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    like: Features | None = None  # of a model or an earlier file, whose choices then stand

    def refuse(self, name: str, reason: str) -> None:
        """An option that has nothing to act on is a mistake, not something to ignore."""
        value, default = getattr(self, name), getattr(ReadOptions, name)
        if value is not None and value is not default:
            raise ValueError(f"{name} does not apply here: {reason}.")

    def allow_only(self, *names: str, reason: str) -> None:
        for field in fields(self):
            if field.name not in (*names, "like"):
                self.refuse(field.name, reason)
