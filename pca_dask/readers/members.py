"""Pick one matrix from a file that holds several arrays."""

from collections.abc import Mapping
from typing import Any

from pca_dask.errors import DataError

SPARSE_ENCODINGS = {"csr_matrix": True, "csc_matrix": False}  # AnnData's names: by rows?


def sparse_encoding(attributes: Mapping[str, Any]) -> str:
    encoding = attributes.get("encoding-type")
    return encoding if encoding in SPARSE_ENCODINGS else ""


def choose_member(shapes: Mapping[str, tuple[int, ...]], key: str | None, where: str) -> str:
    """The array that `key` names or, without one, the only array that could be a matrix."""
    matrices = {name: shape for name, shape in shapes.items() if len(shape) >= 2}
    if key is None and len(matrices) == 1:
        return next(iter(matrices))
    if key is not None and key.strip("/") in shapes:
        return key.strip("/")
    if not matrices:
        raise DataError(f"{where} holds no array of numbers with two or more dimensions.")
    listing = [f"{name} ({' x '.join(map(str, shape))})" for name, shape in matrices.items()]
    more = f" and {len(listing) - 20} more" if len(listing) > 20 else ""
    problem = "holds several arrays" if key is None else f"has no array {key!r}"
    raise DataError(
        f"{where} {problem}. Choose one with pca_dask.open(path, key=...) or --key: "
        f"{', '.join(listing[:20])}{more}."
    )
