"""A block Krylov basis of a positive semidefinite operator A, and what can be read from it."""

from typing import Any

import numpy as np
from scipy import linalg

from pca_dask.blocks import Array
from pca_dask.kernels.rows import copy_as_unit_rows, inner, mix_in_place, multiply, row_products
from pca_dask.solvers.krylov.estimates import Estimates, descending, estimate


class Basis:
    """Orthonormal rows: `locked` finished ones, then ones with a known product, then `pending`."""

    def __init__(self, capacity: int, n_features: int, dtype: Any) -> None:
        self._rows = np.empty((capacity, n_features), dtype)  # untouched pages cost nothing
        self._eps = float(np.finfo(dtype).eps)
        self._projected = np.zeros((capacity, capacity))  # [i, j] = q_i A q_j
        self._probe = np.zeros((capacity, 0))  # the random start vectors, as coordinates
        self.locked = self._known = self._end = 0

    @property
    def pending(self) -> Array:
        return self._rows[self._known : self._end]

    def has_room_for(self, n_products: int) -> bool:
        size, n_features = self._rows.shape
        return min(self._end, n_features) + n_products <= size

    def begin(self, guesses: Array, width: int, rng: np.random.Generator) -> None:
        """Start again, but for the locked rows. Random rows fill the block."""
        self._known = self._end = self.locked
        self._projected[...] = 0
        self.add_rows(guesses)
        random = rng.standard_normal((width - len(self.pending), self._rows.shape[1]), np.float32)
        coordinates = self._extend(random)
        self._probe = np.zeros((len(self._rows), len(random)))
        self._probe[self._known : self._end] = coordinates[self._known :]

    def rescale_pending(self, factors: Array, varies: Array, products: Array) -> bool:
        """Scale the pending rows' columns, and keep them and their products orthonormal.

        Returns False, with the basis spoilt, if that would magnify the products' rounding, or
        leave a column that `varies` with too little of the random start.
        """
        least = factors[varies].min(initial=1)
        self.pending[...] *= factors
        rows = slice(self._known, self._end)
        for _ in range(2):  # the first round leaves an error of the rows' condition times eps
            squares, turn = row_products(self.pending)
            if least < 1e-2 or not squares[0] > 1e-4 * squares[-1]:
                return False
            mixing = (turn / np.sqrt(squares)).T
            mix_in_place(self.pending, mixing)
            mix_in_place(products, mixing)
            self._probe[rows] = (turn * np.sqrt(squares)).T @ self._probe[rows]
            if squares[0] > 0.5 * squares[-1]:
                break
        self._probe[rows] /= least
        return True

    def absorb(self, products: Array) -> None:
        """Take A times the first pending rows. What is new in them becomes pending."""
        applied = slice(self._known, self._known + len(products))
        self._known = applied.stop
        coordinates = self._extend(products)
        self._projected[: self._end, applied] = coordinates

    def _extend(self, candidates: Array) -> Array:
        """Add what is new in the candidates, and return their coordinates as columns."""
        start, earlier = self._end, self.add_rows(candidates)
        return np.vstack([earlier, inner(self._rows[start : self._end], candidates)])

    def add_rows(self, candidates: Array) -> Array:
        """Returns the candidates' coordinates in the rows that were there before."""
        start, stop = self._end, self._end + len(candidates)
        lengths = copy_as_unit_rows(self._rows[start:stop], candidates)
        overlaps = inner(self._rows[:stop], self._rows[start:stop])
        earlier, faint = overlaps[:start] * lengths, 32 * self._eps
        for attempt in range(6):
            along, own = overlaps[:start], overlaps[start:]
            squares, turn = descending(own - along.T @ along)
            # A direction too faint to measure is magnified and looked at again, and dropped
            # only if it is then still lost in rounding.
            kept = squares > (-1 if attempt == 0 else faint)
            turn = turn[:, kept] / np.sqrt(np.maximum(squares[kept], faint))
            mix_in_place(self._rows[:stop], np.vstack([-along @ turn, turn]).T, start)
            stop = start + int(kept.sum())
            if (squares[kept] > 0.5).all():
                break
            overlaps = inner(self._rows[:stop], self._rows[start:stop])
        self._end = min(stop, self._rows.shape[1])
        return earlier

    def estimates(self) -> Estimates:
        rows, known = slice(self.locked, self._end), slice(self.locked, self._known)
        return estimate(self._projected[rows, known], self._probe[rows], self._eps)

    def widen(self, rows: Array) -> Array:
        """Make the rows' new directions pending too, and return their pending coordinates."""
        return self._extend(rows)[self._known :]

    def focus(self, directions: Array) -> None:
        """Bring forward the pending rows that span those columns of coordinates, in order."""
        turn = linalg.qr(directions, check_finite=False)[0].T
        rows = slice(self._known, self._end)
        mix_in_place(self.pending, turn)
        self._projected[rows], self._probe[rows] = (
            turn @ self._projected[rows],
            turn @ self._probe[rows],
        )

    def along(self, estimates: Estimates, row: Array) -> Array:
        """The product of each estimated vector with a row in feature space."""
        return inner(self._rows[self.locked : self._end], row[None, :])[:, 0] @ estimates.vectors  # type: ignore[no-any-return]

    def combine(self, coordinates: Array) -> Array:
        """Rows in feature space for columns of coordinates, after the locked rows."""
        found = multiply(coordinates.T, self._rows[self.locked : self.locked + len(coordinates)])
        return np.vstack([self._rows[: self.locked], found]) if self.locked else found

    def restart(self, estimates: Estimates, value: float, n_products: int) -> None:
        """Make room by keeping only the leading Ritz vectors and the pending rows."""
        start, width = self.locked, len(self.pending)
        room = len(self._rows) - start - width - n_products
        keep = min(max(room * 2 // 3, min(room, n_products)), len(estimates.ritz_values))
        turn = np.ascontiguousarray(estimates.ritz_vectors[:, :keep].T)
        probe = estimates.overlaps[:keep], estimates.folded_probe(keep, value)
        mix_in_place(self._rows[start : self._known], turn)
        kept, pending = slice(start, start + keep), slice(start + keep, start + keep + width)
        for row in range(width):
            self._rows[pending.start + row] = self._rows[self._known + row]
        self._projected[...], self._probe[...] = 0, 0
        self._projected[kept, kept] = np.diag(estimates.ritz_values[:keep])
        self._projected[pending, kept] = estimates.residuals[:, :keep]
        self._probe[kept], self._probe[pending] = probe
        self._known, self._end = pending.start, pending.stop

    def lock(self, estimates: Estimates, count: int, n_guesses: int) -> Array:
        """Set the leading Ritz vectors aside for good, and return the next ones as guesses."""
        turn = np.ascontiguousarray(estimates.ritz_vectors[:, : count + n_guesses].T)
        mix_in_place(self._rows[self.locked : self._known], turn)
        guesses = self._rows[self.locked + count : self.locked + len(turn)]
        self.locked += count
        return guesses
