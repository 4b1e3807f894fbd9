"""What the columns of a matrix stand for, and whether two inputs agree on it."""

import math
from dataclasses import dataclass

from pca_dask.errors import DataError


@dataclass(frozen=True, eq=False)
class Features:
    shape: tuple[int, ...]  # of one sample, before it is flattened into a row
    names: tuple[str, ...] | None = None


def check_features(expected: Features, given: Features, owner: str) -> None:
    """`owner` is who was fitted, for the message."""
    count, found = math.prod(expected.shape), math.prod(given.shape)
    if expected.names and given.names and expected.names != given.names:
        raise DataError(_name_mismatch(expected.names, given.names))
    if count != found:
        raise DataError(
            f"X has {found} features, but {owner} is expecting {count} features as input."
        )
    if min(len(expected.shape), len(given.shape)) > 1 and expected.shape != given.shape:
        raise DataError(
            f"Samples have shape {given.shape}, but {owner} was fitted on {expected.shape}."
        )


def _name_mismatch(expected: tuple[str, ...], given: tuple[str, ...]) -> str:
    def listed(title: str, names: set[str]) -> str:
        lines = [f"- {name}\n" for name in sorted(names)[:5]] + ["- ...\n"] * (len(names) > 5)
        return f"Feature names {title}:\n{''.join(lines)}" if names else ""

    details = listed("unseen at fit time", set(given) - set(expected))
    details += listed("seen at fit time, yet now missing", set(expected) - set(given))
    details = details or "Feature names must be in the same order as they were in fit.\n"
    return f"The feature names should match those that were passed during fit.\n{details}"
