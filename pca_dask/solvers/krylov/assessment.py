"""How near the eigenpairs in a basis are to the true ones, and how fast they are getting there."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pca_dask.blocks import Array
from pca_dask.moments import EPS
from pca_dask.solvers.base import Goal
from pca_dask.solvers.krylov.basis import Estimates
from pca_dask.solvers.rounding import FLOAT32_FLOOR


@dataclass(frozen=True)
class Assessment:
    """Errors are relative, and have one entry for each value that is not yet locked."""

    goal: Goal
    found: Estimates
    locked_values: Array
    count: int  # of components to keep, the locked ones included
    width: int  # of the newest block, which is narrower once it has lost rank
    is_first: bool  # whether one pass has been made since the last start
    float32_slip: float | None  # the rounding seen in the products, if they are float32

    @property
    def wanted(self) -> int:
        return max(self.count - len(self.locked_values), 0)

    @property
    def values(self) -> Array:
        return np.concatenate([self.locked_values, self.found.values])

    @property
    def _edge(self) -> int:
        return min(self.width, len(self.found.ritz_values)) - 1

    @cached_property
    def truncation(self) -> Array:
        """The error from stopping here."""
        values, outside = np.maximum(self.found.values, 1e-200), self.found.outside
        # What the basis has not caught is about as large as the value one block down, and that
        # value may itself still rise.
        beyond = values[self._edge]
        reach = beyond * (1 + outside[self._edge])
        errors = outside**2 * beyond / np.maximum(values - reach, 1e-250)
        errors *= 1 + 4 * np.minimum(beyond / values, 1) ** 3  # less sure on a flat spectrum
        if self.is_first:  # poor guesses can make that value anything
            errors = np.maximum(errors, outside**2)
        errors = np.minimum(errors, outside)
        if self.goal.tol < 1e-10:  # to rounding: the vectors too
            errors = np.maximum(errors, outside * beyond / values / 100)
        return errors

    @cached_property
    def rounding(self) -> Array:
        values = np.maximum(self.found.values, 1e-200)
        errors = 8 * EPS * values[0] / values
        if len(self.locked_values):  # the products still pass through the unprojected data
            errors += EPS * np.sqrt(self.locked_values[0] * values[0]) / values
        if self.float32_slip is not None:
            errors += self.found.asymmetry / values + self.float32_slip + FLOAT32_FLOOR
        return errors

    @cached_property
    def allowed(self) -> Array:
        return self.goal.allowed_error(np.sqrt(self.values))[len(self.locked_values) :]

    @property
    def shortfall(self) -> Array:
        """Each error over what is allowed."""
        return (self.truncation + self.rounding) / self.allowed

    @property
    def too_coarse(self) -> Array:
        """Which wanted values rounding alone would spoil."""
        return (self.rounding > 0.7 * self.allowed)[: self.wanted]

    @property
    def n_settled(self) -> int:
        """The leading values that count as found, wanted or not."""
        unsettled = np.append((self.shortfall > 1) | (self.found.outside > 0.03), True)
        return max(int(unsettled.argmax()), self.wanted)

    @property
    def threshold(self) -> float:
        """An unfound eigenvalue above this would make the result wrong."""
        last = min(max(self.wanted, 1), len(self.found.values)) - 1
        margin = 1 + min(self.allowed[last], 1)
        return float(self.found.values[last] * margin + (16 * EPS) ** 2 * self.values.max())

    @property
    def only_rounding_is_left(self) -> bool:
        return bool(self.found.values[0] < (16 * EPS) ** 2 * self.locked_values.max(initial=0))

    @property
    def rate(self) -> float:
        """The log of Chebyshev's gain in one pass, for the gap below the last wanted value."""
        last, beyond = self.found.values[[max(self.wanted, 1) - 1, self._edge]]
        return 2 * math.acosh(max(2 * (last + 1e-200) / (beyond + 1e-200) - 1, 1))

    def has_cluster(self, size: int) -> bool:
        """Whether that many values, from a wanted one on, are too close to be told apart."""
        values = self.found.values[: self.wanted + size - 1]
        if len(values) < size:
            return False
        # A mixture of a wider cluster's members would have too large a residual to pass.
        gaps = values[: 1 - size] / (self.found.values[self._edge] + 1e-200) - 1
        near = self.allowed[: len(gaps)]
        spread = np.clip(10 * np.sqrt(near * np.maximum(gaps, 0)), 10 * near, 0.02)
        return bool(((values[size - 1 :] > (1 - spread) * values[: 1 - size]) & (near < 1)).any())
