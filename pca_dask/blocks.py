"""The values that readers, the planner, the engine and the solvers hand each other."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Matrix: TypeAlias = Any  # a 2-D NumPy array or a SciPy CSR array
Summary = TypeVar("Summary")

ROWS, COLUMNS = 0, 1


def is_sparse(values: Matrix) -> bool:
    return hasattr(values, "tocsr")


def with_data(values: Matrix, data: Array) -> Matrix:
    """A sparse matrix with other numbers in the same places."""
    return type(values)((data, values.indices, values.indptr), shape=values.shape)


def stacked(parts: list[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    if not is_sparse(parts[0]):
        return np.concatenate(parts)
    from scipy import sparse

    return sparse.vstack(parts, format="csr")


@dataclass(frozen=True)
class Block:
    """A band of whole rows or whole columns, and where it starts in the matrix.

    `values` may be a reader's buffer: never write to it, and copy it to keep it past the next
    block.
    """

    values: Matrix
    row: int = 0
    column: int = 0
    weights: Array | None = None  # one for each row

    @property
    def rows(self) -> slice:
        return slice(self.row, self.row + self.values.shape[0])

    @property
    def columns(self) -> slice:
        return slice(self.column, self.column + self.values.shape[1])

    def part(self, rows: slice) -> "Block":
        weights = None if self.weights is None else self.weights[rows]
        return Block(self.values[rows], self.row + (rows.start or 0), self.column, weights)

    @property
    def weight(self) -> float:
        """The number of rows, each counted by its weight."""
        return float(self.values.shape[0] if self.weights is None else self.weights.sum())


class Pass(Protocol[Summary]):
    """One read of the matrix. A summary is a frozen dataclass of arrays and numbers."""

    def summarize(self, blocks: Iterable[Block]) -> Summary:
        """Reduce one or more consecutive blocks."""

    def merge(self, a: Summary, b: Summary) -> Summary:
        """Join two summaries, `a` from the earlier blocks, changing neither."""


class Fold(Protocol[Summary]):
    """A read whose result depends on the order of the rows, so that it cannot be merged."""

    def advance(self, state: Summary, blocks: Iterable[Block]) -> Summary: ...


@dataclass(frozen=True)
class Layout:
    """A matrix's shape and what reading it costs: all that the planner knows of the input."""

    n_samples: int | None  # None until a Dask array of unknown length has been read
    n_features: int
    dtype: np.dtype[Any]
    chunk_shape: tuple[int, int] = (1, 1)  # reading any part of a chunk decodes all of it
    density: float | None = None  # the share of entries that are stored; None if dense
    in_memory: bool = False
    has_graph: bool = False  # blocks come from a Dask graph, not from a reader
    block_copies: float = 1  # what a reader holds at once, in blocks
    chunk_copies: float = 0  # and on top of that, in chunks
    fixed_bytes: float = 0  # and whatever the band
    read_rate: float = 1.2e9  # decoded bytes a second, on one core
    team_decodes: bool = False  # whether a team can decode a band's chunks side by side

    @property
    def shape(self) -> tuple[int, int]:
        """The shape to plan for: a matrix of unknown length is taken to be tall."""
        unknown = max(1_000_000, 16 * self.chunk_shape[ROWS])
        return unknown if self.n_samples is None else self.n_samples, self.n_features

    @property
    def entry_bytes(self) -> float:
        if self.density is None:
            return self.dtype.itemsize
        return self.density * (self.dtype.itemsize + 4)

    @property
    def nbytes(self) -> float:
        return math.prod(self.shape) * self.entry_bytes

    def band_bytes(self, axis: int, step: int) -> float:
        return step * self.shape[1 - axis] * self.entry_bytes

    def decoders(self, axis: int, step: int, team: int) -> int:
        """How many of a team's threads find a chunk to decode in a band."""
        shared = self.team_decodes and axis == ROWS
        return max(min(team, step // self.chunk_shape[ROWS]), 1) if shared else 1

    def reader_bytes(self, axis: int, step: int, team: int = 1) -> float:
        """The memory that one reader needs for bands of `step` rows or columns."""
        chunk = math.prod(self.chunk_shape) * self.entry_bytes
        whole_chunks = (
            step % self.chunk_shape[axis] == 0
            and self.chunk_shape[1 - axis] >= self.shape[1 - axis]
        )
        staging = 0 if whole_chunks or not self.chunk_copies else chunk
        decoding = self.chunk_copies * chunk * self.decoders(axis, step, team)
        held = decoding + staging + self.fixed_bytes
        return self.block_copies * self.band_bytes(axis, step) + held

    def rereads(self, axis: int, step: int) -> int:
        """How often each chunk is decoded in one pass by such bands."""
        return math.ceil(min(self.chunk_shape[axis], self.shape[axis]) / step)
