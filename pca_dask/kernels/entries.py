"""Check every entry of a block, for work that has no sum in which a bad one would show."""

import numpy as np

from pca_dask.blocks import Block, is_sparse
from pca_dask.errors import DataError, NonFiniteError
from pca_dask.kernels.finite import require_finite


class EntryError(DataError):
    """An entry that cannot be used. The message names its row and column."""


def require_numbers(block: Block) -> None:
    if block.values.dtype.kind != "f":
        return
    try:
        require_finite(block)
    except NonFiniteError as error:
        value = "NaN or a masked entry" if np.isnan(error.value) else error.value
        raise EntryError(
            f"The input has {value} {_place(error.row, error.column)}. Drop that row or replace "
            "the value."
        ) from None


def require_counts(block: Block) -> None:
    require_numbers(block)
    values = block.values
    if (
        values.dtype.kind in "bu"
        or (values.data if is_sparse(values) else values).min(initial=0) >= 0
    ):
        return
    row, column = (int(index[0]) for index in (values < 0).nonzero())
    raise EntryError(
        f"Negative values in data cannot be counts: the input has {values[row, column]} "
        f"{_place(block.row + row, column)}. Pass raw counts, before any centring."
    )


def _place(row: int, column: int) -> str:
    return f"at row {row}, column {column} (counting from 0)"
