"""Cache-sized, nearly centred pieces of a block, in the precision of the arithmetic."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pca_dask.blocks import Array, Block, Matrix, is_sparse

_SAMPLE_ENTRIES = 1 << 19


def spans(length: int, step: int) -> Iterator[slice]:
    """Cut range(length) into nearly equal slices of at most `step`."""
    count = -(-length // step)
    return (slice(length * i // count, length * (i + 1) // count) for i in range(count))


def shares(length: int, count: int) -> list[slice]:
    """Cut range(length) into at most `count` nearly equal slices."""
    return list(spans(length, max(-(-length // count), 1)))


def dense(values: Matrix) -> Array:
    return values.toarray() if is_sparse(values) else values


def fits_float32(dtype: np.dtype[Any]) -> bool:
    """Whether float32 holds every value of `dtype` exactly."""
    return np.can_cast(dtype, np.float32)


def rough_mean(block: Block, dtype: Any = np.float64) -> Array:
    """A shift within a fraction of a deviation of the mean, from a few rows.

    It is exact for a constant column, and is otherwise rounded to a few bits, so that zeros and
    whole numbers still multiply without rounding once shifted.
    """
    length, width = block.values.shape
    if not block.weight:
        return np.zeros(width, dtype)
    size = min(length, 64, max(4, _SAMPLE_ENTRIES // width))
    rows = np.arange(size) * length // size
    if block.weights is not None:  # evenly spaced by weight, as the mean is
        reached = np.cumsum(block.weights)
        rows = np.searchsorted(reached, (np.arange(size) + 0.5) / size * reached[-1])
    sample = dense(block.values[rows]).astype(np.float64)
    first = sample[0].copy()
    sample -= first
    offset = sample.mean(axis=0)
    sample -= offset
    spread = np.abs(sample, out=sample).mean(axis=0)
    grid = np.ldexp(0.5, np.frexp(spread)[1] - 1)
    shift = np.where(spread > 0, np.rint((first + offset) / grid) * grid, first)
    return np.where(np.isfinite(shift), shift, 0).astype(dtype)


class Scratch:
    """A buffer that a lane reuses, since fresh pages cost more than the arithmetic on them."""

    def __init__(self, dtype: Any) -> None:
        self._buffer = np.empty(0, dtype)

    def shaped(self, *shape: int) -> Array:
        size = int(np.prod(shape))
        if size > self._buffer.size:
            dtype, self._buffer = self._buffer.dtype, np.empty(0)  # let go first
            self._buffer = np.empty(size, dtype)
        return self._buffer[:size].reshape(shape)


def root_weights(block: Block, dtype: Any) -> Array | None:
    return None if block.weights is None else np.sqrt(block.weights).astype(dtype)


def shift_into(out: Array, values: Matrix, shift: Array, roots: Array | None = None) -> Array:
    """Write (values - shift), each row times its root weight, into `out`."""
    np.subtract(dense(values), shift, out=out, casting="unsafe")
    if roots is not None:
        out *= roots[:, None]
    return out


def _is_column_major(values: Matrix) -> bool:
    return not is_sparse(values) and abs(values.strides[0]) < abs(values.strides[1])


def shifted_tiles(
    block: Block, shift: Array, scratch: Scratch, step: int
) -> Iterator[tuple[Array, Array]]:
    """Yield shifted, weighted runs of rows with their root weights, each valid until the next."""
    roots = root_weights(block, shift.dtype)
    by_columns = _is_column_major(block.values)  # as tables are; transposing them is slow
    for rows in spans(block.values.shape[0], step):
        shape = rows.stop - rows.start, len(shift)
        tile = scratch.shaped(*shape[::-1]).T if by_columns else scratch.shaped(*shape)
        shift_into(tile, block.values[rows], shift, None if roots is None else roots[rows])
        yield tile, np.ones(len(tile), shift.dtype) if roots is None else roots[rows]


def column_squares(tile: Array) -> Array:
    """Each column's sum of squares; float32 terms are added only 16 at a time."""
    if tile.dtype == np.float64:
        return np.einsum("ij,ij->j", tile, tile)
    whole = len(tile) // 16 * 16
    folded, rest = tile[:whole].reshape(16, whole // 16, tile.shape[1]), tile[whole:]
    partial = np.einsum("ijk,ijk->jk", folded, folded)
    return partial.sum(axis=0, dtype=np.float64) + np.einsum("ij,ij->j", rest, rest)


def column_norms(matrix: Array) -> Array:
    """Each column's length, also where its square would overflow or underflow."""
    with np.errstate(all="ignore"):
        norms = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
        extreme = ~((norms > 1e-140) & (norms < 1e140))
        if extreme.any() and (columns := matrix[:, extreme]).any():
            unit = np.abs(columns).max(axis=0, initial=np.finfo(float).tiny)
            columns /= unit
            norms[extreme] = unit * np.sqrt(np.einsum("ij,ij->j", columns, columns))
    return norms


def norm(vector: Array) -> float:
    return float(column_norms(vector[:, None])[0])
