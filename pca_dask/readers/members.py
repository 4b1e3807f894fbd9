"""Pick one matrix from a file that holds several arrays."""

from collections.abc import Container, Mapping
from typing import Any

from pca_dask.errors import DataError

SPARSE_ENCODINGS = {"csr_matrix": True, "csc_matrix": False}  # AnnData's names: by rows?


def sparse_encoding(attributes: Mapping[str, Any]) -> str:
    encoding = attributes.get("encoding-type")
    return encoding if isinstance(encoding, str) and encoding in SPARSE_ENCODINGS else ""


def compressed_form(attributes: Mapping[str, Any]) -> tuple[tuple[int, int], bool]:
    """The shape of AnnData's sparse matrix, and whether it is stored by rows."""
    n_rows, n_columns = map(int, attributes["shape"])
    return (n_rows, n_columns), SPARSE_ENCODINGS[sparse_encoding(attributes)]


def auxiliaries(attributes: Mapping[str, Mapping[str, Any]]) -> set[str]:
    """The variables that others name as their cell bounds or coordinates, by the CF rules."""
    return {
        name.rpartition("/")[0] + "/" * ("/" in name) + other
        for name, found in attributes.items()
        for role in ("bounds", "climatology", "coordinates")
        for other in str(found.get(role, "")).split()
    }


def choose_member(
    shapes: Mapping[str, tuple[int, ...]], key: str | None, where: str, aside: Container[str] = ()
) -> str:
    """The array that `key` names or, without one, the only array that could be a matrix."""
    matrices = {
        name: shape for name, shape in shapes.items() if len(shape) >= 2 and name not in aside
    }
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
