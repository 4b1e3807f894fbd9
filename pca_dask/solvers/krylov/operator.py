"""The centred, scaled scatter matrix as an operator. Its first product measures the columns."""

import numpy as np

from pca_dask.blocks import Array
from pca_dask.kernels.lapack import add_product
from pca_dask.kernels.rows import inner
from pca_dask.kernels.tiles import norm, spans
from pca_dask.moments import Centre, Moments
from pca_dask.solvers.base import Goal, OutOfRangeError, Precision, Run
from pca_dask.solvers.krylov.product import Product, ProductPass
from pca_dask.solvers.spectrum import underflowed


class ScatterOperator:
    """Products come in multiples of `unit` squared, which keeps later squares in range."""

    def __init__(self, run: Run, goal: Goal, precision: Precision, guess: Moments) -> None:
        self._run, self._goal, self._precision = run, goal, precision
        self.moments, self.measured, self.unit = guess, False, 1.0
        self._centre = Centre(guess.weight, guess.mean, np.zeros_like(guess.mean))
        self.slip = 0.0  # the worst relative rounding seen in a product
        self.cancelled = np.zeros_like(guess.mean)  # the longest row that centring took away
        self.gain = goal.gain(guess)
        if goal.settings.standardize and (varies := guess.norms > 0).any():
            self.gain = self.gain / np.where(varies, 1, np.median(guess.scale[varies]))

    def apply(self, rows: Array) -> Array:
        """The operator times each row: the old `gain` on the right, the new one on the left."""
        dtype, shift = self._precision.dtype, self._shift()
        vectors, scaled = np.empty(rows.shape[::-1], dtype), (self.gain != 1).any()
        for columns in spans(rows.shape[1], 2048):
            vectors[columns] = (
                rows[:, columns] * self.gain[columns] if scaled else rows[:, columns]
            ).T
        exact = np.float64 if self._goal.settings.standardize else dtype.type
        centre = None
        if self._precision is Precision.FULL and self._goal.layout.density is not None:
            centre = self._offset(shift)  # centring afterwards would square the rounding
        result = self._run(ProductPass(vectors, shift, None if self.measured else exact, centre))
        if not self.measured:
            self._measure(result, shift)
        products = np.require(result.product, requirements="W")
        seen = np.einsum("ij,ij->j", vectors, products, dtype=np.float64)
        if not np.isfinite(seen).all():
            raise OutOfRangeError
        self.slip = max(self.slip, abs(seen.sum() - result.energy.sum()) / (seen.sum() or 1))
        offset = self._offset(shift) - (0 if centre is None else centre)
        self._add_outer(products, vectors, offset, -1.0)
        if self.measured:
            row = offset * self.gain * (np.sqrt(self.moments.weight) / self.unit)
            self.cancelled = max(self.cancelled, row, key=norm)
        if not self._goal.settings.center:
            self._add_outer(products, vectors, self.moments.mean, 1.0)
        products *= (self.gain / self.unit).astype(products.dtype)[:, None]
        products /= self.unit
        return products.T

    def _offset(self, shift: Array) -> Array:
        return (self._centre.shift - shift) + self._centre.offset

    def _add_outer(self, products: Array, vectors: Array, row: Array, sign: float) -> None:
        along = sign * self.moments.weight * inner(vectors.T, row[None, :]).T
        add_product(products, row[:, None].astype(products.dtype), along.astype(products.dtype))

    def _shift(self) -> Array:
        mean = self.moments.mean
        if self._goal.layout.density is not None:
            mean = np.where(np.abs(mean) > 3 * self.moments.deviation, mean, 0)
        return mean.astype(self._precision.dtype)

    def _measure(self, result: Product, shift: Array) -> None:
        self._centre = Centre.from_sums(result.weight, shift, result.sums)
        centred = np.maximum(result.squares - result.sums * self._centre.offset, 0)
        faint = underflowed(result.squares / result.weight, self._precision) & (result.sums != 0)
        if faint.any() or not np.isfinite(centred).all():
            raise OutOfRangeError
        self.moments = Moments(result.weight, self._centre.mean, np.sqrt(centred))
        self.gain = self._goal.gain(self.moments)
        self.unit = 2.0 ** np.frexp(norm(self._goal.norms(self.moments)))[1]
        # A shift from a misleading sample cancels digits: then measure again, about the mean.
        if self._goal.settings.standardize:
            cancelled = (result.squares > 1e3 * centred).any()
        else:
            cancelled = result.squares @ self.gain**2 > 16 * (centred @ self.gain**2)
        self.measured = not cancelled or np.array_equal(self._shift(), shift)
