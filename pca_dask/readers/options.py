"""The choices that a user can make about how an input is read."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class ReadOptions:
    key: str | None = None
    fill_absent: bool = False
    storage_options: dict[str, Any] | None = None

    def refuse(self, name: str, reason: str) -> None:
        """An option that has nothing to act on is a mistake, not something to ignore."""
        if getattr(self, name) != getattr(ReadOptions, name):
            raise ValueError(f"{name} does not apply here: {reason}.")
