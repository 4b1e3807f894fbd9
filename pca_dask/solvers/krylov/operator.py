"""The centred, scaled scatter matrix as an operator. Its first product measures the columns."""

import numpy as np

from pca_dask.blocks import Array
from pca_dask.kernels.lapack import add_product, weighted_sums
from pca_dask.kernels.rows import inner, over_tiles, product_type, threads_for_rows
from pca_dask.kernels.threads import blas_threads
from pca_dask.kernels.tiles import norm, spans
from pca_dask.moments import Centre, Moments
from pca_dask.solvers.base import Goal, OutOfRangeError, Precision, Run
from pca_dask.solvers.krylov.product import Product, ProductPass
from pca_dask.solvers.spectrum import underflowed

_LONG_ROW = 32_768


class ScatterOperator:
    """Products come in multiples of `unit` squared, which keeps later squares in range."""

    def __init__(self, goal: Goal, precision: Precision, guess: Moments) -> None:
        self._goal, self._precision = goal, precision
        self.moments, self.measured, self.unit = guess, False, 1.0
        self._centre = Centre(guess.weight, guess.mean, np.zeros_like(guess.mean))
        self.slip = 0.0  # the worst relative rounding seen in a product
        self.cancelled = np.zeros_like(guess.mean)  # the longest row that centring took away
        self.gain = goal.gain(guess)
        if goal.settings.standardize and (varies := guess.norms > 0).any():
            self.gain = self.gain / np.where(varies, 1, np.median(guess.scale[varies]))

    def apply(self, rows: Array, run: Run, least_value: float = 0) -> Array:
        """The operator times each row: the old `gain` on the right, the new one on the left.

        `least_value` is the smallest wanted eigenvalue, if the rows are only corrections.
        """
        dtype, shift = self._precision.dtype, self._shift()
        vectors = self._as_columns(rows)
        exact = np.float64 if self._goal.settings.standardize else dtype.type
        centre = None
        if self._precision is Precision.FULL and self._goal.layout.density is not None:
            centre = self._offset(shift)  # centring afterwards would square the rounding
        elif self._may_skip_shift(vectors, least_value):
            shift, centre = np.zeros_like(shift), shift
        result = run(ProductPass(vectors, shift, None if self.measured else exact, centre))
        if not self.measured:
            self._measure(result, shift)
        offset = self._offset(shift) - (0 if centre is None else centre)
        products = np.require(result.product, requirements="W")
        with threads_for_rows(*rows.shape):
            energy = self._centre_and_scale(products, vectors, offset, self.moments.weight)
        if not np.isfinite(energy):
            raise OutOfRangeError
        self.slip = max(self.slip, abs(energy - result.energy.sum()) / (energy or 1))
        if self.measured:
            row = offset * self.gain * (np.sqrt(self.moments.weight) / self.unit)
            self.cancelled = max(self.cancelled, row, key=norm)
        return products.T

    def apply_in_part(self, rows: Array, run: Run) -> tuple[Array, float]:
        """What a run over some of the data adds to `apply`, and its share of the weight."""
        vectors, shift = self._as_columns(rows), self._shift()
        result = run(ProductPass(vectors, shift))
        products = np.require(result.product, requirements="W")
        with threads_for_rows(*rows.shape):
            self._centre_and_scale(products, vectors, self._offset(shift), result.weight)
        return products.T, result.weight / self.moments.weight

    @property
    def trace(self) -> float:
        return (norm(self._goal.norms(self.moments)) / self.unit) ** 2

    def _as_columns(self, rows: Array) -> Array:
        """BLAS takes the rows as they lie. SciPy's sparse products would copy them each time."""
        dtype, scaled = self._precision.dtype, (self.gain != 1).any()
        is_dense = self._goal.layout.density is None
        if is_dense and not scaled and rows.dtype == dtype:
            return rows.T
        vectors = np.empty(rows.shape[::-1], dtype, "F" if is_dense else "C")

        def fill(tile: slice) -> None:
            vectors[tile] = (rows[:, tile] * self.gain[tile] if scaled else rows[:, tile]).T

        with threads_for_rows(*rows.shape):
            over_tiles(fill, len(vectors))
        return vectors

    def _centre_and_scale(
        self, products: Array, vectors: Array, offset: Array, weight: float
    ) -> float:
        """In place. Returns the sum of each vector times its product, as the products came."""
        means = np.array([offset] if self._goal.settings.center else [offset, self.moments.mean])
        along = weight * inner(vectors.T, means).T
        along[0] *= -1
        means, along = means.astype(products.dtype), along.astype(products.dtype, order="C")
        factors = (self.gain / self.unit).astype(products.dtype)
        exact = product_type(products.T)

        def finish(tile: slice) -> float:
            part = products[tile]
            energy = np.einsum("ij,ij->j", vectors[tile], part, dtype=exact).sum(dtype=np.float64)
            add_product(part, means[:, tile].T, along)
            part *= factors[tile, None]
            part /= self.unit
            return float(energy)

        return float(over_tiles(finish, len(products)))

    def _offset(self, shift: Array) -> Array:
        return (self._centre.shift - shift) + self._centre.offset

    def _shift(self) -> Array:
        mean = self.moments.mean
        if self._goal.layout.density is not None:
            mean = np.where(np.abs(mean) > 3 * self.moments.deviation, mean, 0)
        return mean.astype(self._precision.dtype)

    def _may_skip_shift(self, vectors: Array, least_value: float) -> bool:
        """Long rows are dear to shift, and their scores often dwarf what the means add to a sum."""
        layout, mean = self._goal.layout, self.moments.mean
        is_dear = layout.density is None and layout.n_features >= _LONG_ROW
        if not is_dear or layout.dtype != vectors.dtype or self._precision is Precision.FULL:
            return False
        bearable = 2 * self.unit * np.sqrt(least_value / self.moments.weight)
        if not np.abs(mean * self.gain).max() < bearable:
            return False
        with blas_threads(1):
            parts = [weighted_sums(mean[tile], vectors[tile]) for tile in spans(len(mean), 2048)]
        return bool(np.abs(np.cumsum(parts, axis=0)).max() < bearable)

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
